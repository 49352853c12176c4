#include "reference/reference.h"

#include <math.h>

void reference_layer_norm(const struct reference_call *call)
{
    const size_t pixels = extent_pixels(call->op->in);
    const int channels = call->op->in.channels;
    double *const *at = call->at;

    for (size_t pixel = 0; pixel < pixels; pixel++) {
        const double *x = at[ROLE_X] + pixel * channels;
        double mean = 0;
        double variance = 0;

        for (int c = 0; c < channels && !call->op->uncentred; c++)
            mean += x[c] / channels;
        for (int c = 0; c < channels; c++)
            variance += (x[c] - mean) * (x[c] - mean) / channels;

        const double inverse = 1 / sqrt(variance + call->op->epsilon);
        at[ROLE_SAVED][pixel] = mean;
        at[ROLE_SAVED][pixels + pixel] = inverse;
        for (int c = 0; c < channels; c++)
            at[ROLE_Y][pixel * channels + c] =
                (x[c] - mean) * inverse * at[ROLE_WEIGHT][c] + at[ROLE_BIAS][c];
    }
}

void reference_layer_norm_back(const struct reference_call *call)
{
    const size_t pixels = extent_pixels(call->op->in);
    const size_t channels = (size_t)call->op->in.channels;
    double *const *at = call->at;

    for (size_t i = 0; i < extent_count(call->op->in); i++) {
        const size_t pixel = i / channels;
        const double *x = at[ROLE_X] + pixel * channels;
        const double *dy = at[ROLE_DY] + pixel * channels;
        const double mean = at[ROLE_SAVED][pixel];
        const double inverse = at[ROLE_SAVED][pixels + pixel];
        const double normalised = (at[ROLE_X][i] - mean) * inverse;

        at[ROLE_DX][i] = 0;
        for (size_t c = 0; c < channels; c++) {
            const double through_statistics =
                !call->op->uncentred + normalised * (x[c] - mean) * inverse;
            const double slope = (c == i % channels) - through_statistics / (double)channels;

            at[ROLE_DX][i] += dy[c] * at[ROLE_WEIGHT][c] * inverse * slope;
        }
        reference_sum_into(at[ROLE_DWEIGHT], channels, i, at[ROLE_DY][i] * normalised);
        reference_sum_into(at[ROLE_DBIAS], channels, i, at[ROLE_DY][i]);
    }
}
