#include "data/pack/writer.h"

#include "base/mark.h"
#include "base/memory.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define FIRST_SHARD "shard-00000.h5"
#define FIRST_STAGED FIRST_SHARD FILE_PARTIAL_SUFFIX

enum {
    SUPERBLOCK_BYTES = 48 /* begin a file, and change when shard_write_totals() closes it */
};

struct writer {
    const char *folder;
    DIR *entries; /* holds the lock */
    bool made_folder;
    bool owns_shards; /* those in the folder are unfinished, and nobody else's */
    size_t shard_bytes;
    struct shard_builder builder;
    struct shard_totals existing; /* zeros unless the folder holds a set */
    struct writer_summary summary;
};

int writer_shard_path(struct path *path, const char *folder, int64_t index, struct error *error)
{
    return path_format(path, error, "%s/shard-%05" PRId64 ".h5", folder, index);
}

static int staged_path(struct path *path, const char *folder, int64_t index, struct error *error)
{
    struct path final;

    if (writer_shard_path(&final, folder, index, error) < 0)
        return -1;
    return path_format(path, error, "%s" FILE_PARTIAL_SUFFIX, final.text);
}

/* What follows "shard-00000.h5" in a name of that kind, else NULL. */
static const char *shard_suffix(const char *name)
{
    if (!text_starts_with(name, "shard-"))
        return NULL;

    const char *number = name + strlen("shard-");
    const char *rest = number + strspn(number, "0123456789");
    return rest > number && text_starts_with(rest, ".h5") ? rest + strlen(".h5") : NULL;
}

static bool is_staged(const char *name)
{
    const char *suffix = shard_suffix(name);

    return suffix && strcmp(suffix, FILE_PARTIAL_SUFFIX) == 0;
}

/* A shard on its way to being staged, which may be cut anywhere. */
static bool is_torn(const char *name)
{
    const char *suffix = text_starts_with(name, FILE_DRAFT_PREFIX)
                             ? shard_suffix(name + strlen(FILE_DRAFT_PREFIX))
                             : NULL;

    return suffix && strcmp(suffix, FILE_PARTIAL_SUFFIX FILE_PARTIAL_SUFFIX) == 0;
}

static bool is_shard(const char *name)
{
    const char *suffix = shard_suffix(name);

    return suffix && !suffix[0];
}

static bool holds(const struct writer *writer, const char *name)
{
    return faccessat(dirfd(writer->entries), name, F_OK, 0) == 0;
}

/* Other programs number their shards alike, and downloads in progress end in .partial too. */
static bool is_own(const struct writer *writer, const char *name)
{
    struct path path;
    struct error ignored;

    return is_torn(name) || ((is_shard(name) || is_staged(name)) &&
                             path_format(&path, &ignored, "%s/%s", writer->folder, name) == 0 &&
                             mark_is_in(path.text, SHARD_FORMAT));
}

/* The first shard goes last, since it marks the others as leftovers. */
static void remove_shards(struct writer *writer)
{
    rewinddir(writer->entries);
    for (const struct dirent *entry; (entry = readdir(writer->entries));) {
        const char *name = entry->d_name;

        if (is_own(writer, name) && strcmp(name, FIRST_STAGED) != 0)
            unlinkat(dirfd(writer->entries), name, 0);
    }
    unlinkat(dirfd(writer->entries), FIRST_STAGED, 0);
}

static int check_only_leftovers(struct writer *writer, struct error *error)
{
    const bool unfinished = holds(writer, FIRST_STAGED);

    for (const struct dirent *entry; (entry = readdir(writer->entries));) {
        const char *name = entry->d_name;

        if (name[0] != '.' && strcmp(name, "lost+found") != 0 &&
            (!is_own(writer, name) || (is_shard(name) && !unfinished)))
            return error_input(error, "%s is not empty: it holds '%s'; pack into a new folder",
                               writer->folder, name);
    }
    return 0;
}

static int refuse_existing(const struct writer *writer, struct error *error)
{
    return error_input(error,
                       "%s holds a different data set already; remove that folder, or pack into "
                       "another",
                       writer->folder);
}

static int claim_folder(struct writer *writer, struct error *error)
{
    const char *folder = writer->folder;
    struct path first;

    writer->made_folder = !file_exists(folder);
    if (!writer->made_folder && !file_is_folder(folder))
        return error_input(error, "%s is a file; -o names a folder for the shards", folder);
    if (file_make_folder(folder, error) < 0)
        return -1;

    writer->entries = opendir(folder);
    if (!writer->entries)
        return error_failure(error, "cannot read the folder %s: %m", folder);

    /* Where the file system has no locks, packing goes on without. */
    if (flock(dirfd(writer->entries), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        writer->made_folder = false;
        return error_input(error, "another stint pack is writing to %s; wait for it", folder);
    }

    if (holds(writer, FIRST_SHARD)) {
        writer->summary.existed = true;
        if (writer_shard_path(&first, folder, 0, error) < 0 ||
            shard_read_totals(first.text, &writer->existing, error) < 0)
            return refuse_existing(writer, error);
        return 0;
    }

    if (check_only_leftovers(writer, error) < 0)
        return -1;
    writer->owns_shards = true;
    remove_shards(writer);
    return 0;
}

struct writer *writer_create(const char *folder, size_t shard_bytes, const struct source *source,
                             const struct labelling *targets, struct error *error)
{
    struct writer *writer = memory_allocate(1, sizeof *writer, error);

    if (!writer)
        return NULL;

    writer->folder = folder;
    writer->shard_bytes = shard_bytes;
    writer->builder.source = source;
    writer->builder.targets = targets;
    if (folder && claim_folder(writer, error) < 0) {
        writer_destroy(writer);
        return NULL;
    }
    return writer;
}

void writer_destroy(struct writer *writer)
{
    if (!writer)
        return;

    if (writer->owns_shards)
        remove_shards(writer);
    if (writer->owns_shards && writer->made_folder)
        rmdir(writer->folder);
    if (writer->entries)
        closedir(writer->entries);
    shard_builder_clear(&writer->builder);
    free(writer);
}

static int compare_shard(const struct writer *writer, int64_t index, const void *image, size_t size,
                         struct error *error)
{
    struct path path;
    size_t found_size = 0;

    if (writer_shard_path(&path, writer->folder, index, error) < 0)
        return -1;

    char *found = file_read(path.text, size, &found_size, error);
    const bool same = found && found_size == size &&
                      memcmp(found + SUPERBLOCK_BYTES, (const char *)image + SUPERBLOCK_BYTES,
                             size - SUPERBLOCK_BYTES) == 0;

    free(found);
    return same ? 0 : refuse_existing(writer, error);
}

static int stage_shard(const struct writer *writer, int64_t index, const void *image, size_t size,
                       struct error *error)
{
    struct path path;

    if (staged_path(&path, writer->folder, index, error) < 0)
        return -1;
    return file_write(path.text, image, size, error);
}

int writer_number_shard(const struct writer *writer, hid_t file, struct error *error)
{
    if (h5_set_integer(file, "shard", writer->summary.totals.shards, error) < 0)
        return -1;
    return h5_set_integer(file, "shards", writer->existing.shards, error);
}

int writer_add_shard(struct writer *writer, const void *image, size_t size, struct error *error)
{
    const int64_t index = writer->summary.totals.shards++;

    writer->summary.bytes += (int64_t)size;
    return writer->summary.existed ? compare_shard(writer, index, image, size, error)
                                   : stage_shard(writer, index, image, size, error);
}

static int close_shard(struct writer *writer, struct error *error)
{
    size_t size;
    void *image = shard_builder_finish(&writer->builder, writer->summary.totals.shards,
                                       writer->existing, &size, error);
    const int result = image ? writer_add_shard(writer, image, size, error) : -1;

    free(image);
    return result;
}

int writer_add(struct writer *writer, const struct source_sample *sample, const void *target,
               struct error *error)
{
    const struct shard_builder *builder = &writer->builder;
    struct writer_summary *summary = &writer->summary;
    const size_t grown = builder->inputs.size + sample->size + builder->outputs.size +
                         labelling_bytes(builder->targets);

    if (!writer->folder && grown > writer->shard_bytes)
        return error_input(error,
                           "%s has more than %s of samples, the limit for reading it in place; "
                           "make shards of it with 'stint pack'",
                           builder->source->path.text,
                           text_bytes((double)writer->shard_bytes).text);
    if (builder->samples > 0 && grown > writer->shard_bytes && close_shard(writer, error) < 0)
        return -1;

    summary->samples++;
    summary->totals.channels = MAX_OF(summary->totals.channels, sample->extents[2]);
    return shard_builder_add(&writer->builder, sample, target, error);
}

static int publish(struct writer *writer, struct error *error)
{
    const struct shard_totals totals = writer->summary.totals;
    struct path staged;
    struct path final;

    for (int64_t index = totals.shards - 1; index >= 0; index--) {
        if (staged_path(&staged, writer->folder, index, error) < 0 ||
            writer_shard_path(&final, writer->folder, index, error) < 0 ||
            shard_write_totals(staged.text, totals, error) < 0 ||
            file_rename(staged.text, final.text, error) < 0)
            return -1;
    }
    writer->owns_shards = false;
    return 0;
}

int writer_finish(struct writer *writer, struct writer_summary *summary, struct error *error)
{
    size_t size = 0;

    if (!writer->folder) {
        *summary = writer->summary;
        summary->image = shard_builder_finish(&writer->builder, 0, writer->existing, &size, error);
        summary->bytes = (int64_t)size;
        return summary->image ? 0 : -1;
    }
    if (writer->builder.samples > 0 && close_shard(writer, error) < 0)
        return -1;

    *summary = writer->summary;
    if (!summary->existed)
        return publish(writer, error);
    if (summary->totals.shards != writer->existing.shards ||
        summary->totals.channels != writer->existing.channels)
        return refuse_existing(writer, error);
    return 0;
}
