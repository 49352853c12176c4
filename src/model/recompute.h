/* Trades a little time for memory: the backward pass makes the batch norms' outputs again from
 * their inputs, which it keeps anyway. The bits stay the same. Private to src/model/. */
#ifndef STINT_MODEL_RECOMPUTE_H
#define STINT_MODEL_RECOMPUTE_H

#include "model/lower.h"

/* Rewrites a plan that is lowered, and whose arena is not yet laid out. */
void recompute_norms(struct lowering *lowering);

#endif
