/* The checkpoint writer: rank 0's thread that checks and writes checkpoints, or the indexes of
 * those in parts, in the order in which they come, and keeps metrics.h5 fresh in between. */
#ifndef STINT_TRAIN_CHECKPOINTING_WRITER_H
#define STINT_TRAIN_CHECKPOINTING_WRITER_H

#include "store/metrics/metrics.h"
#include "store/run/folder.h"
#include "train/replicas.h"

/* One state to be written. It owns all that it points to, except the arrays and the parts. */
struct save {
    struct checkpoint_contents contents;
    struct replica *replicas; /* NULL if they have been compared, or the state is sharded */
    int ranks;
    struct phrase names[1 + MAX_TASKS]; /* in the run's folder; none for a numbered checkpoint */
    size_t name_count;
    bool hurried;         /* leaves the removal of old checkpoints to the next stint */
    double spent_seconds; /* on the copy, and on any parts */
    double began;
    struct save *next;
};

void save_destroy(struct save *save);

/* replicas_compare(), for the checkpoint of that step. */
int save_compare_replicas(struct replica *replicas, int ranks, const struct model *model,
                          const float *state, int64_t step, struct error *error);

struct checkpoint_writer;

/* Its arguments outlive it. It begins by removing the checkpoints that are too many.
 * `rank_bytes` is the most that any rank writes of one. */
struct checkpoint_writer *checkpoint_writer_create(const struct resolved_run *resolved,
                                                   const struct checkpoint_arrays *snapshot,
                                                   size_t rank_bytes, const struct folder *folder,
                                                   struct metrics *metrics, struct error *error);

/* Waits for what it has been given. */
void checkpoint_writer_destroy(struct checkpoint_writer *writer);

/* Has it use idle time to get the snapshot's memory from the system, so that the first copy is as
 * fast as the others. */
void checkpoint_writer_provide_snapshot(struct checkpoint_writer *writer);

/* Takes the save over. Its arrays are in use until the writer is idle. */
void checkpoint_writer_submit(struct checkpoint_writer *writer, struct save *save);

/* Returns 1 if all that it was given is durable, 0 if it is still at work, and -1 from its first
 * failure on, after which it writes no checkpoint. */
int checkpoint_writer_poll(struct checkpoint_writer *writer, bool wait, struct error *error);

/* Waits for the removal that it begins with, which would take any new parts for orphans. */
void checkpoint_writer_await_pruning(struct checkpoint_writer *writer);

/* Of the newest checkpoint that it has written, or "". It must be idle. */
const char *checkpoint_writer_digest(const struct checkpoint_writer *writer);

#endif
