/* Lays a plan's buffers out in scratch space, sharing it among those that are never needed at the
 * same time. Private to src/model/. */
#ifndef STINT_MODEL_ARENA_H
#define STINT_MODEL_ARENA_H

#include "model/plan.h"

/* On entry, the offset of each operand in scratch space is a buffer's number, below
 * `buffer_count`. Turns those into real offsets, and sets the plan's scratch_bytes. */
int arena_place(struct plan *plan, size_t buffer_count, enum precision precision,
                struct error *error);

#endif
