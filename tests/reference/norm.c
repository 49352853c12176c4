/* The fused batch norm and group norm, as the separate steps that it stands for. */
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

static size_t sample_size(const struct op *op)
{
    return extent_area(op->in) * (size_t)op->in.channels;
}

/* How many elements share their statistics, and in how many such cohorts they all are. */
static size_t cohort_count(const struct op *op)
{
    return op->groups > 0 ? (size_t)op->in.samples * (size_t)op->groups : (size_t)op->in.channels;
}

static double cohort_size(const struct op *op)
{
    return (double)extent_count(op->in) / (double)cohort_count(op);
}

static size_t cohort_of(const struct op *op, size_t i)
{
    const size_t c = i % (size_t)op->in.channels;

    return op->groups > 0 ? i / sample_size(op) * op->groups + c / (op->in.channels / op->groups)
                          : c;
}

/* An element's mean, or with `half` 1 its inverse deviation. */
static double *saved_of(const struct reference_call *call, size_t i, size_t half)
{
    const struct op *op = call->op;
    const size_t sets = op->groups > 0 ? (size_t)op->in.samples : 1;

    return call->at[ROLE_SAVED] + (half * sets + i / sample_size(op) % sets) * op->in.channels +
           i % op->in.channels;
}

static void measure(const struct reference_call *call, double *means, double *variances)
{
    const struct op *op = call->op;
    const double count = cohort_size(op);
    const double *x = call->at[ROLE_X];

    for (size_t i = 0; i < extent_count(op->in); i++)
        means[cohort_of(op, i)] += x[i] / count;
    for (size_t i = 0; i < extent_count(op->in); i++)
        variances[cohort_of(op, i)] += pow(x[i] - means[cohort_of(op, i)], 2) / count;

    for (size_t c = 0; op->groups == 0 && c < cohort_count(op); c++) {
        call->at[ROLE_BATCH_MEAN][c] = means[c];
        call->at[ROLE_BATCH_VARIANCE][c] = variances[c] * count / (count - 1);
    }
}

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

void reference_norm(const struct reference_call *call)
{
    const struct op *op = call->op;
    const struct op pool = pool_of(op);
    const size_t channels = (size_t)op->in.channels;
    double *const *at = call->at;
    double *normalised = doubles(extent_count(op->in));
    double *choice = doubles(extent_count(op->out));
    double *measured = doubles(2 * cohort_count(op));
    const bool measures = op->groups > 0 || (call->training && !op->frozen);
    const double *means = measures ? measured : at[ROLE_MEAN];
    const double *variances = measures ? measured + cohort_count(op) : at[ROLE_VARIANCE];

    if (measures)
        measure(call, measured, measured + cohort_count(op));
    for (size_t i = 0; i < extent_count(op->in); i++) {
        const double mean = means[cohort_of(op, i)];
        const double inverse = 1 / sqrt(variances[cohort_of(op, i)] + op->epsilon);

        if (call->training) {
            *saved_of(call, i, 0) = mean;
            *saved_of(call, i, 1) = inverse;
        }
        normalised[i] = (at[ROLE_X][i] - mean) * inverse * at[ROLE_WEIGHT][i % channels] +
                        at[ROLE_BIAS][i % channels] + (at[ROLE_SKIP] ? at[ROLE_SKIP][i] : 0);
        normalised[i] *= op->silu ? sigmoid(normalised[i]) : 1;
    }

    reference_max_pool(
        &(struct reference_call){.op = &pool,
                                 .at[ROLE_X] = normalised,
                                 .at[ROLE_Y] = at[ROLE_Y],
                                 .at[ROLE_CHOICE] = op->pool ? at[ROLE_CHOICE] : choice});
    for (size_t i = 0; op->relu && i < extent_count(op->out); i++)
        at[ROLE_Y][i] = fmax(at[ROLE_Y][i], 0);

    free(measured);
    free(choice);
    free(normalised);
}

static double standard_score(const struct reference_call *call, size_t i)
{
    return (call->at[ROLE_X][i] - *saved_of(call, i, 0)) * *saved_of(call, i, 1);
}

static double silu_slope(const struct reference_call *call, size_t i)
{
    const size_t c = i % (size_t)call->op->in.channels;
    const double y = standard_score(call, i) * call->at[ROLE_WEIGHT][c] + call->at[ROLE_BIAS][c];

    return sigmoid(y) * (1 + y * sigmoid(-y));
}

void reference_norm_back(const struct reference_call *call)
{
    const struct op *op = call->op;
    const struct op pool = pool_of(op);
    const size_t channels = (size_t)op->in.channels;
    double *offsets = doubles(2 * cohort_count(op));
    double *slopes = offsets + cohort_count(op);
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

    for (size_t i = 0; i < extent_count(op->in); i++) {
        const size_t c = i % channels;

        gradient[i] *= op->silu ? silu_slope(call, i) : 1;
        if (at[ROLE_DBIAS])
            at[ROLE_DBIAS][c] = (i == c ? 0 : at[ROLE_DBIAS][c]) + gradient[i];
        if (at[ROLE_DWEIGHT])
            at[ROLE_DWEIGHT][c] =
                (i == c ? 0 : at[ROLE_DWEIGHT][c]) + gradient[i] * standard_score(call, i);

        const double share = op->frozen ? 0 : gradient[i] * at[ROLE_WEIGHT][c] / cohort_size(op);
        offsets[cohort_of(op, i)] += share;
        slopes[cohort_of(op, i)] += share * standard_score(call, i);
    }

    for (size_t i = 0; i < extent_count(op->in); i++) {
        at[ROLE_DX][i] = *saved_of(call, i, 1) *
                         (gradient[i] * at[ROLE_WEIGHT][i % channels] - offsets[cohort_of(op, i)] -
                          standard_score(call, i) * slopes[cohort_of(op, i)]);
        if (at[ROLE_DSKIP])
            at[ROLE_DSKIP][i] = gradient[i];
    }

    free(offsets);
    free(gradient);
    free(choice);
    free(active);
}
