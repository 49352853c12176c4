/* The name, version and words of the format that src/data/pack/ writes and src/data/read/ reads. */
#ifndef STINT_DATA_SHARD_H
#define STINT_DATA_SHARD_H

#include "model/sample_shape.h"

#define SHARD_FORMAT "stint-shard"
#define SHARD_VERSION 4

#define SHARD_TABLE "table" /* a dataset: what a table's columns hold, as one text of JSON */
#define SHARD_TARGET_COLUMN                                                                        \
    "target_column" /* an attribute: the column that the classes came from */

/* The words for the kinds of target, which schemas and the command line use too. */
extern const char *const target_kind_names[TARGET_REAL + 1];
bool target_kind_from_name(const char *name, enum target_kind *kind);

#endif
