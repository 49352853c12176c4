/* Pictures for unit tests: noise, and JPEG files of any layout. The caller frees each result. */
#ifndef STINT_TESTS_PICTURES_H
#define STINT_TESTS_PICTURES_H

#include "base/random.h"
#include "data/image/image.h"

struct jpeg_layout {
    int across; /* how many pixels share one of colour */
    int down;
    bool progressive;
};

uint8_t *noise_bytes(struct random_stream *stream, size_t count);

struct image_file jpeg_of(const struct image *image, struct jpeg_layout layout);
struct image_file png_of(const struct image *image);

#endif
