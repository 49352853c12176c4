#include "track/console.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define BAR_SECONDS 0.1

/* The first of a validation's, beside one that chooses best.h5. metrics.h5 has them all. */
#define SHOWN_METRICS 3

/* A log gets lines ten seconds apart at first, and at most this far apart later. */
#define MAX_LINE_SECONDS 300

/* The loader is the limit once steps have spent this share of at least this long waiting for it. */
#define STARVED_SHARE 0.25
#define STARVED_SECONDS 2

static void show_start(struct console *console, const struct event *event)
{
    const struct resolved_run *resolved = event->engine->resolved;
    const struct backend *backend = event->engine->backend;
    const struct cluster *cluster = backend->options.cluster;

    console->terminal = log_is_on_terminal();
    console->first_step = event->step;

    log_note("%s with %s parameters, %" PRId64 " step%s of %d samples in %d slot%s, in %s",
             resolved->model->name, text_count(model_parameters(resolved->model)).text,
             resolved->steps, text_plural(resolved->steps), resolved->plan_options.batch,
             resolved->slots, text_plural(resolved->slots),
             config_text(resolved->config, "run.dir"));
    log_note("%d rank%s on %d node%s, %d thread%s each; device %s, %s: %s", cluster->size,
             text_plural(cluster->size), cluster->nodes, text_plural(cluster->nodes),
             backend->options.threads, text_plural(backend->options.threads), backend->type->name,
             backend->processor, backend->reason);
    if (event->step > 0)
        log_note("resuming from step %" PRId64, event->step);
}

static void draw_bar(const char *text, double done)
{
    enum {
        CELLS = 20
    };
    struct winsize size = {0};
    char line[512];
    char cells[CELLS + 1] = "";

    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    for (int i = 0; i < CELLS; i++)
        cells[i] = i < done * CELLS - 0.5 ? '#' : '-';

    /* A line that wrapped could not be redrawn, so a narrow terminal gets a shorter bar. */
    const int room = (size.ws_col > 0 ? size.ws_col : 80) - 1;
    const int length = snprintf(line, sizeof line, "%3d%% [%s] %s", (int)(100 * done), cells, text);
    if (length > room)
        snprintf(line, sizeof line, "%3d%% %s", (int)(100 * done), text);
    fprintf(stderr, "\r%.*s\033[K", room, line);
}

static void show_progress(const struct console *console, const struct event *event, double now)
{
    const struct resolved_run *resolved = event->engine->resolved;
    const double timed_steps = (double)(event->step - console->first_step - 1);
    const double step_seconds = (now - console->started_at) / MAX_OF(timed_steps, 1);
    char loss[64] = "none";
    const struct sample_shape *shape = &resolved_task(resolved, 0)->model->form;
    char pace[128] = "";
    char text[256];

    if (console->loss_count > 0)
        snprintf(loss, sizeof loss, "%.4f", console->loss_sum / (double)console->loss_count);
    if (timed_steps > 0)
        snprintf(pace, sizeof pace, "  %.0f %s/s  %s left",
                 (double)resolved->plan_options.batch * sample_context(shape) / step_seconds,
                 sample_has_tokens(shape) ? "tokens" : "samples",
                 text_duration(step_seconds * (double)(resolved->steps - event->step)).text);
    snprintf(text, sizeof text, "step %" PRId64 "/%" PRId64 "  loss %s  lr %.3g%s", event->step,
             resolved->steps, loss, event->rate, pace);

    if (console->terminal)
        draw_bar(text, (double)event->step / (double)resolved->steps);
    else
        log_note("%s", text);
}

static void warn_if_starved(struct console *console, const struct event *event, double elapsed)
{
    const double share = (event->times->seconds[PHASE_DATA] - console->first_wait) / elapsed;

    if (console->warned_of_data || elapsed < STARVED_SECONDS || share < STARVED_SHARE)
        return;

    console->warned_of_data = true;
    log_warning("the loader is the limit: steps spend %.0f%% of their time waiting for data; give "
                "each rank more CPUs, or see 'stint bench data'",
                100 * share);
}

static void show_step(struct console *console, const struct event *event)
{
    const bool first = event->step == console->first_step + 1;
    const double now = clock_seconds();

    if (first) {
        console->started_at = now;
        console->first_wait = event->times->seconds[PHASE_DATA];
    }
    if (!isnan(event->loss)) {
        console->loss_sum += event->loss;
        console->loss_count++;
    }

    const double elapsed = now - console->started_at;
    const double line_seconds = MIN_OF(10 + elapsed / 4, MAX_LINE_SECONDS);
    warn_if_starved(console, event, elapsed);
    if (!first && now - console->shown_at < (console->terminal ? BAR_SECONDS : line_seconds))
        return;

    show_progress(console, event, now);
    console->shown_at = now;
    console->loss_sum = 0;
    console->loss_count = 0;
}

static bool is_deciding(const struct resolved_run *resolved, const char *metric)
{
    bool found = false;

    for (int i = 0; i < resolved->task_count; i++)
        found |=
            strcmp(config_text(resolved_task(resolved, i)->config, "eval.metric"), metric) == 0;
    return found;
}

static void show_evaluation(const struct event *event)
{
    const struct scores *scores = event->scores;
    char text[1024] = "";

    for (size_t i = 0, used = 0; i < scores->count && used < sizeof text; i++) {
        if (i < SHOWN_METRICS || is_deciding(event->engine->resolved, scores->metrics[i].name))
            used += (size_t)snprintf(text + used, sizeof text - used, "  %s %.*f",
                                     scores->metrics[i].name, 4, scores->metrics[i].value);
    }
    log_note("epoch %" PRId64 ", step %" PRId64 ": %s%s",
             DIVIDE_UP(event->step, event->engine->resolved->epoch_steps), event->step,
             event->stream, text);
}

static void show_end(const struct console *console, const struct event *event)
{
    if (console->terminal)
        fputs("\r\033[K", stderr);
    if (event->status == STINT_CONTINUE || event->status == STINT_STOPPED ||
        event->status == STINT_INTERRUPTED)
        log_note("stopped at step %" PRId64 " of %" PRId64 " by %s, with a checkpoint; the same "
                 "command continues the run",
                 event->step, event->engine->resolved->steps, event->reason);
}

enum heard console_hear(void *context, const struct event *event, struct error *error)
{
    (void)error;
    if (event->kind == EVENT_START)
        show_start(context, event);
    else if (event->kind == EVENT_STEP)
        show_step(context, event);
    else if (event->kind == EVENT_EVALUATION)
        show_evaluation(event);
    else if (event->kind == EVENT_END)
        show_end(context, event);
    return HEARD_GO_ON;
}
