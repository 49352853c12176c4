/* Shares one operation among the threads of a team, with the bits that one thread would give.
 * Private to src/backend/cpu/.
 *
 * Results that are independent of each other may be dealt out in any way. A long sum is cut into
 * *parts* whose number follows from the shapes alone, and those are joined in order. */
#ifndef STINT_BACKEND_CPU_PIECES_H
#define STINT_BACKEND_CPU_PIECES_H

#include "backend/cpu/kernel.h"

enum {
    MAX_PARTS = 64,
    PIECE_SIZE = 8192 /* elements of a pass over memory; fewer are not worth handing out */
};

/* `call` has the running thread's own work space, and a team of that thread alone. */
typedef void cpu_piece(const struct cpu_call *call, const void *context, size_t piece);

void cpu_each_piece(const struct cpu_call *call, size_t pieces, cpu_piece *run,
                    const void *context);

/* How many pieces suit the team, for independent units. */
size_t cpu_piece_count(const struct cpu_call *call, struct cut cut);

/* Runs a kernel on each piece of its cut, and joins the parts of DWEIGHT and DBIAS. */
void cpu_run_cut(const struct cpu_call *call, cpu_kernel *kernel, struct cut cut);
size_t cpu_cut_shared_bytes(const struct op *op, struct cut cut);

void cpu_clear(const struct cpu_call *call, float *values, size_t count);

/* The first part of a sum lies in its result, and the others in shared work space. */
struct parts {
    size_t count;
    size_t floats;
    float *result;
    float *others;
};

static inline size_t parts_bytes(size_t count, size_t floats)
{
    return (count - 1) * ROUND_UP(floats * sizeof(float), OP_ALIGNMENT);
}

static inline float *part_at(struct parts parts, size_t part)
{
    return part == 0 ? parts.result
                     : parts.others + parts_bytes(part, parts.floats) / sizeof(float);
}

/* Adds the others to the first. */
void cpu_join(const struct cpu_call *call, struct parts parts);

/* A power of two, so that the usual teams have equal shares; at least 1. */
size_t parts_up_to(size_t most);

/* How many parts a product's sum should have, if each is to have `least` of its terms. A large
 * result keeps many threads busy by itself. */
size_t parts_of_product(size_t result_floats, size_t terms, size_t least);

/* Each part of a product is dealt out in cells, so many down its result and so many across. */
struct grid {
    size_t down;
    size_t across;
};

/* With at most so many of each, such that all the team's threads get the same number of cells, and
 * each reads little. `rows` and `columns` are what the whole costs to read, in any one unit. */
struct grid cpu_grid(const struct cpu_call *call, size_t parts, struct grid most, size_t rows,
                     size_t columns);

/* One of so many nearly equal ranges, whose ends are multiples of `unit`. It may be empty. */
static inline struct range range_share(size_t count, size_t unit, size_t shares, size_t share)
{
    const size_t units = DIVIDE_UP(count, unit);
    const size_t first = MIN_OF(units * share / shares * unit, count);

    return (struct range){first, MIN_OF(units * (share + 1) / shares * unit, count) - first};
}

/* The size of as few and as even blocks as can be. */
static inline size_t block_size(size_t whole, size_t most, size_t unit)
{
    return ROUND_UP(DIVIDE_UP(whole, MAX_OF(DIVIDE_UP(whole, most), 1)), unit);
}

#endif
