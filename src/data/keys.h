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

/* Whether any key of a section such as "data.val" is given. */
bool keys_have_set(const struct config *config, const char *section);

/* `section` outlives the options. */
int keys_read_set(struct set_options *options, const struct config *config, const char *section,
                  struct error *error);

/* Adds the keys that say how all sets' files are read. */
void keys_read_reading(struct set_options *options, const struct config *config);

/* For a flag whose "auto" is true. */
bool keys_allow(const struct config *config, const char *name);

/* data.stage, which must be set. A variable at its start has this node's value, in this stint. */
int keys_read_stage(struct path *folder, const struct config *config, struct error *error);

#endif
