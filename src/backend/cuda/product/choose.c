#include "backend/cuda/product/choose.h"

#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>

enum {
    MAX_TIMED = 12
};

void chosen_clear(struct chosen *chosen)
{
    if (chosen->plan)
        chosen->plan->provider->type->discard(chosen->plan);
    free(chosen->plan);
    json_decref(chosen->choice);
    *chosen = (struct chosen){0};
}

/* Among the first `count`. */
static bool is_listed(const json_t *choices, size_t count, const json_t *choice)
{
    for (size_t index = 0; index < count; index++)
        if (json_equal(json_array_get(choices, index), choice))
            return true;
    return false;
}

/* A plan whose bits have differed once is not tried again, since it might pass by luck. */
static enum outcome rehearse(const struct search *search, const struct chosen *chosen,
                             struct error *error)
{
    json_t *unrepeatable = search->unrepeatable;
    bool repeats = false;

    if (!search->provider->exact)
        return rehearsal_run(search->rehearsal, chosen->plan, 0, error);

    if (!is_listed(unrepeatable, json_array_size(unrepeatable), chosen->choice)) {
        const enum outcome outcome =
            rehearsal_repeat(search->rehearsal, chosen->plan, &repeats, error);

        if (outcome != OUTCOME_DONE || repeats)
            return outcome;
        if (json_array_append(unrepeatable, chosen->choice) != 0)
            return error_plan_memory(error);
    }
    return outcome_refused(error, "its bits differ from one run to the next");
}

static enum outcome forgiven(const struct search *search, enum outcome outcome)
{
    return outcome == OUTCOME_FAILED && search->forgives ? OUTCOME_REFUSED : outcome;
}

enum outcome choose_given(struct chosen *chosen, const struct search *search, json_t *choice,
                          struct error *error)
{
    const struct provider *provider = search->provider;
    const struct op *op = search->op;
    const size_t limit = shape_workspace_limit(op, provider->precision);
    struct product_plan *plan = memory_allocate(1, provider->type->plan_size, error);

    if (!plan)
        return OUTCOME_FAILED;

    *plan = (struct product_plan){.provider = provider, .op = op};
    *chosen = (struct chosen){plan, json_incref(choice)};

    enum outcome outcome = forgiven(search, provider->type->build(plan, choice, error));

    if (outcome == OUTCOME_DONE && plan->workspace_bytes > limit)
        outcome = outcome_refused(error, "it takes %s of workspace, and may have %s",
                                  text_bytes((double)plan->workspace_bytes).text,
                                  text_bytes((double)limit).text);
    if (outcome == OUTCOME_DONE && search->rehearsal)
        outcome = rehearse(search, chosen, error);
    if (outcome != OUTCOME_DONE)
        chosen_clear(chosen);
    return outcome;
}

/* The outcome is that of the last choice tried, whether or not an earlier one was kept. */
static enum outcome keep_best(struct chosen *best, const struct search *search,
                              const json_t *choices, bool timed, struct error *error)
{
    enum outcome outcome = outcome_refused(error, "it offers none");
    int wanted = timed ? MAX_TIMED : 1;
    float least = 0;

    for (size_t index = 0; index < json_array_size(choices) && wanted > 0; index++) {
        struct chosen candidate = {0};
        float milliseconds = 0;

        if (is_listed(choices, index, json_array_get(choices, index)))
            continue;

        outcome = choose_given(&candidate, search, json_array_get(choices, index), error);
        if (outcome == OUTCOME_DONE && timed)
            outcome = rehearsal_time(search->rehearsal, candidate.plan, &milliseconds, error);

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

enum outcome choose_anew(struct chosen *chosen, const struct search *search, bool timed,
                         struct error *error)
{
    const struct provider *provider = search->provider;
    const struct op *op = search->op;
    json_t *choices = json_array();
    enum outcome outcome =
        choices ? forgiven(search, provider->type->offer(provider, op, choices, error))
                : error_plan_memory(error);

    if (outcome == OUTCOME_DONE)
        outcome = keep_best(chosen, search, choices, timed, error);
    json_decref(choices);

    if (outcome == OUTCOME_FAILED)
        chosen_clear(chosen);
    return chosen->plan ? OUTCOME_DONE : outcome;
}
