/* Saving in parts, as all ranks do it together. The parts are assigned to the ranks, each gathers a
 * copy of its own, and its part writer writes them while training goes on. Once the ranks have
 * agreed that all parts are durable, rank 0 may write an index. */
#ifndef STINT_TRAIN_CHECKPOINTING_IN_PARTS_H
#define STINT_TRAIN_CHECKPOINTING_IN_PARTS_H

#include "store/checkpoint/parts.h"
#include "store/run/folder.h"
#include "train/engine.h"

struct in_parts {
    const struct engine *engine;
    struct parts parts;
    int *writers;                /* the rank of each part */
    struct checksums *checksums; /* of each part; all of them once they have been collected */
    struct path folder;
    struct part_writer *writer;
    bool is_pending; /* from in_parts_write() until in_parts_collect(); the same on all ranks */
};

/* What a checkpoint of the run comes to on that many ranks. */
struct checkpoint_cost {
    size_t bytes;
    size_t parts;      /* 0 if it is one file, which rank 0 writes */
    size_t rank_bytes; /* the most that one rank copies into host memory in the pause, and writes */
};

int in_parts_cost(struct checkpoint_cost *cost, const struct resolved_run *resolved,
                  enum shard_mode mode, int ranks, struct error *error);

/* Collective, with one outcome. Leaves NULL if the run's checkpoints are single files. `folder` is
 * rank 0's, whose claim then fences the other ranks' writes too. */
int in_parts_create(struct in_parts **saving, const struct engine *engine,
                    const struct folder *folder, struct error *error);

/* Waits for this rank's writes. Accepts NULL. */
void in_parts_destroy(struct in_parts *saving);

/* Collective, with one outcome, while no step is pending and nothing is being written. If it is
 * `awaited` anyway, each rank has only one part in memory at a time. */
int in_parts_write(struct in_parts *saving, int64_t step, bool awaited, struct error *error);

/* As part_writer_poll(), for this rank's parts. */
int in_parts_poll(struct in_parts *saving, bool wait, struct error *error);

/* Collective, once every rank's parts are durable. */
void in_parts_collect(struct in_parts *saving);

#endif
