/* A stint's training: the run's checkpoint header and history, which the loop carries forward. */
#ifndef STINT_TRAIN_TRAINING_H
#define STINT_TRAIN_TRAINING_H

#include "store/run/folder.h"
#include "store/weights/matched.h"
#include "train/event.h"

struct training {
    struct engine *engine;
    struct checkpoint_header header; /* the same on all ranks */
    int64_t saved_step;              /* of its own newest durable checkpoint, or -1 */
    int64_t stop_after;              /* steps; -1 for no such limit */
    bool lockstep;                   /* each step ends before the next starts, on a GPU too */
    bool ending;                     /* the state is final, and its checkpoint will be awaited */
    bool preempted; /* it ends because a signal wants it gone, and another stint will follow */
    struct phase_timer times;
    const struct listener *listeners;
    size_t listener_count;
    struct extras extras; /* every rank has the checkpoint's; rank 0's are saved */

    struct in_parts *in_parts; /* NULL if a checkpoint is one file */
    int64_t copied_step;       /* whose state was last taken for a checkpoint, or -1 */

    /* On rank 0 only. */
    struct matched_weights *weights; /* of a new run, or NULL; training_load() frees them */
    const struct folder *folder;
    struct metrics *metrics;
    struct checkpoint_writer *writer;
    struct checkpoint_arrays snapshot;
    struct save *unindexed; /* those that wait for their parts, in order */
    double first_step_ended;
    double late_copy_seconds; /* that steps have spent on copies for it; the loop takes them off */
};

/* Collective, with one outcome. Puts the first state into the engine: that of a checkpoint, whose
 * contents it takes over, and for which rank 0 has set `header` and `saved_step`; or
 * if `loaded` is NULL on rank 0, a new one. A sharded engine's checkpoint has been loaded
 * `elsewhere`. */
int training_load(struct training *training, struct checkpoint_target *loaded, struct error *error);

/* Frees the metrics, the extras and all states in host memory. */
void training_release(struct training *training);

/* Collective, with one outcome, while no step is pending. Waits for what is being saved, and then
 * has evaluation use the weights of that file in the run's folder. Returns those that it had, which
 * restoring frees. A missing or damaged file is bad input, and changes nothing. */
float *training_borrow_weights(struct training *training, const char *name, struct error *error);
int training_restore_weights(struct training *training, float *own, struct error *error);

#endif
