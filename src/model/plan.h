/* A plan: the operations that compute one slot of a model, fused and with their memory laid out. */
#ifndef STINT_MODEL_PLAN_H
#define STINT_MODEL_PLAN_H

#include "model/model.h"

struct plan_options {
    int micro_batch;
    int batch; /* a slot's loss and gradients are its share of the batch's mean */
    enum precision precision;
    struct loss_settings loss; /* but for its scale and sums_weights */
    uint64_t seed;             /* the run's, for dropout */
    bool forward_only;
    bool for_gpu; /* else for the CPU; no other back end can run it */

    /* With `forward_only` and tokens: a sample's outputs are its logits at one position, which its
     * first target gives, and there are no losses. */
    bool one_position;

    /* With `forward_only`: NULL, or the layer whose output is wanted too. */
    const char *feature_layer;

    /* Norms and activations are computed again in the backward
     * pass if that saves `least_saving` bytes of scratch space. A language model's whole blocks
     * are, if scratch space would else be more than `block_limit`. Neither is if its number is 0.
     */
    size_t least_saving;
    size_t block_limit;
};

/* Operations from `first` up to, but without, `end`. */
struct op_range {
    size_t first;
    size_t end;
};

struct plan {
    struct graph *graphs[2]; /* which have the operands' views */
    struct op *ops;
    size_t op_count;
    size_t step_count;    /* the first so many are a slot of training, */
    size_t forward_count; /* and of those, the first so many its forward pass */

    /* That forward pass, or an imported or a language model's own. It leaves the model's outputs at
     * the start of output space, with their channels last; after them each sample's loss; and then,
     * if it `weighs_samples`, each one's weight in a mean of those. */
    struct op_range evaluation;
    size_t scratch_bytes;
    size_t output_bytes;
    size_t sample_outputs; /* floats; none for tokens, but at `one_position` */
    struct shape features; /* of one sample; without axes unless there is a `feature_layer` */
    size_t feature_offset; /* in floats: they come last in output space */
    bool weighs_samples;
    bool scales_loss;
    bool sums_weights; /* as OP_LOSS does */
};

/* The model outlives the plan. */
struct plan *plan_create(const struct model *model, const struct plan_options *options,
                         struct error *error);
void plan_destroy(struct plan *plan);

/* Whether a run in this precision scales its loss. */
static inline bool precision_is_scaled(enum precision precision)
{
    return precision == PRECISION_FP16;
}

#endif
