/* Checkpoints: the whole state of a run at one step, as one HDF5 file.
 *
 * A checkpoint holds nothing that depends on ranks, time or place, so two runs with the same bits
 * write the same file. One that cannot be read, or fails its checksum, is bad input. */
#ifndef STINT_STORE_CHECKPOINT_H
#define STINT_STORE_CHECKPOINT_H

#include "data/data.h"
#include "model/model.h"
#include "store/position.h"

/* Where a checkpoint's arrays are in host memory. */
struct checkpoint_arrays {
    const struct model *model;
    float *state;

    /* The optimizer's: a vector like the trained part of the state for each name, up to a NULL. */
    const char *const *moment_names;
    float *moments;
    float *average; /* like the state; NULL if the run has no moving average */
    struct data_statistics *statistics;
};

/* `config` is the YAML of the keys that touch the numbers. `class_names` may be NULL. */
int checkpoint_write(const char *path, struct checkpoint_header *header,
                     const struct checkpoint_arrays *arrays, const char *config,
                     const char *class_names, struct error *error);

/* Does not look at the arrays. */
int checkpoint_read_header(const char *path, struct checkpoint_header *header, struct error *error);

struct checkpoint_summary {
    struct checkpoint_header header;
    char *config; /* the caller frees it */
    int64_t model_tensors;
    int64_t model_values;
};

/* Reads the whole file, and verifies its checksum. */
int checkpoint_describe(const char *path, struct checkpoint_summary *summary, struct error *error);

int checkpoint_read_arrays(const char *path, const struct checkpoint_arrays *arrays,
                           struct error *error);

/* Whether the file says that it is a checkpoint, of whatever version, and perhaps of one that is
 * newer than this program's. */
bool checkpoint_is_one(const char *path, bool *newer);

#endif
