/* Hooks that variables turn on: TRACE, KEEP, and ACT=stop|finish|fail|... with ACT_STEP, ACT_RANK.
 */
#include "parts.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ALL_EVENTS (2 * STINT_ON_STINT_END - 1)

static const char *const kinds[] = {"stint_start", "run_start", "epoch_start", "step_start",
                                    "step_end",    "epoch_end", "evaluation",  "checkpoint",
                                    "run_end",     "stint_end"};

/* Writes a line for each event to <context>-<rank>.tsv. */
static enum stint_status trace(struct stint_event *event, void *context)
{
    char path[64];
    const char *metric;

    snprintf(path, sizeof path, "%s-%d.tsv", (char *)context, stint_rank());
    FILE *file = fopen(path, "a");
    if (!file)
        return stint_fail(STINT_FAILED, "cannot open %s", path);

    fprintf(file, "kind=%s\tstep=%" PRId64 "\tepoch=%" PRId64 "\tsteps=%" PRId64,
            kinds[__builtin_ctz(stint_event_kind_of(event))], stint_event_step(event),
            stint_event_epoch(event), stint_event_steps(event));
    fprintf(file, "\tstep_loss=%.17g\trate=%.17g\tstream=%s\tstatus=%d\tfolder=%s",
            stint_event_loss(event), stint_event_rate(event), stint_event_stream(event),
            stint_event_status(event), stint_event_folder(event));
    for (size_t i = 0; (metric = stint_event_metric(event, i)); i++)
        fprintf(file, "\t%s=%.17g", metric, stint_event_score(event, metric));
    fputc('\n', file);
    fclose(file);
    return STINT_OK;
}

/* Keeps every loss so far, on every rank, and logs their sum and one of the weights. */
static enum stint_status keep(struct stint_event *event, void *context)
{
    const size_t count = stint_event_state_bytes(event, "losses") / sizeof(double) + 1;
    double *losses = stint_event_state(event, "losses", count * sizeof *losses);
    float weights[1024];
    double sum = 0;

    if (!losses || (int64_t)count != stint_event_step(event))
        return stint_fail(STINT_FAILED, "it has %zu losses", count);

    losses[count - 1] = stint_event_loss(event);
    for (size_t i = 0; i < count; i++)
        sum += losses[i];
    if (stint_event_tensor(event, context, weights, 1024) > 1)
        stint_event_log(event, "weight", weights[1]);
    return stint_event_log(event, "loss_sum", sum);
}

static long number_in(const char *variable)
{
    const char *text = getenv(variable);

    return text ? strtol(text, NULL, 10) : 0;
}

static enum stint_status act(struct stint_event *event, void *context)
{
    const bool is_late = strcmp(context, "late") == 0;

    if (stint_event_kind_of(event) != (is_late ? STINT_ON_RUN_END : STINT_ON_STEP_END) ||
        stint_event_step(event) != number_in("ACT_STEP") || stint_rank() != number_in("ACT_RANK"))
        return STINT_OK;

    if (strcmp(context, "stop") == 0)
        stint_event_stop(event);
    if (strcmp(context, "finish") == 0)
        stint_event_finish(event);
    if (is_late)
        stint_event_log(event, "late", 1);
    if (strcmp(context, "mute") == 0)
        return STINT_CONTINUE;
    return strcmp(context, "fail") == 0 ? stint_fail(STINT_FAILED, "it has had enough") : STINT_OK;
}

static bool add(const char *variable, struct stint_hook hook)
{
    hook.version = STINT_API_VERSION;
    hook.context = hook.context ? hook.context : getenv(variable);
    return !getenv(variable) || !stint_register_hook(&hook);
}

bool register_hooks(void)
{
    return add("TRACE",
               (struct stint_hook){0, "zero", ALL_EVENTS, STINT_RANK_ZERO, "zero", trace}) &&
           add("TRACE", (struct stint_hook){0, "node", STINT_ON_EPOCH_END, STINT_EACH_NODE, "node",
                                            trace}) &&
           add("TRACE",
               (struct stint_hook){0, "each", ALL_EVENTS, STINT_EACH_RANK, "each", trace}) &&
           add("KEEP",
               (struct stint_hook){0, "keep", STINT_ON_STEP_END, STINT_EACH_RANK, NULL, keep}) &&
           add("ACT", (struct stint_hook){0, "act", ALL_EVENTS, STINT_EACH_RANK, NULL, act});
}
