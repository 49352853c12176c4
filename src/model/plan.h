/* A plan: the operations that compute one slot of a model, fused and with their memory laid out. */
#ifndef STINT_MODEL_PLAN_H
#define STINT_MODEL_PLAN_H

#include "model/model.h"

struct plan_options {
    int micro_batch;
    int batch; /* a slot's loss and gradients are its share of the batch's mean */
    enum precision precision;
    enum op_loss loss;
    uint64_t seed; /* the run's, for dropout */
    bool forward_only;

    /* Batch norms are computed again in the backward pass, if that saves this many bytes of scratch
     * space; never if it is 0. */
    size_t least_saving;
};

/* Evaluation runs the forward operations alone. They leave the model's outputs at the start of
 * output space, and after them each sample's loss. */
struct plan {
    struct layer *layers; /* the model's, as they are computed; the operations have their names */
    struct op *ops;
    size_t op_count;
    size_t forward_count;
    size_t scratch_bytes;
    size_t output_bytes;
};

struct plan *plan_create(const struct model *model, const struct plan_options *options,
                         struct error *error);
void plan_destroy(struct plan *plan);

/* The last of the forward operations. */
static inline struct op *plan_loss(const struct plan *plan)
{
    return &plan->ops[plan->forward_count - 1];
}

/* Whether a run in this precision scales its loss. */
static inline bool precision_is_scaled(enum precision precision)
{
    return precision == PRECISION_FP16;
}

#endif
