/* What a path holds: a checkpoint, packed shards, or a user's own HDF5 files. */
#ifndef STINT_JOBS_STATUS_INSPECT_H
#define STINT_JOBS_STATUS_INSPECT_H

#include "data/names.h"
#include "data/set.h"
#include "store/checkpoint/checkpoint.h"

struct set_inspection {
    struct set_facts facts;
    struct name_list class_names; /* one for each output, or none */
    int64_t *counts;              /* of each class or label; NULL for real values */
    int64_t counted;              /* samples, or the places of masks */
    int64_t checksummed_files;    /* that were verified; the others' samples were only read */
};

struct inspection {
    bool is_checkpoint;
    struct checkpoint_summary checkpoint;
    struct set_inspection set;
};

/* A checkpoint is always verified. Damage is bad input. Release the inspection even then. */
int inspect(const struct set_options *options, bool verify, struct inspection *inspection,
            struct error *error);
void inspection_release(struct inspection *inspection);

#endif
