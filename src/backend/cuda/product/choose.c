#include "backend/cuda/product/choose.h"

#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>

enum {
    MOST_TIMED = 12
};

void chosen_clear(struct chosen *chosen)
{
    if (chosen->plan)
        chosen->plan->provider->type->discard(chosen->plan);
    free(chosen->plan);
    json_decref(chosen->choice);
    *chosen = (struct chosen){0};
}

enum outcome choose_given(struct chosen *chosen, const struct provider *provider,
                          const struct op *op, json_t *choice, struct rehearsal *rehearsal,
                          struct error *error)
{
    const size_t limit = shape_workspace_limit(op, provider->precision);
    struct product_plan *plan = memory_allocate(1, provider->type->plan_size, error);

    if (!plan)
        return OUTCOME_FAILED;

    *plan = (struct product_plan){.provider = provider, .op = op};
    *chosen = (struct chosen){plan, json_incref(choice)};

    enum outcome outcome = provider->type->build(plan, choice, error);

    if (outcome == OUTCOME_DONE && plan->workspace_bytes > limit)
        outcome = outcome_refused(error, "it takes %s of workspace, and may have %s",
                                  text_bytes((double)plan->workspace_bytes).text,
                                  text_bytes((double)limit).text);
    if (outcome == OUTCOME_DONE && rehearsal)
        outcome = rehearsal_run(rehearsal, plan, 0, error);
    if (outcome != OUTCOME_DONE)
        chosen_clear(chosen);
    return outcome;
}

static bool is_repeated(const json_t *choices, size_t index)
{
    for (size_t earlier = 0; earlier < index; earlier++)
        if (json_equal(json_array_get(choices, earlier), json_array_get(choices, index)))
            return true;
    return false;
}

/* The outcome is that of the last choice tried, whether or not an earlier one was kept. */
static enum outcome keep_best(struct chosen *best, const struct provider *provider,
                              const struct op *op, const json_t *choices, bool timed,
                              struct rehearsal *rehearsal, struct error *error)
{
    enum outcome outcome = outcome_refused(error, "it offers none");
    int wanted = timed ? MOST_TIMED : 1;
    float least = 0;

    for (size_t index = 0; index < json_array_size(choices) && wanted > 0; index++) {
        struct chosen candidate = {0};
        float milliseconds = 0;

        if (is_repeated(choices, index))
            continue;

        outcome = choose_given(&candidate, provider, op, json_array_get(choices, index), rehearsal,
                               error);
        if (outcome == OUTCOME_DONE && timed)
            outcome = rehearsal_time(rehearsal, candidate.plan, &milliseconds, error);

        if (outcome == OUTCOME_DONE && (!best->plan || milliseconds < least)) {
            chosen_clear(best);
            *best = candidate;
            least = milliseconds;
        } else {
            chosen_clear(&candidate);
        }

        if (outcome == OUTCOME_FAILED)
            break;
        wanted -= outcome == OUTCOME_DONE;
    }
    return outcome;
}

int choose_anew(struct chosen *chosen, const struct provider *provider, const struct op *op,
                bool timed, struct rehearsal *rehearsal, struct error *error)
{
    json_t *choices = json_array();
    enum outcome outcome =
        choices ? provider->type->offer(provider, op, choices, error) : error_plan_memory(error);

    if (outcome == OUTCOME_DONE)
        outcome = keep_best(chosen, provider, op, choices, timed, rehearsal, error);
    json_decref(choices);

    if (outcome == OUTCOME_FAILED) {
        chosen_clear(chosen);
        return -1;
    }
    if (chosen->plan)
        return 0;

    error->status = STINT_BAD_INPUT;
    error_prepend(error, "%s has no plan that will do for '%s' on this GPU: ", provider->type->name,
                  shape_key(op, provider->precision).text);
    error_append(error, "; try a smaller train.micro_batch, or another train.precision");
    return -1;
}
