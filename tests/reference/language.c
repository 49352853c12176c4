/* Causal attention, with each row of scores whole, and the cross entropy of tokens. */
#include "reference/reference.h"

#include <Random123/philox.h>
#include <math.h>
#include <string.h>

struct query {
    const struct reference_call *call;
    int64_t sample;
    int64_t token;
    int64_t head;
};

/* In the query's head of an operand, or in the head that it shares. */
static double *place(const struct query *query, int role, int64_t token, int64_t channel)
{
    const struct view *view = query->call->op->operands[role].view;
    const int64_t heads = query->call->op->operands[ROLE_ARGUMENT].view->shape.extents[2];

    return query->call->at[role] + query->sample * view->strides[0] + token * view->strides[1] +
           query->head / (heads / view->shape.extents[2]) * view->strides[2] +
           channel * view->strides[3];
}

static int64_t depth_of(const struct query *query)
{
    return query->call->op->operands[ROLE_ARGUMENT].view->shape.extents[3];
}

static double dot(const struct query *query, int own, int other, int64_t key)
{
    double sum = 0;

    for (int64_t c = 0; c < depth_of(query); c++)
        sum += *place(query, own, query->token, c) * *place(query, other, key, c);
    return sum;
}

static void add_scaled(const struct query *query, int to, int64_t token, double factor, int from,
                       int64_t source)
{
    for (int64_t c = 0; c < depth_of(query); c++)
        *place(query, to, token, c) += factor * *place(query, from, source, c);
}

static double score(const struct query *query, int64_t key)
{
    return query->call->op->scale * dot(query, ROLE_ARGUMENT, ROLE_ARGUMENT + 1, key);
}

static double kept(const struct query *query, int64_t key)
{
    const struct reference_call *call = query->call;

    if (!call->training || call->op->probability == 0)
        return 1;

    const uint64_t seed = call->op->seed + (uint64_t)query->head;
    const philox4x32_ctr_t counter = {
        {(uint32_t)(key / 4), (uint32_t)(call->first_sample + query->sample),
         (uint32_t)call->at[ROLE_CONTROLS][CONTROLS_STEP], (uint32_t)query->token}};
    const philox4x32_key_t halves = {{(uint32_t)seed, (uint32_t)(seed >> 32)}};
    const uint32_t word = philox4x32(counter, halves).v[key % 4];

    return word < op_drop_threshold(call->op) ? 0 : 1 / (1.0 - call->op->probability);
}

static void attend(const struct query *query, double *saved)
{
    double total = 0;

    for (int64_t key = 0; key <= query->token; key++)
        total += exp(score(query, key));
    *saved = log(total);
    for (int64_t key = 0; key <= query->token; key++)
        add_scaled(query, ROLE_Y, query->token, exp(score(query, key)) / total * kept(query, key),
                   ROLE_ARGUMENT + 2, key);
}

static void attend_back(const struct query *query, double saved)
{
    double mean = 0;

    for (int64_t key = 0; key <= query->token; key++)
        mean += exp(score(query, key) - saved) * kept(query, key) *
                dot(query, ROLE_DY, ROLE_ARGUMENT + 2, key);

    for (int64_t key = 0; key <= query->token; key++) {
        const double weight = exp(score(query, key) - saved);
        const double slope =
            query->call->op->scale * weight *
            (kept(query, key) * dot(query, ROLE_DY, ROLE_ARGUMENT + 2, key) - mean);

        add_scaled(query, ROLE_DARGUMENT, query->token, slope, ROLE_ARGUMENT + 1, key);
        add_scaled(query, ROLE_DARGUMENT + 1, key, slope, ROLE_ARGUMENT, query->token);
        add_scaled(query, ROLE_DARGUMENT + 2, key, weight * kept(query, key), ROLE_DY,
                   query->token);
    }
}

static void clear(const struct reference_call *call, int role)
{
    memset(call->at[role], 0,
           (size_t)shape_count(&call->op->operands[role].view->shape) * sizeof(double));
}

void reference_causal_attention(const struct reference_call *call)
{
    const bool back = call->op->kind == OP_CAUSAL_ATTENTION_BACK;
    const struct shape *saved = &call->op->operands[ROLE_SAVED].view->shape;
    const int64_t heads = saved->extents[1];
    const int64_t tokens = saved->extents[2];

    for (int i = 0; i < 3; i++)
        clear(call, back ? ROLE_DARGUMENT + i : ROLE_Y);
    for (int64_t i = 0; i < shape_count(saved); i++) {
        const struct query query = {call, i / tokens / heads, i % tokens, i / tokens % heads};

        if (back)
            attend_back(&query, call->at[ROLE_SAVED][i]);
        else
            attend(&query, &call->at[ROLE_SAVED][i]);
    }
}

void reference_cross_entropy(const struct reference_call *call)
{
    const int64_t classes = call->op->in.channels;
    const double smoothing = call->op->smoothing;
    double *const *at = call->at;
    const double factor = call->op->scale * (at[ROLE_SCALER] ? at[ROLE_SCALER][SCALER_SCALE] : 1);

    for (int64_t row = 0; row < call->op->in.samples; row++) {
        const double *x = at[ROLE_X] + row * classes;
        const double target = at[ROLE_TARGET][row];
        const double counts = target >= 0;
        double total = 0;
        double loss = target < (double)classes ? 0 : NAN;

        for (int64_t c = 0; c < classes; c++)
            total += exp(x[c]);
        for (int64_t c = 0; c < classes; c++) {
            const double wanted =
                (1 - smoothing) * ((double)c == target) + smoothing / (double)classes;

            loss += counts * wanted * (log(total) - x[c]);
            if (at[ROLE_DX])
                at[ROLE_DX][row * classes + c] = counts * factor * (exp(x[c]) / total - wanted);
        }
        at[ROLE_SAMPLE_LOSS][row] = loss;
    }
}
