/* The fused batch norm, as the separate steps that it stands for. */
#include "reference/reference.h"

#include <math.h>
#include <stdlib.h>

/* A 2x2 pool, or else a 1x1 pool, which changes nothing. */
static struct op pool_of(const struct op *norm)
{
    const int size = norm->pool ? 2 : 1;
    struct op pool = *norm;

    pool.window = (struct window){{size, size}, {size, size}, {0, 0}, {1, 1}};
    return pool;
}

static double *doubles(size_t count)
{
    double *values = calloc(count, sizeof *values);

    if (!values)
        abort();
    return values;
}

static void measure(const struct reference_call *call, size_t c, double *mean, double *variance)
{
    const size_t channels = (size_t)call->op->in.channels;
    const double count = (double)extent_pixels(call->op->in);
    double *const *at = call->at;

    *mean = 0;
    *variance = 0;
    for (size_t i = c; i < extent_count(call->op->in); i += channels)
        *mean += at[ROLE_X][i] / count;
    for (size_t i = c; i < extent_count(call->op->in); i += channels)
        *variance += (at[ROLE_X][i] - *mean) * (at[ROLE_X][i] - *mean) / count;

    at[ROLE_BATCH_MEAN][c] = *mean;
    at[ROLE_BATCH_VARIANCE][c] = *variance * count / (count - 1);
}

void reference_norm(const struct reference_call *call)
{
    const struct op *op = call->op;
    const struct op pool = pool_of(op);
    const size_t channels = (size_t)op->in.channels;
    double *const *at = call->at;
    double *normalised = doubles(extent_count(op->in));
    double *choice = doubles(extent_count(op->out));

    for (size_t c = 0; c < channels; c++) {
        double mean = at[ROLE_MEAN][c];
        double variance = at[ROLE_VARIANCE][c];

        if (call->training && !op->frozen)
            measure(call, c, &mean, &variance);
        if (call->training) {
            at[ROLE_SAVED][c] = mean;
            at[ROLE_SAVED][channels + c] = 1 / sqrt(variance + op->epsilon);
        }
        for (size_t i = c; i < extent_count(op->in); i += channels)
            normalised[i] =
                (at[ROLE_X][i] - mean) / sqrt(variance + op->epsilon) * at[ROLE_WEIGHT][c] +
                at[ROLE_BIAS][c] + (at[ROLE_SKIP] ? at[ROLE_SKIP][i] : 0);
    }

    reference_max_pool(
        &(struct reference_call){.op = &pool,
                                 .at[ROLE_X] = normalised,
                                 .at[ROLE_Y] = at[ROLE_Y],
                                 .at[ROLE_CHOICE] = op->pool ? at[ROLE_CHOICE] : choice});
    for (size_t i = 0; op->relu && i < extent_count(op->out); i++)
        at[ROLE_Y][i] = fmax(at[ROLE_Y][i], 0);

    free(choice);
    free(normalised);
}

void reference_norm_back(const struct reference_call *call)
{
    const struct op *op = call->op;
    const struct op pool = pool_of(op);
    const size_t channels = (size_t)op->in.channels;
    const double count = (double)extent_pixels(op->in);
    double *const *at = call->at;
    double *active = doubles(extent_count(op->out));
    double *choice = doubles(extent_count(op->out));
    double *gradient = doubles(extent_count(op->in));

    for (size_t i = 0; i < extent_count(op->out); i++)
        active[i] = op->relu && at[ROLE_Y][i] <= 0 ? 0 : at[ROLE_DY][i];
    reference_max_pool_back(
        &(struct reference_call){.op = &pool,
                                 .at[ROLE_DY] = active,
                                 .at[ROLE_DX] = gradient,
                                 .at[ROLE_CHOICE] = op->pool ? at[ROLE_CHOICE] : choice});

    for (size_t c = 0; c < channels; c++) {
        const double mean = at[ROLE_SAVED][c];
        const double inverse = at[ROLE_SAVED][channels + c];
        double dbias = 0;
        double dweight = 0;

        for (size_t i = c; i < extent_count(op->in); i += channels) {
            dbias += gradient[i];
            dweight += gradient[i] * (at[ROLE_X][i] - mean) * inverse;
        }
        if (at[ROLE_DBIAS])
            at[ROLE_DBIAS][c] = dbias;
        if (at[ROLE_DWEIGHT])
            at[ROLE_DWEIGHT][c] = dweight;

        for (size_t i = c; i < extent_count(op->in); i += channels) {
            const double through_statistics =
                op->frozen ? 0 : dbias + (at[ROLE_X][i] - mean) * inverse * dweight;

            at[ROLE_DX][i] =
                at[ROLE_WEIGHT][c] * inverse * (gradient[i] - through_statistics / count);
            if (at[ROLE_DSKIP])
                at[ROLE_DSKIP][i] = gradient[i];
        }
    }

    free(gradient);
    free(choice);
    free(active);
}
