/* One shard on its way to a file: the samples gathered for it, and the HDF5 that they become. */
#ifndef STINT_DATA_PACK_SHARD_BUILDER_H
#define STINT_DATA_PACK_SHARD_BUILDER_H

#include "data/pack/labelling.h"
#include "data/pack/source.h"
#include "data/shard.h"

/* What every shard says of the whole set, which only the last sample settles. */
struct shard_totals {
    int64_t shards;
    int64_t channels;         /* of encoded pictures: the most that any has */
    bool lacks_target_column; /* the set exists already, and does not name it */
};

struct shard_buffer {
    uint8_t *bytes;
    size_t size;
    size_t capacity;
};

/* Starts as zeros but for the first two fields, which outlive it. */
struct shard_builder {
    const struct source *source;
    const struct labelling *targets;
    int64_t samples;
    struct shard_buffer inputs;
    struct shard_buffer outputs;
    struct shard_buffer offsets;
    struct name_list tags[TAG_COUNT];
    int height; /* of every picture, or 0 */
    int width;
};

/* Frees what it holds, and leaves it ready for the next shard's samples. */
void shard_builder_clear(struct shard_builder *builder);

/* `target` is as labelling_encode() stores it. */
int shard_builder_add(struct shard_builder *builder, const struct source_sample *sample,
                      const void *target, struct error *error);

/* Returns the bytes of the file, which the caller frees, and clears the builder. */
void *shard_builder_finish(struct shard_builder *builder, int64_t index, struct shard_totals totals,
                           size_t *size, struct error *error);

/* Changes a file in place, durably, so it is only for one that is not yet part of a set. */
int shard_write_totals(const char *path, struct shard_totals totals, struct error *error);
int shard_read_totals(const char *path, struct shard_totals *totals, struct error *error);

struct shard_inputs {
    struct column_types types; /* none for images */
    bool has_doubles;
};

/* Decides all of `targets`, and fills `inputs`, which start as zeros. */
int shard_read_meaning(const char *path, struct labelling *targets, struct shard_inputs *inputs,
                       struct error *error);

#endif
