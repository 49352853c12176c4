/* What a set's files say of each sample beside its input and target: its name and its group. */
#ifndef STINT_DATA_READ_LABELS_H
#define STINT_DATA_READ_LABELS_H

#include "data/read/catalog.h"

/* The names of neighbouring samples. Begin with zeros, and release `names` with json_decref(). */
struct name_run {
    int64_t first;
    int64_t count;
    json_t *names; /* NULL if their shard has none */
};

/* Gives the sample's entry in /names, which the run keeps, or NULL. */
int labels_find_name(const struct catalog *catalog, struct name_run *run, int64_t sample,
                     const char **name, struct error *error);

/* As set_read_groups(). */
int labels_read_groups(const struct catalog *catalog, const char *dataset, uint64_t *groups,
                       struct error *error);

/* The same for one shard's samples. */
int labels_hash_groups(const struct catalog *catalog, const struct shard *shard,
                       const char *dataset, uint64_t *groups, struct error *error);

#endif
