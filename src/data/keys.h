/* The config keys under data, and what they say. */
#ifndef STINT_DATA_KEYS_H
#define STINT_DATA_KEYS_H

#include "base/file.h"
#include "data/data.h"
#include "data/set.h"

/* The choices of data.shuffle. */
enum shuffle {
    SHUFFLE_FULL,
    SHUFFLE_BLOCKS
};

/* The path is NULL for a split that the config does not have. */
int keys_read_split(struct set_options *options, const struct config *config, enum split split,
                    struct error *error);

/* data.stage, which must be set. A variable at its start has this node's value, in this stint. */
int keys_read_stage(struct path *folder, const struct config *config, struct error *error);

#endif
