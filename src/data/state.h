/* What a run's data consists of, for the files of this module alone. */
#ifndef STINT_DATA_STATE_H
#define STINT_DATA_STATE_H

#include "data/augment/augment.h"
#include "data/fingerprint.h"
#include "data/load/sampler.h"
#include "data/moments.h"
#include "data/role.h"
#include "data/schema.h"
#include "data/split.h"
#include "data/standardization.h"

#include <math.h>

/* Which samples of its files a set has. */
enum portion {
    PORTION_OWN,     /* all, of files of its own */
    PORTION_KEPT,    /* those of the training files that are trained on */
    PORTION_HELD,    /* those that are held out */
    PORTION_INNER,   /* those of the rest that data.split.inner holds out */
    PORTION_SELECTED /* a fixed selection of those that are trained on */
};

struct data_set {
    char name[DATA_MAX_NAME];
    struct config_name section; /* of the config, for its files */
    enum data_role role;
    enum portion portion;
    int64_t samples;
    struct set *files; /* for a part of the training files, those themselves or a clone of them */
    size_t budget;     /* of their cache */
    bool staged;
};

struct data {
    const struct config *config;
    const struct cluster *cluster;
    struct data_set *sets;
    int set_count;
    struct split *split; /* NULL if nothing is held out */
    struct split *inner; /* of what that keeps, or NULL */
    struct set_schema schema;
    char *description;
    struct fingerprint fingerprints[DATA_PRINTS];
    uint64_t digests[DATA_PRINTS];
    size_t cache_bytes;      /* the most that the caches take at one time */
    struct augment *augment; /* NULL where the sets deliver */
    struct data_statistics statistics;
    double *balanced_weights; /* NULL unless loss.class_weights is "balanced" */
    bool given[DATA_SIDES];   /* whether those statistics are settled without measuring */
    bool *is_quantity;        /* NULL, or for each feature of a table: whether it is standardised */
};

/* NULL if they are not open. */
static inline struct set *training_files(const struct data *data)
{
    return data->sets[DATA_TRAIN].files;
}

/* How many samples of the training files are trained on. */
static inline int64_t kept_samples(const struct data *data)
{
    return set_facts(training_files(data))->samples - (data->split ? split_held(data->split) : 0) -
           (data->inner ? split_held(data->inner) : 0);
}

/* Whether a float of such a size has too few digits left for what varies. */
static inline bool needs_origin(double mean, double std)
{
    return fabs(mean) > 1024 * std;
}

/* Names the config's sets, without opening any. */
int data_list_sets(struct data *data, const struct data_choice *choice, struct error *error);

/* Collective, with one outcome. If the training set is a table, makes features of its columns. */
int data_learn_rules(struct data *data, struct error *error);

/* Takes data.mean and data.std, if the config has them. */
int data_take_given(struct data *data, struct error *error);

/* For a run that is to be trained, once its sets are open. */
int data_resolve_keys(struct config *config, struct data *data, struct error *error);

/* On rank 0. Finds the training set's scales and origins, if it has samples, and refuses other sets
 * that are on another scale. */
int data_preview(struct data *data, struct error *error);

/* Whether there is a scale to check by; and the check of samples from `origin`. */
bool data_checks_scale(const struct data *data, enum data_side side);
int data_check_scale(const struct data *data, enum data_side side, const struct scale *scale,
                     const char *origin, struct error *error);

/* Collective. Gives all ranks rank 0's. */
void data_share_statistics(struct data *data);

/* Whether the set counts for that fingerprint and digest. */
bool data_is_printed(const struct data *data, int set, enum data_print print);

/* Says which data has changed, and what to do, around a message that says how. Returns -1. */
int data_refuse_change(const struct data *data, enum data_print print, const char *task,
                       struct error *error);

bool data_verifies(const struct data *data);

/* Collective, with one outcome. `moments` is NULL, or as in a pass_request. The first time, sources
 * are read and other sets' pictures decoded too, so that no bad sample waits for the run's end. */
int data_take_digest(struct data *data, enum data_print print, struct moments *const *moments,
                     bool is_first, struct error *error);

/* What "auto" stands for in data.shuffle and data.block. */
bool data_prefers_blocks(const struct data *data);
int64_t data_usual_block(const struct data *data, int batch_size);

bool data_shuffles_blocks(const struct data *data);
struct sampler data_sampler(const struct data *data, int batch_size);

/* How many threads a loader may start, on a rank with `cpus`. */
int data_threads(const struct data *data, int cpus);

/* Gives each set its budget, and each part of the training files its means to read them. */
int data_share_cache(struct data *data, struct error *error);

/* Stages the set and sizes its cache, for a loader that fills `count` places of each batch. No
 * other loader of the set exists meanwhile. */
int data_prepare(struct data *data, int set, int batch_size, int count, struct error *error);

/* When a set has been gone through: lets go of its files, and of a cache that is not whole. */
void data_rest(struct data *data, int set);

/* Of real targets at so many places. */
void data_standardize_targets(const struct data *data, float *values, int64_t places);

/* Reads a sample as the model gets it, but for mixing. `epoch` is negative to leave out all that is
 * random; otherwise `sample` is below data_epoch_samples(). `target` may be NULL. */
int data_deliver(const struct data *data, int set, int64_t sample, int64_t epoch,
                 struct augment_workspace *workspace, void *input, void *target,
                 struct error *error);

#endif
