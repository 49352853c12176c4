/* Reads all of a sample with axes, piece by piece, to check it and to sum it up. */
#ifndef STINT_DATA_DENSE_MEASURE_H
#define STINT_DATA_DENSE_MEASURE_H

#include "data/dense/state.h"

/* As set_measure(). */
int dense_measure(struct set *set, int64_t sample, uint64_t *digest, struct moments *const *moments,
                  struct error *error);

/* The scales by which a sample is standardised by itself. */
int dense_measure_scales(const struct dense_set *set, int64_t sample, struct channel_scale *scales,
                         struct error *error);

/* Collective, with one outcome. Gives the set a table of those, so that a patch needs no more. */
int dense_survey_scales(const struct dense_set *set, const struct cluster *cluster,
                        struct error *error);

/* Checks values that were read from that side of a sample. Targets are no classes. */
int dense_check(const struct dense_set *set, int64_t sample, enum data_side side,
                const float *values, int64_t places, struct error *error);

/* As set_count_classes(), but a mask counts each of its places. */
int dense_count_classes(struct set *set, int64_t *counts, struct error *error);

#endif
