/* A sliding window: the model goes over whole samples patch by patch, and its outputs are blended
 * where the windows overlap. A rank holds about one sample at a time.
 *
 * The samples are cut into parts by their number and the first one's size. One rank does a whole
 * part, and begins it in a new slot, so no bit depends on the ranks. */
#ifndef STINT_TRAIN_EVALUATION_SLIDING_H
#define STINT_TRAIN_EVALUATION_SLIDING_H

#include "data/dense/volume.h"
#include "train/engine.h"

enum {
    SLIDING_MAX_PARTS = 1024
};

/* Within a rank, the calls come in the order of the samples. Those after `load` may be NULL. */
struct sliding_job {
    int64_t samples;
    int64_t first_sides[SPATIAL_AXES];
    void *context;

    int (*load)(void *context, int64_t sample, struct volume *volume, struct error *error);
    void (*take_loss)(void *context, float loss, float weight); /* of each window */

    /* The outputs lie as the volume's places do, and may be overwritten. Its input is gone. */
    int (*take)(void *context, int64_t sample, struct volume *volume, float *outputs,
                struct error *error);
    void (*end_part)(void *context, int part);

    /* Collective, after each round of windows that has gone well on all ranks. */
    int (*end_round)(void *context, struct error *error);
};

/* Collective, with one outcome, while no step is pending. `result` is that of this rank's
 * preparations. Returns 1, or 0 with the `signals` that cut it short. */
int sliding_run(struct engine *engine, const struct sliding_job *job, int result, unsigned *signals,
                struct error *error);

#endif
