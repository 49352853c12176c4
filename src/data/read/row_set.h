/* A set whose samples are the rows of two datasets, in any number of files. */
#ifndef STINT_DATA_READ_ROW_SET_H
#define STINT_DATA_READ_ROW_SET_H

#include "data/set_type.h"

/* As set_open(). */
struct set *row_set_open(const struct set_options *options, const struct set_schema *schema,
                         const struct cluster *cluster, struct error *error);

/* The same, on this rank alone, for one shard at `path` that stands for what the options name. On
 * success the set owns `memory`, which keeps that shard in being. */
struct set *row_set_open_memory(const struct set_options *options, const char *path, FILE *memory,
                                const struct set_schema *schema, struct error *error);

/* For a training set, before anything is cached: from now on its inputs are the rules' features. */
int row_set_follow(struct set *set, struct column_types *rules, struct error *error);

#endif
