/* What stands behind a set: a table of functions for each way of storing samples. Each function is
 * described at its namesake in set.h. */
#ifndef STINT_DATA_SET_TYPE_H
#define STINT_DATA_SET_TYPE_H

#include "data/moments.h"
#include "data/read/catalog.h"
#include "data/set_access.h"

/* The first member of each type's own struct. */
struct set {
    const struct set_type *type;
    const struct set_options *options;
    const struct set_facts *facts;
    const char *origin;
    const char *class_names;
    uint64_t target_hash;
    struct catalog *catalog; /* of its files; NULL for a source */
};

struct set_type {
    void (*close)(struct set *set);

    /* `visit` is NULL where only the target is wanted. */
    int (*read_sample)(struct set *set, int64_t sample, set_visitor *visit, void *context,
                       void *target, struct error *error);
    void (*blame)(struct set *set, int64_t sample, struct error *error);
    size_t (*reading_bytes)(const struct set *set);

    /* A type has either the first of these, or the other two. */
    int (*read_run)(struct set *set, int64_t first, int64_t count, set_visitor *visit, void *inputs,
                    void *targets, struct error *error);
    int (*deliver)(struct set *set, const struct set_request *request, void *input, void *target,
                   struct error *error);
    int (*measure)(struct set *set, int64_t sample, uint64_t *digest,
                   struct moments *const *moments, struct error *error);

    /* These may be NULL. */
    int (*describe)(const struct set *set, struct set_schema *schema, struct error *error);
    int (*read_classes)(struct set *set, int32_t *classes, struct error *error);
    int (*count_classes)(struct set *set, int64_t *counts, struct error *error);
    int (*read_groups)(const struct set *set, const char *dataset, uint64_t *groups,
                       struct error *error);
    int (*read_exact)(struct set *set, enum data_side side, const int64_t *samples, int64_t count,
                      set_visitor *visit, void *context, struct error *error);
    void (*centre)(struct set *set, enum data_side side, const double *origins);
    char *(*sample_name)(struct set *set, int64_t sample, struct error *error);

    /* And these, all together, if it has no cache. */
    struct set *(*clone)(const struct set *original, struct error *error);
    int (*plan)(struct set *set, size_t cache_bytes, struct set_access access, enum set_pace *pace,
                struct error *error);
    void (*rest)(struct set *set);
    size_t (*whole_bytes)(const struct set *set);
};

/* Once the catalog is complete. */
static inline struct set set_of_catalog(const struct set_type *type, struct catalog *catalog)
{
    return (struct set){type,
                        &catalog->options,
                        &catalog->summary.facts,
                        catalog->options.path,
                        catalog->class_names,
                        catalog->summary.target_hash,
                        catalog};
}

/* A visitor whose context is where the values go. */
static inline int set_copy_values(void *to, const void *values, size_t bytes, struct error *error)
{
    (void)error;
    memcpy(to, values, bytes);
    return 0;
}

#endif
