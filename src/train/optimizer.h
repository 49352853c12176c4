/* The update: the operations that turn a step's summed result into the next state. Every rank runs
 * them on the whole vector. */
#ifndef STINT_TRAIN_OPTIMIZER_H
#define STINT_TRAIN_OPTIMIZER_H

#include "model/model.h"

struct update {
    struct op ops[4];
    size_t op_count;

    /* The optimizer keeps a vector like the trained part of the state for each; then a NULL. */
    const char *moment_names[2];
    size_t moment_floats;
};

extern const struct config_key optimizer_keys[];

struct update update_plan(const struct config *config, const struct model *model, int slots,
                          enum precision precision);

#endif
