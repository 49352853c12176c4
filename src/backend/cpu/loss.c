/* Losses and their gradients. A slot has few outputs, so this is scalar, and in fp64. */
#include "backend/cpu/kernel.h"

#include <math.h>

struct row {
    const struct cpu_call *call;
    size_t sample;
    size_t outputs;
    double gradient_scale;
};

static double output_at(const struct row *row, size_t column)
{
    return load(row->call->at[ROLE_X], row->sample * row->outputs + column, row->call->bf16);
}

static double target_at(const struct row *row, size_t column)
{
    const void *targets = row->call->at[ROLE_TARGET];

    if (row->call->op->source == ELEMENT_I32)
        return (size_t)((const int32_t *)targets)[row->sample] == column;
    return ((const float *)targets)[row->sample * row->outputs + column];
}

static void set_gradient(const struct row *row, size_t column, double gradient)
{
    if (row->call->training)
        store(row->call->at[ROLE_DX], row->sample * row->outputs + column,
              (float)(gradient * row->gradient_scale), row->call->bf16);
}

static double class_target_at(const struct row *row, size_t column)
{
    const float *weights = row->call->at[ROLE_CLASS_WEIGHTS];
    const double smoothing = row->call->op->smoothing;

    return ((1 - smoothing) * target_at(row, column) + smoothing / (double)row->outputs) *
           (weights ? weights[column] : 1);
}

static double cross_entropy(const struct row *row)
{
    double largest = -INFINITY;
    double exponentials = 0;
    double target_total = 0;
    double loss = 0;

    for (size_t column = 0; column < row->outputs; column++)
        largest = fmax(largest, output_at(row, column));
    for (size_t column = 0; column < row->outputs; column++) {
        exponentials += exp(output_at(row, column) - largest);
        target_total += class_target_at(row, column);
    }

    const double log_total = largest + log(exponentials);
    for (size_t column = 0; column < row->outputs; column++) {
        const double log_probability = output_at(row, column) - log_total;
        const double target = class_target_at(row, column);

        loss -= target * log_probability;
        set_gradient(row, column, exp(log_probability) * target_total - target);
    }
    return loss;
}

static double binary_cross_entropy(const struct row *row)
{
    const double share = 1 / (double)row->outputs;
    double loss = 0;

    for (size_t column = 0; column < row->outputs; column++) {
        const double logit = output_at(row, column);

        loss += fmax(logit, 0) - logit * target_at(row, column) + log1p(exp(-fabs(logit)));
        set_gradient(row, column, (1 / (1 + exp(-logit)) - target_at(row, column)) * share);
    }
    return loss * share;
}

/* The loss for one value's miss, and its derivative. A NaN stays in the loss. */
static double cost_of(const struct op *op, double miss, double *slope)
{
    if (op->loss == LOSS_MSE) {
        *slope = 2 * miss;
        return miss * miss;
    }
    if (op->loss == LOSS_L1) {
        *slope = (miss > 0) - (miss < 0);
        return fabs(miss);
    }
    *slope = fmin(fmax(miss, -op->delta), op->delta);
    return *slope * (miss - *slope / 2);
}

static double mean_cost(const struct row *row)
{
    const double share = 1 / (double)row->outputs;
    double loss = 0;

    for (size_t column = 0; column < row->outputs; column++) {
        double slope;

        loss += cost_of(row->call->op, output_at(row, column) - target_at(row, column), &slope);
        set_gradient(row, column, slope * share);
    }
    return loss * share;
}

static double sum_of_weights(const struct cpu_call *call)
{
    const float *weights = call->at[ROLE_CLASS_WEIGHTS];
    const int32_t *classes = call->at[ROLE_TARGET];
    double total = 0;

    for (int sample = 0; sample < call->op->in.samples; sample++)
        total += weights[classes[sample]];
    return total;
}

void cpu_loss(const struct cpu_call *call)
{
    static double (*const losses[])(const struct row *) = {
        [LOSS_CROSS_ENTROPY] = cross_entropy,
        [LOSS_BINARY_CROSS_ENTROPY] = binary_cross_entropy,
        [LOSS_MSE] = mean_cost,
        [LOSS_L1] = mean_cost,
        [LOSS_HUBER] = mean_cost,
    };
    const struct op *op = call->op;
    const struct loss_scaler *scaler = call->training ? call->at[ROLE_SCALER] : NULL;
    struct row row = {call, 0, (size_t)op->in.channels, op->scale * (scaler ? scaler->scale : 1.0)};
    double total = 0;

    for (; row.sample < (size_t)op->in.samples; row.sample++) {
        const double loss = losses[op->loss](&row);

        total += loss;
        if (!call->training)
            ((float *)call->at[ROLE_SAMPLE_LOSS])[row.sample] = (float)loss;
    }

    if (call->training) {
        float *loss = call->at[ROLE_LOSS];

        loss[0] = (float)(total * op->scale);
        if (op->sums_weights)
            loss[1] = (float)(sum_of_weights(call) * op->scale);
        return;
    }
    for (size_t i = 0; i < extent_count(op->in); i++)
        ((float *)call->at[ROLE_OUTPUT])[i] = load(call->at[ROLE_X], i, call->bf16);
}
