/* A run's data: its training set and perhaps a validation set, opened and checked together. */
#ifndef STINT_DATA_DATA_H
#define STINT_DATA_DATA_H

#include "cluster/cluster.h"
#include "config/config.h"
#include "model/form.h"

enum split {
    SPLIT_TRAIN,
    SPLIT_VAL,
    SPLIT_COUNT
};

/* What standardises the samples. The back end applies the first two, and the loader the others. */
struct data_statistics {
    float *input_mean; /* for each channel */
    float *input_deviation;
    float *target_mean; /* for each output; 0 and 1 unless the targets are real values */
    float *target_deviation;
};

enum data_side {
    DATA_INPUTS,
    DATA_TARGETS,
    DATA_SIDES
};

/* One value for each channel or output, or one for all. */
struct data_numbers {
    const char *name; /* for messages */
    const double *values;
    size_t count;
};

struct data;

/* The keys under data, and those of augmentation. */
extern const struct config_key data_keys[];

/* Collective, and all ranks get the same outcome. Checks everything that can be checked before
 * training, each target included. The config and the cluster outlive the data. */
struct data *data_open(const struct config *config, const struct cluster *cluster,
                       struct error *error);
void data_close(struct data *data);

/* The same for both splits, and as the loader delivers it: after any augmentation. */
const struct sample_form *data_form(const struct data *data);

/* 0 for a split that the config does not have. */
int64_t data_samples(const struct data *data, enum split split);

/* Text that changes when a split's samples do, but not when they move or are cut into other
 * shards. NULL for a split that the config does not have. */
const char *data_fingerprint(const struct data *data, enum split split);

/* A JSON array of the names of the outputs, or NULL if the data names none. */
const char *data_class_names(const struct data *data);

/* The data owns the arrays. Before the first loader, either data_measure() fills them, or the
 * caller does from a checkpoint. */
struct data_statistics *data_statistics(struct data *data);

/* False if that side's statistics have been given, or it is not standardised. */
bool data_would_measure(const struct data *data, enum data_side side);

/* On rank 0, before data_measure(), which then passes them on in place of its own. Those of inputs
 * are in units of form_input_scale(). */
int data_give_statistics(struct data *data, enum data_side side, const struct data_numbers *means,
                         const struct data_numbers *deviations, struct error *error);

/* Collective, with one outcome. The bits do not depend on ranks, threads or shards. */
int data_measure(struct data *data, struct error *error);

/* At most how much host memory a rank's caches and loaders take, beside their batch buffers. */
size_t data_memory_bytes(const struct data *data);

#endif
