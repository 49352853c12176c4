/* Resampling a picture through a filter for each axis. */
#ifndef STINT_DATA_IMAGE_RESAMPLE_H
#define STINT_DATA_IMAGE_RESAMPLE_H

#include "data/image/codec.h"
#include "data/image/passes.h"

struct resampling {
    const struct passes *passes;
    const struct filter *rows;
    const struct filter *columns;
    int channels;
    size_t pixel_bytes;

    const uint8_t *source; /* the pixel that is both filters' `first` */
    size_t source_stride;

    uint8_t *result;
    size_t row_step; /* in bytes; with the two exchanged, the result is transposed */
    size_t column_step;
};

int resample(const struct resampling *job, struct byte_buffer *scratch, struct error *error);

#endif
