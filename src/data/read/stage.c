#include "data/read/stage.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "cluster/signals.h"
#include "cluster/watchdog.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum {
    PIECE_BYTES = 16 << 20 /* between looks for a signal */
};

/* The name changes with the original, so that a stale copy is never taken for it. */
static int name_copy(struct path *copy, const struct catalog *catalog, const struct shard *shard,
                     const char *folder, struct error *error)
{
    const int64_t version[] = {shard->file_bytes, shard->file_time};
    struct path original;

    if (path_absolute(&original, catalog_path(catalog, shard), error) < 0)
        return -1;

    const uint64_t hash = XXH3_64bits_withSeed(original.text, strlen(original.text),
                                               XXH3_64bits(version, sizeof version));
    return path_format(copy, error, "%s/%016" PRIx64 "-%.200s", folder, hash,
                       path_name(original.text));
}

static bool is_there(const char *copy, int64_t bytes)
{
    struct stat status;

    return stat(copy, &status) == 0 && status.st_size == bytes;
}

static int copy_bytes(const char *original, int to, int64_t bytes, struct error *error)
{
    const int from = open(original, O_RDONLY | O_CLOEXEC);
    bool failed = from < 0 || ftruncate(to, 0) != 0;
    off_t done = 0;

    while (!failed && done < bytes && !signals_received()) {
        const ssize_t sent = sendfile(to, from, &done, MIN_OF(bytes - done, PIECE_BYTES));

        watchdog_progress();
        if (sent == 0)
            errno = ENODATA;
        failed = sent <= 0 && errno != EINTR;
    }
    if (!failed && done < bytes)
        errno = EINTR;

    const int result = failed || done < bytes || fsync(to) != 0
                           ? error_failure(error, "cannot copy %s: %m", original)
                           : 0;
    if (from >= 0)
        close(from);
    return result;
}

/* The holder may be another job, whose progress shows only in the file's size. */
static int await_lock(int descriptor)
{
    for (off_t size = 0; flock(descriptor, LOCK_EX | LOCK_NB) != 0; clock_sleep(0.02)) {
        struct stat status;

        if (errno != EWOULDBLOCK || fstat(descriptor, &status) != 0)
            return -1;
        if (status.st_size != size)
            watchdog_progress();
        size = status.st_size;
    }
    return 0;
}

/* Locks the file that is called `partial` now: whoever held the lock before may have renamed or
 * removed theirs. The lock ends with its holder, however that dies. */
static int lock_partial(const char *partial, struct error *error)
{
    for (;;) {
        const int descriptor = open(partial, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
        struct stat held;
        struct stat named;

        if (descriptor < 0)
            return error_failure(error, "cannot write %s: %m", partial);
        if (await_lock(descriptor) != 0 || fstat(descriptor, &held) != 0) {
            error_describe(error, STINT_FAILED, "cannot lock %s: %m", partial);
            close(descriptor);
            return -1;
        }
        if (stat(partial, &named) == 0 && named.st_ino == held.st_ino)
            return descriptor;
        close(descriptor);
    }
}

static int make_copy(const char *original, const char *copy, int64_t bytes, struct error *error)
{
    struct path partial;
    int result = 0;

    if (path_format(&partial, error, "%s" FILE_PARTIAL_SUFFIX, copy) < 0)
        return -1;

    const int descriptor = lock_partial(partial.text, error);
    if (descriptor < 0)
        return -1;

    const bool needed = !is_there(copy, bytes);
    if (needed)
        result = copy_bytes(original, descriptor, bytes, error);
    if (needed && result == 0)
        result = file_rename(partial.text, copy, error);
    if (!needed || result < 0)
        unlink(partial.text);
    close(descriptor);
    return result;
}

static int stage_shard(struct catalog *catalog, size_t index, const char *folder,
                       struct error *error)
{
    const struct shard *shard = &catalog->shards[index];
    struct path copy;

    if (catalog->copies[index])
        return 0;
    for (int part = 0; part < PART_COUNT; part++) {
        if (shard->arrays[part].elsewhere)
            return error_input(error, "%s has its data in other files",
                               catalog_path(catalog, shard));
    }

    if (name_copy(&copy, catalog, shard, folder, error) < 0)
        return -1;
    if (!is_there(copy.text, shard->file_bytes) &&
        make_copy(catalog_path(catalog, shard), copy.text, shard->file_bytes, error) < 0)
        return -1;

    catalog->copies[index] = text_format(error, "%s", copy.text);
    return catalog->copies[index] ? 0 : -1;
}

int stage_shards(struct catalog *catalog, const char *folder, const struct cluster *cluster,
                 struct error *error)
{
    const size_t count = catalog->shard_count;
    const size_t start = count * (size_t)cluster->local_rank / (size_t)cluster->local_size;
    int result = 0;

    if (!catalog->copies)
        catalog->copies = memory_allocate(count, sizeof *catalog->copies, error);
    if (!catalog->copies || file_make_folder(folder, error) < 0)
        return -1;

    /* Each rank of a node begins with its own part, and then finds the others' done. */
    for (size_t i = 0; i < count && result == 0 && !signals_received(); i++)
        result = stage_shard(catalog, (start + i) % count, folder, error);
    if (catalog_reopen(catalog, error) < 0)
        return -1;
    return signals_received() ? 0 : result;
}
