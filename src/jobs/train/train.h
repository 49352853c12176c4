/* Carries out one stint of a run: puts it together from its parts, and trains. */
#ifndef STINT_JOBS_TRAIN_TRAIN_H
#define STINT_JOBS_TRAIN_TRAIN_H

#include "cluster/cluster.h"
#include "jobs/request/request.h"
#include "jobs/train/hooks.h"
#include "store/checkpoint/checkpoint.h"

struct train_options {
    int64_t stop_after; /* steps, or -1 */
    const char *parent; /* the checkpoint or run that a new run branches off, or NULL */
    const struct hooks *hooks;
};

struct train_outcome {
    enum stint_status status;
    bool failed; /* the error says why */

    /* On rank 0, unless it failed. */
    struct path folder;
    struct checkpoint_header header;
};

/* Collective, with one outcome. */
struct train_outcome train_stint(const struct request *request, const struct train_options *options,
                                 const struct cluster *cluster, struct error *error);

#endif
