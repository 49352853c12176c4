/* Writes a set of shards into a folder, so that no kill leaves anything that passes for a data set.
 *
 * Shards get their names only when all are on disk, and the first gets its name last. While it has
 * not, the folder holds leftovers, which the next writer removes. Nothing else is ever removed: if
 * the folder holds a finished set, the new shards are only compared with it. */
#ifndef STINT_DATA_PACK_WRITER_H
#define STINT_DATA_PACK_WRITER_H

#include "base/h5.h"
#include "data/pack/shard_builder.h"

struct writer_summary {
    int64_t samples;
    int64_t bytes;
    struct shard_totals totals;
    bool existed; /* the folder held these very shards already */
    void *image;  /* without a folder: the one shard, of `bytes`, which the caller frees */
};

struct writer;

int writer_shard_path(struct path *path, const char *folder, int64_t index, struct error *error);

/* A shard holds at most `shard_bytes` of samples, or one sample. Without a folder, more are
 * refused. The other arguments outlive the
 * writer. */
struct writer *writer_create(const char *folder, size_t shard_bytes, const struct source *source,
                             const struct labelling *targets, struct error *error);

/* Unless the writer has finished, this removes what it wrote. */
void writer_destroy(struct writer *writer);

int writer_add(struct writer *writer, const struct source_sample *sample, const void *target,
               struct error *error);

/* For a writer without a source, whose caller makes each shard with h5_create(): the first gives
 * the next shard the attributes that say its place, and the second takes its h5_image(). */
int writer_number_shard(const struct writer *writer, hid_t file, struct error *error);
int writer_add_shard(struct writer *writer, const void *image, size_t size, struct error *error);

/* Needs at least one sample, or one shard. */
int writer_finish(struct writer *writer, struct writer_summary *summary, struct error *error);

#endif
