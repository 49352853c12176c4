/* A folder of images and a folder of masks, as pairs that agree with each other and with the rest
 * of the set. */
#ifndef STINT_DATA_PACK_PAIRS_H
#define STINT_DATA_PACK_PAIRS_H

#include "data/raster/folder.h"

struct pairs {
    struct raster_folder images;
    struct raster_folder masks;
    size_t count;
    int64_t *places;           /* of each image's mask */
    struct raster_hint *hints; /* for each image */
    int rank;
    int channels;
};

/* Matches the names, and reads the images' headers. Clear `pairs` also after a failure. */
int pairs_open(struct pairs *pairs, const char *images, const char *masks,
               enum raster_channel_axis channel_axis, struct error *error);
void pairs_clear(struct pairs *pairs);

struct pair {
    struct raster image;
    struct raster mask;
    struct path image_path;
    struct path mask_path;
};

enum pair_parts {
    PAIR_IMAGE = 1, /* without it, the image is only described */
    PAIR_LABELS = 2 /* without it, the mask is read as an image is */
};

/* Fails if the two differ in size or place. Clear `pair` also after a failure. */
int pairs_read(const struct pairs *pairs, size_t index, enum pair_parts parts, struct pair *pair,
               struct error *error);
void pair_clear(struct pair *pair);

#endif
