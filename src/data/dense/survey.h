/* A survey: some work for each sample of a set with axes, shared among all ranks and their threads.
 */
#ifndef STINT_DATA_DENSE_SURVEY_H
#define STINT_DATA_DENSE_SURVEY_H

#include "data/dense/state.h"

/* Returns 0, or 1 if this rank need not go on, or -1. */
typedef int survey_task(const struct dense_set *set, int64_t sample, void *context,
                        struct error *error);

/* Collective, with one outcome, which of several failures is the first sample's. A signal cuts a
 * long survey short, with the status that it gives a stint. */
int survey_run(const struct dense_set *set, survey_task *task, void *context,
               const struct cluster *cluster, struct error *error);

/* The first sample that falls to a rank. Each has those up to the next rank's. */
int64_t survey_share(const struct dense_set *set, int rank, const struct cluster *cluster);

#endif
