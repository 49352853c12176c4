/* The scale of a training set's values, by which another set is told to be in other units: 0 to 255
 * for 0 to 1, say, or kelvins for degrees Celsius. Values that have merely drifted, or a few
 * outliers, pass. */
#ifndef STINT_DATA_SCALE_H
#define STINT_DATA_SCALE_H

#include "base/error.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* A sample's peak is the size of its largest value in the channel. */
struct scale_channel {
    double least;
    double most;
    double usual;    /* of the peaks that are not 0; itself 0 if too little is known */
    double faintest; /* of those peaks */

    /* While samples are added. */
    int64_t values;
    int64_t nonzero;
    int64_t negative;
    int64_t large; /* far beyond any of the training set's */
    double squares;
    int64_t peaks;     /* that are not 0 */
    int64_t exponents; /* theirs, added up */
    int64_t faint;     /* far below any of the training set's */
};

/* All zeros is an unknown scale, which any set fits. */
struct scale {
    int channels; /* of a sample */
    int count;    /* of those that are followed: all, or of very many an even selection */
    struct scale_channel *followed;
};

int scale_begin(struct scale *scale, int channels, struct error *error);
void scale_release(struct scale *scale);

/* Adds a sample of `places` times `channels` values. `training` is NULL for the training set. */
void scale_add(struct scale *scale, const struct scale *training, const double *values,
               size_t places);

/* After the training set's last sample. */
void scale_finish(struct scale *scale);

/* The message goes on from the set's name. `names` is a JSON array for the channels, or NULL.
 * Bytes may be dark, but have no smaller units. */
int scale_check(const struct scale *scale, const struct scale *training, bool of_bytes,
                const char *what, const char *names, struct error *error);

/* NULL for an unknown scale, either way. */
json_t *scale_write(const struct scale *scale);
int scale_read(struct scale *scale, int channels, const json_t *list, struct error *error);

#endif
