/* A stint's training: the run's position and history, and the loop that carries them forward. */
#ifndef STINT_TRAIN_TRAINING_H
#define STINT_TRAIN_TRAINING_H

#include "store/folder.h"
#include "train/event.h"

struct training {
    struct engine *engine;
    struct checkpoint_header position; /* the same on all ranks */
    int64_t saved_step;                /* of the newest checkpoint, or -1 */
    int64_t stop_after;                /* steps; -1 for no such limit */
    bool lockstep;                     /* each step ends before the next starts, on a GPU too */
    struct timesheet times;
    const struct listener *listeners;
    size_t listener_count;

    /* On rank 0 only. */
    float *first_state; /* of a new run, or NULL for a random one; training_load() frees it */
    const struct folder *folder;
    struct metrics *metrics;
};

/* Collective, with one outcome. Puts the first state into the engine: that of the checkpoint at
 * `path`, whose header is the position, or if `path` is NULL on rank 0, a new one. */
int training_load(struct training *training, const char *path, struct error *error);

/* Whether the checkpoint has every array that the recipe needs. */
int training_try_checkpoint(const struct recipe *recipe, const char *path, struct error *error);

/* Collective, with one outcome, while no step is pending. Writes the metrics and a checkpoint, or
 * else best.h5. Weights that are not finite fail it as divergence. */
int training_save(struct training *training, bool as_best, struct error *error);

/* Collective, with one outcome. Trains until the run ends or the stint must, and returns the exit
 * status. The error is filled only for a failure or a divergence. */
enum stint_status training_run(struct training *training, struct error *error);

#endif
