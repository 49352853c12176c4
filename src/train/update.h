/* The update: the operations that turn a step's summed result into the next state. Every rank runs
 * them on the whole vector. */
#ifndef STINT_TRAIN_UPDATE_H
#define STINT_TRAIN_UPDATE_H

#include "model/plan.h"
#include "train/optimizer.h"

struct update {
    struct op ops[6];
    size_t op_count;
    struct op_piece *pieces;
    size_t piece_count;

    /* Optimizer space begins with what checkpoints keep: a vector like the trained part of the
     * state for each of these names, up to a NULL, and then any moving average, a whole state. */
    const char *moment_names[3];
    bool has_average;
    size_t moment_floats;
    size_t kept_floats;

    /* Where the rest is, and its end, in bytes. */
    size_t progress_offset;
    size_t pieces_offset;
    size_t work_offset;
    size_t bytes;
};

/* Release the update even if this fails. */
int update_plan(struct update *update, const struct optimizer *optimizer, const struct model *model,
                const struct plan *plan, int slots, struct error *error);
void update_release(struct update *update);

#endif
