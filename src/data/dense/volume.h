/* A volume: one whole sample with axes, in memory, for a sliding window to go over. It may have one
 * or two dimensions too. */
#ifndef STINT_DATA_DENSE_VOLUME_H
#define STINT_DATA_DENSE_VOLUME_H

#include "data/data.h"
#include "data/dense/region.h"
#include "data/raster/raster.h"

/* Both sides are as a loader delivers them, with channels last. It owns them. */
struct volume {
    int64_t sides[SPATIAL_AXES];
    float *input;
    void *target; /* or NULL */
};

/* Of a sample of one of the data's sets. */
void volume_sides(const struct data *data, int set, int64_t sample, int64_t *sides);

/* Clear the volume even if these fail. */
int volume_read(struct volume *volume, const struct data *data, int set, int64_t sample,
                bool with_target, struct error *error);

/* `name` is the raster's, for messages. */
int volume_from_raster(struct volume *volume, const struct data *data, const struct raster *raster,
                       const char *name, struct error *error);

void volume_clear(struct volume *volume);

/* Copies the window of the model's size that begins at `start`, and may reach past the volume. A
 * volume without a target gives one in which nothing counts. */
void volume_cut(const struct volume *volume, const struct data *data, const int64_t *start,
                float *input, void *target);

#endif
