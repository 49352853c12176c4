/* Element-wise chains. A chain runs a step at a time over a tile that stays in the first cache.
 * Private to src/backend/cpu/. */
#ifndef STINT_BACKEND_CPU_MAP_H
#define STINT_BACKEND_CPU_MAP_H

#include "backend/cpu/tile.h"
#include "backend/loops.h"

enum {
    MAP_TILE = 512 /* elements */
};

struct chain {
    const struct cpu_call *call;
    const struct op_map *map;
    struct map_loops loops; /* at least two */
    int copied;             /* the register that the chain merely copies, or -1 */
    struct tile tiles[LOOPS_RESULT + 1];
    struct tile held[OP_MAX_ARGUMENTS]; /* what each ARGUMENT's buffer has a copy of */
    const float *registers[MAP_REGISTERS];
    _Alignas(64) float buffers[MAP_REGISTERS][MAP_TILE];
};

/* For an operation that uses its map's values at once, and never stores them. Those are counted as
 * if they lay densely. */
void chain_begin(struct chain *chain, const struct cpu_call *call);
void chain_compute(struct chain *chain, int64_t first, int64_t count, float *values);

#endif
