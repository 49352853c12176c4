/* A volume: one whole sample with axes, in memory, for a sliding window to go over. It may have one
 * or two dimensions too. */
#ifndef STINT_DATA_DENSE_VOLUME_H
#define STINT_DATA_DENSE_VOLUME_H

#include "data/data.h"
#include "data/dense/axes.h"
#include "data/dense/region.h"
#include "data/raster/raster.h"

/* Both sides are as a loader delivers them, with channels last. It owns them. */
struct volume {
    int64_t sides[SPATIAL_AXES];
    float *input;
    void *target;                    /* or NULL */
    struct raster_geometry geometry; /* of the file that it came from, or empty */
};

/* Neighbouring samples of one of the data's sets. */
struct sample_range {
    const struct data *data;
    int set;
    int64_t first;
    int64_t count;
};

/* Around the reading of a set from 1 on, in its order, while it has no loader. */
int volume_begin_set(struct data *data, int set, struct error *error);
void volume_end_set(struct data *data, int set);

/* Of a sample of one of the data's sets. */
void volume_sides(const struct data *data, int set, int64_t sample, int64_t *sides);

/* Clear the volume even if these fail. */
int volume_read(struct volume *volume, const struct data *data, int set, int64_t sample,
                bool with_target, struct error *error);

/* Adds the geometry of a sample from 'stint pack --masks'. */
int volume_read_geometry(struct volume *volume, const struct data *data, int set, int64_t sample,
                         struct error *error);

/* It takes the raster's geometry over. `name` is for messages. */
int volume_from_raster(struct volume *volume, const struct data *data, struct raster *raster,
                       const char *name, struct error *error);

/* How a set stores its samples, so that predictions can be stored alike. */
struct volume_storage {
    struct axes axes;
    bool of_targets; /* else those are the inputs' */
    int steps;       /* in a target */
    bool is_packed;
    bool has_groups;
    bool has_rows; /* the samples lie along N, or are windows */
};

struct volume_storage volume_storage(const struct data *data, int set);

/* Where a sample's first input lies. Samples from one file, or one dataset, get the same pointer.
 */
struct volume_origin {
    const char *path;
    const char *name; /* the path from the folder that all of the set's files are in */
    const char *dataset;
    struct axes axes;
};

struct volume_origin volume_origin(const struct data *data, int set, int64_t sample);

/* What the largest sample of any set from 1 on takes, with a model's outputs for it, and with the
 * next sample's input and target. 0 unless the targets are masks or fields. */
size_t volume_most_bytes(const struct data *data);

void volume_clear(struct volume *volume);

/* Copies the window of the model's size that begins at `start`, and may reach past the volume. A
 * volume without a target gives one in which nothing counts. */
void volume_cut(const struct volume *volume, const struct data *data, const int64_t *start,
                float *input, void *target);

#endif
