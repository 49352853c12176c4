/* A pass over every sample of a set's files, shared among all ranks and their threads. It refuses
 * bad values, and gives a digest and, for the training set, moments. The work is cut into blocks of
 * the samples that the set has, so no bit depends on ranks, threads or shards. */
#ifndef STINT_DATA_PASS_H
#define STINT_DATA_PASS_H

#include "data/moments.h"
#include "data/state.h"

struct pass_request {
    int set;
    bool decodes; /* pictures, to find those that are damaged */

    /* For each side NULL, or moments to which the samples that are trained on are added. */
    struct moments *moments[DATA_SIDES];
};

/* Collective, with one outcome. No loader of the set exists meanwhile. A signal cuts a long pass
 * short, with the status that it gives a stint. */
int pass_run(struct data *data, const struct pass_request *request, uint64_t *digest,
             struct error *error);

/* At most how much a rank takes for it, beside what a loader would. */
size_t pass_memory_bytes(const struct data *data);

#endif
