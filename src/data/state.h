/* What a run's data consists of, for the files of this module alone. */
#ifndef STINT_DATA_STATE_H
#define STINT_DATA_STATE_H

#include "data/data.h"
#include "data/fingerprint.h"
#include "data/image/augment.h"
#include "data/sampler.h"

struct data {
    const struct config *config;
    const struct cluster *cluster;
    struct set *sets[SPLIT_COUNT]; /* NULL for a split that the config does not have */
    size_t budgets[SPLIT_COUNT];   /* of their caches */
    bool staged[SPLIT_COUNT];
    struct fingerprint fingerprints[SPLIT_COUNT];
    struct augment *augment;
    struct data_statistics statistics;
    bool given[DATA_SIDES]; /* whether those statistics are settled without measuring */
};

/* Takes data.mean and data.std, if the config has them. */
int data_take_given(struct data *data, struct error *error);

struct sampler data_sampler(const struct data *data, int batch_size);

/* How many threads a loader may start, on a rank with `cpus`. */
int data_threads(const struct data *data, int cpus);

/* Stages the split and sizes its cache, for a loader that fills `count` places of each batch. No
 * other loader of the split exists meanwhile. */
int data_prepare(struct data *data, enum split split, int batch_size, int count,
                 struct error *error);

/* Reads a sample's input as the model gets it, but for mixing. `epoch` is negative to leave out all
 * that is random. */
int data_read_input(const struct data *data, enum split split, int64_t sample, int64_t epoch,
                    struct augment_workspace *workspace, void *input, struct error *error);

#endif
