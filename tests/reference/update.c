/* Running means and the loss scale. */
#include "reference/reference.h"

#include <float.h>
#include <math.h>

bool reference_overflowed(const struct reference_call *call)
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

void reference_accumulate(const struct reference_call *call)
{
    const struct op *op = call->op;
    double *const *at = call->at;
    const double divisor = at[ROLE_LOSS] ? at[ROLE_LOSS][1] : 1;

    for (size_t i = 0; i < op->count; i++) {
        if (op->clear)
            at[ROLE_WEIGHT][i] = 0;
        if (divisor > 0)
            at[ROLE_WEIGHT][i] += op->scale * at[ROLE_DWEIGHT][i] / divisor;
    }
}

void reference_blend(const struct reference_call *call)
{
    const struct op *op = call->op;
    double *const *at = call->at;
    const bool first = at[ROLE_PROGRESS] && at[ROLE_PROGRESS][PROGRESS_STEPS] == 1;
    const double momentum = first ? 1 : op->momentum;

    for (size_t i = 0; i < op->count && !reference_overflowed(call); i++)
        at[ROLE_MEAN][i] =
            (1.0 - momentum) * at[ROLE_MEAN][i] + momentum * (op->scale * at[ROLE_BATCH_MEAN][i]);
}

void reference_rescale(const struct reference_call *call)
{
    double *scaler = call->at[ROLE_SCALER];

    scaler[SCALER_GOOD_STEPS] = reference_overflowed(call) ? 0 : scaler[SCALER_GOOD_STEPS] + 1;
    if (reference_overflowed(call))
        scaler[SCALER_SCALE] /= 2;
    if (scaler[SCALER_GOOD_STEPS] == SCALER_GROWTH_STEPS) {
        scaler[SCALER_GOOD_STEPS] = 0;
        scaler[SCALER_SCALE] *= scaler[SCALER_SCALE] * 2 <= FLT_MAX ? 2 : 1;
    }
    scaler[SCALER_OVERFLOW] = 0;
}
