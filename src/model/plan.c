#include "model/plan.h"

#include "model/arena.h"
#include "model/lower.h"
#include "model/narrow.h"
#include "model/recompute.h"

#include <stdlib.h>

static struct plan *build(const struct model *model, const struct plan_options *options,
                          bool recompute, struct error *error)
{
    struct unit *units = fusion_find(model, error);
    struct lowering lowering = {
        .model = model,
        .options = options,
        .plan = memory_allocate(1, sizeof(struct plan), error),
        .values = memory_allocate((size_t)model->layer_count, sizeof(struct value), error),
        .error = error,
    };

    lowering.failed = !units || !lowering.plan || !lowering.values;
    if (!lowering.failed) {
        for (int i = 0; i < model->layer_count; i++) {
            if (units[i].layer)
                lower_forward(&lowering, &units[i]);
        }
        lower_loss(&lowering);
        for (int i = model->layer_count - 1; i >= 0 && !options->forward_only; i--) {
            if (units[i].layer)
                lower_backward(&lowering, &units[i]);
        }
    }
    if (recompute && !lowering.failed)
        recompute_norms(&lowering);

    free(lowering.values);
    free(units);
    if (lowering.failed ||
        arena_place(lowering.plan, lowering.buffer_count, options->precision, error) < 0) {
        plan_destroy(lowering.plan);
        return NULL;
    }
    return lowering.plan;
}

static struct plan *choose(const struct model *model, const struct plan_options *options,
                           struct error *error)
{
    struct plan *plain = build(model, options, false, error);

    if (!plain || options->least_saving == 0 || plain->scratch_bytes <= options->least_saving)
        return plain;

    struct plan *lean = build(model, options, true, error);
    const bool keep = lean && lean->scratch_bytes + options->least_saving > plain->scratch_bytes;

    plan_destroy(keep ? lean : plain);
    return keep ? plain : lean;
}

struct plan *plan_create(const struct model *model, const struct plan_options *options,
                         struct error *error)
{
    struct model narrowed;
    struct plan *plan =
        narrow_model(&narrowed, model, error) == 0 ? choose(&narrowed, options, error) : NULL;

    if (plan)
        plan->layers = narrowed.layers;
    else
        free(narrowed.layers);
    return plan;
}

void plan_destroy(struct plan *plan)
{
    if (!plan)
        return;

    free(plan->layers);
    free(plan->ops);
    free(plan);
}
