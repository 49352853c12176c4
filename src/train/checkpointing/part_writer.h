/* The part writer: each rank's thread that checks, hashes and writes its parts of a checkpoint. */
#ifndef STINT_TRAIN_CHECKPOINTING_PART_WRITER_H
#define STINT_TRAIN_CHECKPOINTING_PART_WRITER_H

#include "store/checkpoint/parts.h"

struct part_writer;

/* It notes the checksums of each part that it has written at that part's index in `checksums`. Its
 * arguments outlive it. */
struct part_writer *part_writer_create(const struct parts *parts, struct checksums *checksums,
                                       const struct model *model, const char *folder,
                                       double retry_seconds, struct error *error);

/* Waits for what it has been given. */
void part_writer_destroy(struct part_writer *writer);

/* Takes over the values, in the state's order, and frees them once they are written. Each part
 * comes at most once until the writer is idle. */
void part_writer_submit(struct part_writer *writer, int64_t step, size_t part, float *values);

/* Returns 1 if all that it was given is durable, 0 if it is still at work, and -1 from its first
 * failure on, after which it writes nothing. */
int part_writer_poll(struct part_writer *writer, bool wait, struct error *error);

#endif
