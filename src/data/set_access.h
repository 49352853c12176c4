/* How a set's samples are asked for, and how they are handed over. */
#ifndef STINT_DATA_SET_ACCESS_H
#define STINT_DATA_SET_ACCESS_H

#include "base/error.h"
#include "data/standardization.h"

#include <stddef.h>
#include <stdint.h>

/* Receives an input, in the set's shape or encoded, which is valid only during the call. */
typedef int set_visitor(void *context, const void *input, size_t bytes, struct error *error);

/* One sample for the model. */
struct set_request {
    int64_t sample;
    int64_t epoch; /* negative to leave out all that is random */
    int64_t draw;  /* with the epoch, it keys what is random */
    const struct data_statistics *statistics;
};

/* How samples will be asked for. */
struct set_access {
    int64_t run_samples; /* neighbours that are read at about one time; 0 for all, in order */
    int64_t live_runs;   /* how many runs are under way at once */
};

enum set_pace {
    SET_KEEPS_PACE,
    SET_READS_SINGLY, /* the runs do not fit the cache, so each sample is a read of its own */
    SET_REPEATS_WORK  /* chunks are unpacked many times over */
};

#endif
