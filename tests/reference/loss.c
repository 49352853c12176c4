#include "reference/reference.h"

#include <math.h>

static double target_of(const struct reference_call *call, size_t sample, size_t column)
{
    const double *targets = call->at[ROLE_TARGET];
    const double *weights = call->at[ROLE_CLASS_WEIGHTS];
    const int outputs = call->op->in.channels;
    const double given = call->op->source == ELEMENT_I32 ? targets[sample] == (double)column
                                                         : targets[sample * outputs + column];

    return (given + call->op->smoothing * (1.0 / outputs - given)) *
           (weights ? weights[column] : 1);
}

/* One output's share of its sample's loss, and the derivative of that sample's whole loss. */
static double term_of(const struct reference_call *call, size_t sample, size_t column,
                      double *derivative)
{
    const size_t outputs = (size_t)call->op->in.channels;
    const double *row = call->at[ROLE_X] + sample * outputs;
    const double target = target_of(call, sample, column);
    const double miss = row[column] - target;
    const double delta = call->op->delta;
    double odds = 0;
    double targets = 0;

    if (call->op->loss == LOSS_MSE) {
        *derivative = 2 * miss / (double)outputs;
        return miss * miss / (double)outputs;
    }
    if (call->op->loss == LOSS_L1) {
        *derivative = miss == 0 ? 0 : copysign(1, miss) / (double)outputs;
        return fabs(miss) / (double)outputs;
    }
    if (call->op->loss == LOSS_HUBER) {
        const bool near = fabs(miss) < delta;

        *derivative = (near ? miss : copysign(delta, miss)) / (double)outputs;
        return (near ? miss * miss / 2 : delta * (fabs(miss) - delta / 2)) / (double)outputs;
    }
    if (call->op->loss == LOSS_BINARY_CROSS_ENTROPY) {
        *derivative = (1 / (1 + exp(-row[column])) - target) / (double)outputs;
        return (target * log1p(exp(-row[column])) + (1 - target) * log1p(exp(row[column]))) /
               (double)outputs;
    }

    for (size_t other = 0; other < outputs; other++) {
        odds += exp(row[other] - row[column]);
        targets += target_of(call, sample, other);
    }
    *derivative = targets / odds - target;
    return target * log(odds);
}

void reference_loss(const struct reference_call *call)
{
    const struct op *op = call->op;
    const size_t outputs = (size_t)op->in.channels;
    double *const *at = call->at;
    const double scale = at[ROLE_SCALER] ? at[ROLE_SCALER][SCALER_SCALE] : 1;
    double total = 0;

    for (size_t sample = 0; sample < (size_t)op->in.samples; sample++) {
        double loss = 0;

        for (size_t column = 0; column < outputs; column++) {
            const size_t i = sample * outputs + column;
            double derivative;

            loss += term_of(call, sample, column, &derivative);
            if (call->training)
                at[ROLE_DX][i] = derivative * op->scale * scale;
            else
                at[ROLE_OUTPUT][i] = at[ROLE_X][i];
        }

        total += loss;
        if (!call->training)
            at[ROLE_SAMPLE_LOSS][sample] = loss;
    }
    if (call->training)
        at[ROLE_LOSS][0] = total * op->scale;

    for (int sample = 0; call->training && op->sums_weights && sample < op->in.samples; sample++)
        reference_sum_into(at[ROLE_LOSS] + 1, 1, (size_t)sample,
                           op->scale * at[ROLE_CLASS_WEIGHTS][(size_t)at[ROLE_TARGET][sample]]);
}
