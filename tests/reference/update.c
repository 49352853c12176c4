/* The optimizer, running statistics and the loss scale. */
#include "reference/reference.h"

#include <float.h>
#include <math.h>

static bool overflowed(const struct reference_call *call)
{
    return call->at[ROLE_SCALER] && call->at[ROLE_SCALER][SCALER_OVERFLOW] != 0;
}

void reference_overflow(const struct reference_call *call)
{
    for (size_t i = 0; i < call->op->count; i++) {
        if (!isfinite(call->at[ROLE_DWEIGHT][i]))
            call->at[ROLE_SCALER][SCALER_OVERFLOW] = 1;
    }
}

void reference_sgd(const struct reference_call *call)
{
    const struct op *op = call->op;
    double *const *at = call->at;
    const double scale = at[ROLE_SCALER] ? at[ROLE_SCALER][SCALER_SCALE] : 1;

    for (size_t i = 0; i < op->count && !overflowed(call); i++) {
        double direction = at[ROLE_DWEIGHT][i] / scale + op->weight_decay * at[ROLE_WEIGHT][i];

        if (at[ROLE_VELOCITY]) {
            const double velocity = op->momentum * at[ROLE_VELOCITY][i] + direction;

            at[ROLE_VELOCITY][i] = velocity;
            direction = op->nesterov ? direction + op->momentum * velocity : velocity;
        }
        at[ROLE_WEIGHT][i] -= at[ROLE_CONTROLS][CONTROLS_RATE] * direction;
    }
}

void reference_blend(const struct reference_call *call)
{
    const struct op *op = call->op;
    double *const *at = call->at;

    for (size_t i = 0; i < op->count && !overflowed(call); i++)
        at[ROLE_MEAN][i] = (1.0 - op->momentum) * at[ROLE_MEAN][i] +
                           op->momentum * (op->scale * at[ROLE_BATCH_MEAN][i]);
}

void reference_rescale(const struct reference_call *call)
{
    double *scaler = call->at[ROLE_SCALER];

    scaler[SCALER_GOOD_STEPS] = overflowed(call) ? 0 : scaler[SCALER_GOOD_STEPS] + 1;
    if (overflowed(call))
        scaler[SCALER_SCALE] /= 2;
    if (scaler[SCALER_GOOD_STEPS] == SCALER_GROWTH_STEPS) {
        scaler[SCALER_GOOD_STEPS] = 0;
        scaler[SCALER_SCALE] *= scaler[SCALER_SCALE] * 2 <= FLT_MAX ? 2 : 1;
    }
    scaler[SCALER_OVERFLOW] = 0;
}
