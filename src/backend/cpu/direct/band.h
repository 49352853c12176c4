/* A *band* is a box of a convolution's results, with a copy of all that their windows reach. In
 * that copy the padding is zeros, so each window has its terms at the same offsets. */
#ifndef STINT_BACKEND_CPU_DIRECT_BAND_H
#define STINT_BACKEND_CPU_DIRECT_BAND_H

#include "backend/cpu/kernel.h"

enum {
    AXES = 4, /* samples, slices, rows and columns */
    MAX_BAND_PIXELS = 1024
};

/* Result j is the sum over the taps t of the source at start + j * stride + t * gap, times the
 * weights at first_weight + t * weight_step. It lies at first_result + j * result_step. */
struct axis {
    int source_size;
    int count; /* of results */
    int taps;
    int start, stride, gap;
    int window, first_weight, weight_step;
    int result_size, first_result, result_step;

    int band;      /* results, in a whole one */
    bool unfolded; /* the copy has each result's taps side by side, as that takes less room */
};

/* The forward pass is one of these. The data gradient is one for each *phase*: the places of DX
 * that have one remainder by the stride, and so meet the same taps. */
struct correlation {
    struct axis axes[AXES];
    size_t source_channels;
    size_t result_channels;
};

struct band {
    int first[AXES];
    int count[AXES];
    size_t pixels;
};

size_t correlation_phases(const struct op *op);

/* With bands of at most so many pixels, or of fewer if those would not fit the second cache. For
 * the gradient of the weights, it is that of the forward pass. */
struct correlation correlation_of(const struct op *op, size_t phase, size_t max_pixels);

size_t correlation_taps(const struct correlation *correlation);
size_t correlation_pixels(const struct correlation *correlation);

/* Where a tap lies in a band's copy, in floats, and its place in the weights' window. */
ptrdiff_t tap_offset(const struct correlation *correlation, size_t tap);
size_t tap_place(const struct correlation *correlation, size_t tap);

/* How many taps in a row lie side by side in the copy. */
size_t tap_run(const struct correlation *correlation);

size_t band_count(const struct correlation *correlation);
struct band band_at(const struct correlation *correlation, size_t index);

/* Of the copy, with a vector to spare. */
size_t band_floats(const struct correlation *correlation);
void band_copy(const struct correlation *correlation, const struct band *band, const float *source,
               float *copy);

/* In floats, for each pixel: where its window begins in the copy, and where its result lies. */
void band_windows(const struct correlation *correlation, const struct band *band,
                  ptrdiff_t *windows);
void band_results(const struct correlation *correlation, const struct band *band,
                  ptrdiff_t *results);

#endif
