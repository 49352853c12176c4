/* Multi-head attention, a row of ATTENTION at a time. */
#include "reference/reference.h"

#include <math.h>
#include <string.h>

/* One token's query in one head. The rest are indices into X, but `output` is one into Y. */
struct row {
    double *attention;
    size_t depth;
    size_t stride; /* from one token's key or value to the next's */
    size_t query;
    size_t keys;
    size_t values;
    size_t output;
};

static struct row row_at(const struct reference_call *call, size_t index)
{
    const struct op *op = call->op;
    const size_t tokens = extent_area(op->in);
    const size_t width = (size_t)op->out.channels;
    const size_t depth = width / (size_t)op->heads;
    const size_t first_token = index / tokens / (size_t)op->heads * tokens;
    const size_t token = first_token + index % tokens;
    const size_t channel = index / tokens % (size_t)op->heads * depth;

    return (struct row){.attention = call->at[ROLE_ATTENTION] + index * op_attention_row(op),
                        .depth = depth,
                        .stride = 3 * width,
                        .query = token * 3 * width + channel,
                        .keys = first_token * 3 * width + width + channel,
                        .values = first_token * 3 * width + 2 * width + channel,
                        .output = token * width + channel};
}

static double dot(const double *left, const double *right, size_t count)
{
    double sum = 0;

    for (size_t i = 0; i < count; i++)
        sum += left[i] * right[i];
    return sum;
}

static void add_multiple(double *to, double factor, const double *from, size_t count)
{
    for (size_t i = 0; i < count; i++)
        to[i] += factor * from[i];
}

void reference_attention(const struct reference_call *call)
{
    const struct op *op = call->op;
    const size_t tokens = extent_area(op->in);
    const double *x = call->at[ROLE_X];
    double *y = call->at[ROLE_Y];

    memset(y, 0, extent_count(op->out) * sizeof *y);
    for (size_t index = 0; index < extent_pixels(op->in) * op->heads; index++) {
        const struct row row = row_at(call, index);
        double total = 0;

        memset(row.attention, 0, op_attention_row(op) * sizeof(double));
        for (size_t t = 0; t < tokens; t++) {
            const double score = dot(x + row.query, x + row.keys + t * row.stride, row.depth);

            row.attention[t] = exp(score / sqrt((double)row.depth));
            total += row.attention[t];
        }
        for (size_t t = 0; t < tokens; t++) {
            row.attention[t] /= total;
            add_multiple(y + row.output, row.attention[t], x + row.values + t * row.stride,
                         row.depth);
        }
    }
}

void reference_attention_back(const struct reference_call *call)
{
    const struct op *op = call->op;
    const size_t tokens = extent_area(op->in);
    const double *x = call->at[ROLE_X];
    double *dx = call->at[ROLE_DX];

    memset(dx, 0, extent_count(op->in) * sizeof *dx);
    for (size_t index = 0; index < extent_pixels(op->in) * op->heads; index++) {
        const struct row row = row_at(call, index);
        const double *dy = call->at[ROLE_DY] + row.output;
        double mean = 0;

        for (size_t t = 0; t < tokens; t++)
            mean += row.attention[t] * dot(dy, x + row.values + t * row.stride, row.depth);

        for (size_t t = 0; t < tokens; t++) {
            const size_t key = row.keys + t * row.stride;
            const size_t value = row.values + t * row.stride;
            const double score_gradient =
                row.attention[t] * (dot(dy, x + value, row.depth) - mean) / sqrt((double)row.depth);

            add_multiple(dx + value, row.attention[t], dy, row.depth);
            add_multiple(dx + key, score_gradient, x + row.query, row.depth);
            add_multiple(dx + row.query, score_gradient, x + key, row.depth);
        }
    }
}
