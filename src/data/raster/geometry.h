/* What a raster's geometry holds: a layout, and then a header of its format's own. */
#ifndef STINT_DATA_RASTER_GEOMETRY_H
#define STINT_DATA_RASTER_GEOMETRY_H

#include "data/raster/raster.h"

/* Shards store these numbers. */
enum raster_format {
    RASTER_PNG = 1,
    RASTER_JPEG,
    RASTER_TIFF,
    RASTER_NIFTI,
    RASTER_NPY
};

/* Shards store these bytes, so it has no padding. */
struct raster_layout {
    uint8_t format;
    uint8_t rank;
    uint8_t orientation;  /* EXIF's tag; 0 and 1 are upright */
    uint8_t channel_axis; /* of a .npy file; RASTER_CHANNELS_OPEN if it has none */
    char order[4];        /* of a result's values: D, H, W and C, the slowest first */
    int64_t sides[3];     /* as stored, before the orientation is applied */
    double affine[3][4];  /* from indices along W, H and D to the world; zeros if there is none */
};

int geometry_make(struct raster_geometry *geometry, const struct raster_layout *layout,
                  const void *header, size_t header_size, struct error *error);

/* False if the bytes are no geometry. The header is what follows the layout. */
bool geometry_layout(struct raster_geometry geometry, struct raster_layout *layout);

void layout_upright_sides(const struct raster_layout *layout, int64_t sides[3]);

/* Fails if two rasters differ in size or lie in different places, and names both. */
int raster_check_aligned(const struct raster *first, const char *first_path,
                         const struct raster *second, const char *second_path, struct error *error);

/* The format that a file's name ends with, or 0. `stem` gets the length of the rest. */
enum raster_format raster_format_of_name(const char *name, size_t *stem);

#endif
