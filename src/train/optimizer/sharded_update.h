/* The update of a rank that holds only some ranges of each vector.
 *
 * It keeps every table of pieces whole, and a piece that another rank holds has no lines. So where
 * a norm is needed, each rank measures its own pieces and has zeros for the others. An all-reduce
 * of those is exact in any order, and all ranks then add up the pieces as one rank alone would. */
#ifndef STINT_TRAIN_OPTIMIZER_SHARDED_UPDATE_H
#define STINT_TRAIN_OPTIMIZER_SHARDED_UPDATE_H

#include "train/optimizer/update.h"
#include "train/sharding.h"

/* Its sizes and offsets alone. There is nothing to release. */
struct update sharded_update_outline(const struct update *whole, const struct model *model,
                                     const struct sharding *sharding);

/* Release `own` even if this fails. */
int sharded_update_plan(struct update *own, const struct update *whole, const struct model *model,
                        const struct sharding *sharding, struct error *error);

/* What the ranks must add up after that operation, in optimizer space: so many floats of `*where`.
 */
size_t sharded_update_shared(const struct op *op, struct operand *where);

#endif
