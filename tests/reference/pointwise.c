/* Input conversion, activations, dropout and random numbers. */
#include "reference/reference.h"

#include <Random123/philox.h>
#include <math.h>

void reference_input(const struct reference_call *call)
{
    double *const *at = call->at;

    for (size_t i = 0; i < extent_count(call->op->in); i++) {
        const size_t c = i % (size_t)call->op->in.channels;

        at[ROLE_Y][i] = (at[ROLE_X][i] - at[ROLE_MEAN][c]) / at[ROLE_STD][c];
    }
}

void reference_activate(const struct reference_call *call)
{
    double *const *at = call->at;

    for (size_t i = 0; i < extent_count(call->op->in); i++) {
        double value = at[ROLE_X][i];

        if (at[ROLE_BIAS])
            value += at[ROLE_BIAS][i % (size_t)call->op->in.channels];
        if (at[ROLE_SKIP])
            value += at[ROLE_SKIP][i];
        at[ROLE_Y][i] = call->op->relu ? fmax(value, 0) : value;
    }
}

void reference_activate_back(const struct reference_call *call)
{
    const size_t channels = (size_t)call->op->in.channels;
    double *const *at = call->at;

    for (size_t i = 0; i < extent_count(call->op->in); i++) {
        at[ROLE_DX][i] = call->op->relu && at[ROLE_Y][i] <= 0 ? 0 : at[ROLE_DY][i];
        reference_sum_into(at[ROLE_DBIAS], channels, i, at[ROLE_DX][i]);
    }
}

/* What a gated activation multiplies its argument by, and the slope of that. */
static double gate_of(enum op_gate gate, double x)
{
    if (gate == GATE_GELU_TANH)
        return (1 + tanh(sqrt(M_2_PI) * (x + 0.044715 * x * x * x))) / 2;
    return gate == GATE_GELU ? erfc(-x / M_SQRT2) / 2 : 1 / (1 + exp(-x));
}

static double gate_slope(enum op_gate gate, double x)
{
    const double sigmoid_slope = gate_of(gate, x) * (1 - gate_of(gate, x));

    if (gate == GATE_GELU_TANH)
        return sigmoid_slope * 2 * sqrt(M_2_PI) * (1 + 3 * 0.044715 * x * x);
    return gate == GATE_GELU ? exp(-x * x / 2) / sqrt(2 * M_PI) : sigmoid_slope;
}

static double biased(const struct reference_call *call, size_t i)
{
    const double *bias = call->at[ROLE_BIAS];

    return call->at[ROLE_X][i] + (bias ? bias[i % (size_t)call->op->in.channels] : 0);
}

void reference_gate(const struct reference_call *call)
{
    for (size_t i = 0; i < extent_count(call->op->in); i++)
        call->at[ROLE_Y][i] = biased(call, i) * gate_of(call->op->gate, biased(call, i));
}

void reference_gate_back(const struct reference_call *call)
{
    double *const *at = call->at;

    for (size_t i = 0; i < extent_count(call->op->in); i++) {
        const double x = biased(call, i);
        const double gate = gate_of(call->op->gate, x);
        const double slope = gate_slope(call->op->gate, x);

        at[ROLE_DX][i] = at[ROLE_DY][i] * (gate + x * slope);
        reference_sum_into(at[ROLE_DBIAS], (size_t)call->op->in.channels, i, at[ROLE_DX][i]);
    }
}

static uint32_t random_word_of(const struct reference_call *call, size_t sample, size_t element)
{
    const uint64_t seed = call->op->seed;
    const uint64_t step = call->training ? (uint64_t)call->at[ROLE_CONTROLS][CONTROLS_STEP] : 0;
    const philox4x32_key_t key = {{(uint32_t)seed, (uint32_t)(seed >> 32)}};
    const philox4x32_ctr_t counter = {{(uint32_t)(element / 4),
                                       (uint32_t)((size_t)call->first_sample + sample),
                                       (uint32_t)step, (uint32_t)(step >> 32)}};

    return philox4x32(counter, key).v[element % 4];
}

static bool is_dropped(const struct reference_call *call, size_t sample, size_t element)
{
    return random_word_of(call, sample, element) < op_drop_threshold(call->op);
}

void reference_dropout(const struct reference_call *call)
{
    const size_t size = extent_count(call->op->in) / (size_t)call->op->in.samples;
    double *const *at = call->at;

    for (size_t i = 0; i < extent_count(call->op->in); i++) {
        at[ROLE_Y][i] = at[ROLE_X][i];
        if (call->training)
            at[ROLE_Y][i] *=
                is_dropped(call, i / size, i % size) ? 0 : 1 / (1.0 - call->op->probability);
    }
}

void reference_random(const struct reference_call *call)
{
    for (int64_t i = 0; i < shape_count(&call->op->operands[ROLE_Y].view->shape); i++)
        call->at[ROLE_Y][i] = ldexp(random_word_of(call, 0, (size_t)i) >> 8, -24);
}
