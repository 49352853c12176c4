/* Runs batches forward through the weights that validation uses, while no step is pending.
 *
 * Sharded ranks need each other's weights. So every rank calls forward_serve() between its own
 * runs, however many those were, and the next thing that the ranks do together. */
#ifndef STINT_TRAIN_EVALUATION_FORWARD_H
#define STINT_TRAIN_EVALUATION_FORWARD_H

#include "train/feed.h"

struct forward {
    struct engine *engine;
    int samples; /* that are real, in this rank's part of the batch */

    /* On the host: of the whole batch on rank 0, and of its own part elsewhere. */
    float *outputs;      /* slot after slot */
    size_t slot_outputs; /* floats */
    float *notes;        /* the caller's, which travel with the outputs, sample after sample */
    size_t note_floats;

    struct transfer *transfers;
};

/* Close it even if this fails. */
int forward_open(struct forward *forward, struct engine *engine, size_t note_floats,
                 struct error *error);

/* The same without notes, and with room for this rank's part alone. */
int forward_open_own(struct forward *forward, struct engine *engine, struct error *error);
void forward_close(struct forward *forward);

/* How many places of a batch are this rank's. */
int forward_places(const struct forward *forward);

/* A zeroed buffer for this rank's part of a batch, laid out as the loader's are. The caller passes
 * it to the back end's release_host(). */
char *forward_allocate_batch(const struct engine *engine, struct error *error);

/* Computes this rank's part, of which the first `samples` are real. */
int forward_run(struct forward *forward, const char *buffer, int samples, struct error *error);

/* The same. If it `is_scored`, the losses of its real samples add up to their true sum. */
int forward_batch(struct forward *forward, const struct batch *batch, bool is_scored,
                  struct error *error);

/* The same for the feed's next batch. Unless `targets` is NULL, it is scored, and its targets are
 * copied there. */
int forward_feed(struct forward *forward, struct feed *feed, void *targets, struct error *error);

/* Collective. Takes part in the other ranks' runs, until all have come here. */
void forward_serve(const struct engine *engine);

/* Collective. Brings all ranks' outputs and notes to rank 0. */
void forward_gather(struct forward *forward);

const float *forward_outputs(const struct forward *forward, int place);
const float *forward_features(const struct forward *forward, int place); /* or NULL */
float forward_loss(const struct forward *forward, int place);

/* What that loss weighs in a mean over samples: 1, unless the plan `weighs_samples`. */
float forward_weight(const struct forward *forward, int place);

/* For a command that keeps no checkpoint, and that these signals have cut short. Returns -1. */
int forward_interrupted(unsigned signals, struct error *error);

#endif
