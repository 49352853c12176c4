/* Pictures, volumes and signals in users' files: PNG, JPEG, TIFF, NIfTI and NumPy's .npy. One file
 * is read whole, with the numbers that it stores, and a result is written in the same format, size
 * and geometry. Every message names its file. Threads may work on different files at once. */
#ifndef STINT_DATA_RASTER_RASTER_H
#define STINT_DATA_RASTER_RASTER_H

#include "base/file.h"
#include "data/read/number.h"

enum {
    RASTER_MAX_VALUES = 2000000000, /* in one sample, over all its channels */
    RASTER_MAX_CHANNELS = 4096
};

enum raster_channel_axis {
    RASTER_CHANNELS_OPEN,
    RASTER_CHANNELS_FIRST,
    RASTER_CHANNELS_LAST
};

/* What the caller expects, with 0 for what it does not know. It settles what a file leaves open:
 * which axis of a .npy file is the channels', whether a side of 1 is an axis, and grey against RGB.
 * A file that is plainly something else is read as it is, so the caller still checks the result. */
struct raster_hint {
    int rank;
    int channels;
    enum raster_channel_axis channel_axis; /* of a .npy file */
    int64_t sides[3];
    int orientation; /* EXIF's tag, for a file that has none */
};

/* Plain bytes, which may be stored: a file's format, size, order of axes and place in the world. */
struct raster_geometry {
    uint8_t *bytes;
    size_t size;
};

/* It owns its values and its geometry. Pictures are upright, as their orientation tag asks, and
 * have no alpha channel. */
struct raster {
    int rank;         /* how many spatial axes, from 1 to 3 */
    int64_t sides[3]; /* depth, height and width, or NIfTI's z, y and x; 1 where there is none */
    int channels;
    enum number_type type;
    void *values; /* D,H,W,C, in this machine's byte order */
    struct raster_geometry geometry;
};

/* These fill `raster`, which is all zeros after a failure. `hint` may be NULL. */
int raster_read(struct raster *raster, const char *path, const struct raster_hint *hint,
                struct error *error);

/* The same without the values, from the file's header. */
int raster_describe(struct raster *raster, const char *path, const struct raster_hint *hint,
                    struct error *error);

/* For a mask: a palette's indices in place of its colours, and one channel if all are equal. */
int raster_read_mask(struct raster *raster, const char *path, const struct raster_hint *hint,
                     struct error *error);

void raster_clear(struct raster *raster);

static inline int64_t raster_voxels(const struct raster *raster)
{
    return raster->sides[0] * raster->sides[1] * raster->sides[2];
}

/* These write a result for the input that `geometry` came from, durably, and make its folder.
 * `path` ends with the input's name, and `written`, which may be NULL, is that path with the ending
 * of the format: a JPEG's labels go into a PNG, and what a PNG cannot hold into a TIFF. The values
 * are in the order D,H,W,C. Labels get the smallest type that holds them. */
int raster_write_labels(struct raster_geometry geometry, const char *path, const int32_t *labels,
                        struct path *written, struct error *error);
int raster_write_floats(struct raster_geometry geometry, const char *path, const float *values,
                        int channels, struct path *written, struct error *error);

/* The ending that they would put in place of the path's, or NULL if they keep it. */
const char *raster_lacking_ending(struct raster_geometry geometry, const char *path,
                                  bool of_labels);

#endif
