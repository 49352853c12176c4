/* What the parts of the training loop share. Every decision in it is the same on all ranks. */
#ifndef STINT_TRAIN_LOOP_STATE_H
#define STINT_TRAIN_LOOP_STATE_H

#include "cluster/consensus.h"
#include "cluster/straggler.h"
#include "train/evaluation/sample_predictions.h"
#include "train/feed.h"
#include "train/training.h"

struct loop {
    struct training *training;
    struct engine *engine;
    const struct resolved_run *resolved;
    const struct cluster *cluster;
    struct checkpoint_header *header; /* its step counts the steps submitted */
    struct supply supply;
    struct sample_predictions sample_predictions;
    int64_t last_step; /* of this stint */
    int64_t every_steps;
    double every_seconds;
    double pause; /* for the newest checkpoint, until it is recorded; else 0 */
    double saved_at;
    struct straggler straggler;
    int64_t checkpoint_step; /* of the checkpoint that is being written, or -1 */
    bool evaluated_since_checkpoint;
    bool state_is_final; /* the last step is done and sound, whatever its evaluation comes to */
    double step_waits[SIDES];
    double step_starts[SIDES];
    double collected_at;

    /* What this rank's listeners have asked for, and its own first failure. The next consensus
     * makes them everyone's. */
    bool stop;
    bool finish;
    int result;
    struct error *error;
};

void loop_announce(struct loop *loop, struct event event);

/* Adds a row to the run's metrics. */
void loop_record(struct loop *loop, const char *stream, int64_t step, const struct metric *row,
                 size_t count);

/* Takes in the outcome of steps until at most `left` are pending. */
void loop_collect(struct loop *loop, int left);

/* Collective, with one outcome. Waits until no step is pending. */
int loop_drain(struct loop *loop);

#endif
