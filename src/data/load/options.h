/* What a loader is to read, and where it puts it. */
#ifndef STINT_DATA_LOAD_OPTIONS_H
#define STINT_DATA_LOAD_OPTIONS_H

#include <stdint.h>

enum {
    LOADER_BUFFERS = 4
};

struct loader_options {
    int set;
    int batch_size; /* over all ranks */
    int first;      /* this rank's part is `count` samples from this place in the batch */
    int count;      /* may be 0 */

    /* NULL, unless those samples are runs of `run` places, of which the last may be shorter: the
     * first place of each run. For the training set only. They outlive the loader. */
    const int *run_starts;
    int run;

    int64_t first_batch;
    int64_t end_batch; /* nothing from here on is read */
    int threads;       /* the rank's CPUs, of which the loader takes what it needs */
    void *buffers;     /* LOADER_BUFFERS times batch_layout().bytes, which the caller owns */
};

static inline int loader_run_size(const struct loader_options *options)
{
    return options->run_starts ? options->run : options->count;
}

static inline int loader_runs(const struct loader_options *options)
{
    return options->run_starts ? (options->count + options->run - 1) / options->run : 1;
}

#endif
