/* Puts one rank's part of a batch together. Its items can be done in any order, by any threads. */
#ifndef STINT_DATA_LOAD_ASSEMBLY_H
#define STINT_DATA_LOAD_ASSEMBLY_H

#include "data/data.h"
#include "data/load/batch.h"
#include "data/load/options.h"
#include "data/state.h"

struct assembly {
    const struct data *data;
    const struct loader_options *options;
    char *buffer;
    char *partner; /* laid out as a buffer is: the sample that the first of each run mixes with */

    /* Set by assembly_begin(). */
    struct batch_layout layout;
    struct batch_layout partner_layout;
    size_t field_bytes[FIELD_COUNT];
    int64_t batch;
    struct draw draw;
    struct augment_mix mix;
    int samples; /* that are real */
    int items;
};

void assembly_begin(struct assembly *assembly, const struct sampler *sampler, int64_t batch);

int assembly_do_item(const struct assembly *assembly, int item, struct augment_workspace *workspace,
                     struct error *error);

/* Once all items are done. */
void assembly_finish(const struct assembly *assembly);

#endif
