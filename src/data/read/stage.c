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

/* The name changes with the original, so that a stale copy is never taken for it. Each user has
 * copies of their own, which nobody else may read. */
static int name_copy(struct path *copy, const struct catalog *catalog, const struct shard *shard,
                     const char *folder, struct error *error)
{
    const int64_t version[] = {shard->stamp.bytes, shard->stamp.written, shard->stamp.changed,
                               geteuid()};
    struct path original;

    if (path_absolute(&original, catalog_path(catalog, shard), error) < 0)
        return -1;

    const uint64_t hash = XXH3_64bits_withSeed(original.text, strlen(original.text),
                                               XXH3_64bits(version, sizeof version));
    return path_format(copy, error, "%s/%016" PRIx64 "-%.200s", folder, hash,
                       path_name(original.text));
}

/* A copy has its original's size and time of writing, until it is written itself. */
static bool is_there(const char *copy, const struct file_stamp *stamp)
{
    struct stat status;
    struct error ignored;

    return lstat(copy, &status) == 0 && status.st_uid == geteuid() &&
           file_stamp_check(stamp, copy, &ignored) == 0;
}

static bool keep_time(int from, int to)
{
    struct stat status;

    return fstat(from, &status) == 0 &&
           futimens(to, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, status.st_mtim}) == 0;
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

    const int result = failed || done < bytes || !keep_time(from, to) || fsync(to) != 0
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

static int make_copy(const char *original, const char *copy, const struct file_stamp *stamp,
                     struct error *error)
{
    struct path partial;
    int result = 0;

    if (path_format(&partial, error, "%s" FILE_PARTIAL_SUFFIX, copy) < 0)
        return -1;

    const int descriptor = lock_partial(partial.text, error);
    if (descriptor < 0)
        return -1;

    const bool needed = !is_there(copy, stamp);
    if (needed)
        result = copy_bytes(original, descriptor, stamp->bytes, error);
    if (needed && result == 0)
        result = file_stamp_check(stamp, original, error);
    if (needed && result == 0 && !is_there(partial.text, stamp))
        result = error_failure(error, "%s does not keep its owner or its time", partial.text);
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
    if (!is_there(copy.text, &shard->stamp) &&
        make_copy(catalog_path(catalog, shard), copy.text, &shard->stamp, error) < 0)
        return -1;

    catalog->copies[index] = text_format(error, "%s", copy.text);
    return catalog->copies[index] ? 0 : -1;
}

static bool is_closed(const char *folder)
{
    return file_is_folder(folder) && access(folder, W_OK | X_OK) != 0;
}

/* Where another user has made the folder, or one on the way to it, this one takes a folder beside
 * that: /tmp/data-1002/a for /tmp/data/a. */
static int make_own_folder(struct path *folder, const char *given, struct error *error)
{
    struct path whole;
    struct stat status;

    if (path_absolute(&whole, given, error) < 0)
        return -1;

    struct path closed = whole;
    while (lstat(closed.text, &status) != 0 && strcmp(closed.text, "/") != 0)
        closed = path_folder(closed.text);

    *folder = whole;
    for (size_t length = strlen(closed.text); length > 1 && is_closed(closed.text);
         length = strlen(closed.text)) {
        const int name_end = (int)length - (closed.text[length - 1] == '/');

        closed = path_folder(closed.text);
        if (!is_closed(closed.text) && path_format(folder, error, "%.*s-%u%s", name_end, whole.text,
                                                   (unsigned)geteuid(), whole.text + name_end) < 0)
            return -1;
    }
    return file_make_folder(folder->text, error);
}

int stage_shards(struct catalog *catalog, const char *given, const struct cluster *cluster,
                 struct error *error)
{
    const size_t count = catalog->shard_count;
    const size_t start = count * (size_t)cluster->local_rank / (size_t)cluster->local_size;
    struct path folder;
    int result = 0;

    if (!catalog->copies)
        catalog->copies = memory_allocate(count, sizeof *catalog->copies, error);
    if (!catalog->copies || make_own_folder(&folder, given, error) < 0)
        return -1;

    /* Each rank of a node begins with its own part, and then finds the others' done. */
    for (size_t i = 0; i < count && result == 0 && !signals_received(); i++)
        result = stage_shard(catalog, (start + i) % count, folder.text, error);
    if (catalog_reopen(catalog, error) < 0)
        return -1;
    return signals_received() ? 0 : result;
}
