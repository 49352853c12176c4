/* The half of file.h that changes files. */
#include "base/file.h"

#include "base/memory.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    BLOCK_BYTES = 1 << 20
};

/* A fenced draft's name: hidden, with part of its file's, its stage's and a number. */
#define DRAFT_FORMAT ".%.18s.%s-%lu" FILE_PARTIAL_SUFFIX
#define DRAFT_PATTERN ".*.????????????????[-][0-9]*" FILE_PARTIAL_SUFFIX

static struct {
    pthread_mutex_t lock;
    struct path folder; /* empty while there is no fence */
    struct path stage;
} fence = {.lock = PTHREAD_MUTEX_INITIALIZER};

void file_fence(const char *folder, const char *stage)
{
    pthread_mutex_lock(&fence.lock);
    snprintf(fence.folder.text, sizeof fence.folder.text, "%s", folder ? folder : "");
    snprintf(fence.stage.text, sizeof fence.stage.text, "%s", stage ? stage : "");
    pthread_mutex_unlock(&fence.lock);
}

/* The number of the next fenced draft, which no other member of the stage may have. */
static atomic_ulong drafts;

void file_fence_join(const char *folder, const char *stage, int member)
{
    drafts = (unsigned long)member << 40;
    file_fence(folder, stage);
}

/* If `path` is within the fence, gives the stage, and the length of the fenced folder's name. */
static size_t find_stage(const char *path, struct path *stage)
{
    pthread_mutex_lock(&fence.lock);
    const size_t length = strlen(fence.folder.text);
    const bool within = length > 0 && text_starts_with(path, fence.folder.text) &&
                        (path[length] == '/' || path[length] == '\0');

    *stage = fence.stage;
    pthread_mutex_unlock(&fence.lock);
    return within ? length : 0;
}

bool file_is_fenced_off(const char *path)
{
    struct path stage;

    return find_stage(path, &stage) && !file_exists(stage.text) &&
           (errno == ENOENT || errno == ESTALE);
}

/* Returns 0 if the stage is still there, and else leaves the cause in errno. It is touched, since a
 * network file system may answer a mere question from its cache. */
static int confirm_stage(const char *path)
{
    struct path stage;

    return find_stage(path, &stage) ? utimensat(AT_FDCWD, stage.text, NULL, 0) : 0;
}

/* Reports errno. */
static int refused(const char *verb, const char *path, struct error *error)
{
    const int cause = errno;

    if (file_is_fenced_off(path))
        return error_failure(error, "cannot %s %s: another stint has taken the run over", verb,
                             path);
    return error_failure(error, "cannot %s %s: %s", verb, path, strerror(cause));
}

/* Makes the entry `path` durable. Some network file systems cannot sync a folder, and need not. */
static int sync_entry(const char *path, struct error *error)
{
    const struct path folder = path_folder(path);
    const int descriptor = open(folder.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int result = 0;

    if (descriptor < 0 || (fsync(descriptor) != 0 && errno != EINVAL))
        result = refused("sync the folder", folder.text, error);
    if (descriptor >= 0)
        close(descriptor);
    return result;
}

int file_make_folder(const char *path, struct error *error)
{
    if (file_is_folder(path))
        return 0;

    const struct path parent = path_folder(path);
    if (strcmp(parent.text, path) != 0 && file_make_folder(parent.text, error) < 0)
        return -1;

    if (mkdir(path, 0777) != 0) {
        const int cause = errno;

        /* Another process may have made it meanwhile. */
        if (!file_is_folder(path))
            return error_failure(error, "cannot make the folder %s: %s", path,
                                 cause == EEXIST ? "a file has that name" : strerror(cause));
    }
    return sync_entry(path, error);
}

int file_write_range(int descriptor, uint64_t offset, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        const ssize_t written =
            pwrite(descriptor, (const char *)bytes + done, size - done, (off_t)(offset + done));

        if (written < 0 && errno != EINTR)
            return -1;
        done += (size_t)MAX_OF(written, 0);
    }
    return 0;
}

/* Names the file that stands in for `path` until it is whole. A leftover may be a hard link to a
 * good file, so it is removed rather than overwritten. */
static int name_partial(struct path *partial, const char *path, struct error *error)
{
    struct path stage;

    if (find_stage(path, &stage))
        return path_format(partial, error, "%s/" DRAFT_FORMAT, path_folder(path).text,
                           path_name(path), path_name(stage.text), drafts++);

    const char *name = path_name(path);
    if (path_format(partial, error, "%.*s" FILE_DRAFT_PREFIX "%s" FILE_PARTIAL_SUFFIX,
                    (int)(name - path), path, name) < 0)
        return -1;
    unlink(partial->text);
    return 0;
}

/* `source` exists by now. So if the stage still does, whoever takes that away will find `source`
 * and remove it, and a rename that comes later than that fails. */
static int put_in_place(const char *source, const char *path, struct error *error)
{
    if (confirm_stage(path) != 0 || rename(source, path) != 0)
        return refused("write", path, error);
    return sync_entry(path, error);
}

static int begin_draft(struct file_draft *draft, const char *path, mode_t mode, struct error *error)
{
    if (path_format(&draft->path, error, "%s", path) < 0 ||
        name_partial(&draft->partial, path, error) < 0)
        return -1;

    if (confirm_stage(path) != 0)
        return refused("write", path, error);

    draft->descriptor = open(draft->partial.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    return draft->descriptor < 0 ? refused("write", path, error) : 0;
}

int file_draft_begin(struct file_draft *draft, const char *path, struct error *error)
{
    return begin_draft(draft, path, 0666, error);
}

int file_draft_write(struct file_draft *draft, uint64_t offset, const void *bytes, size_t size,
                     struct error *error)
{
    if (file_write_range(draft->descriptor, offset, bytes, size) != 0)
        return refused("write", draft->path.text, error);

    /* The disk can work on this while the rest is prepared. Any failure shows in the final sync. */
    if (size >= BLOCK_BYTES)
        sync_file_range(draft->descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
    return 0;
}

int file_draft_end(struct file_draft *draft, int result, struct error *error)
{
    if (result == 0 && fsync(draft->descriptor) != 0)
        result = refused("write", draft->path.text, error);
    if (close(draft->descriptor) != 0 && result == 0)
        result = refused("write", draft->path.text, error);
    if (result == 0)
        result = put_in_place(draft->partial.text, draft->path.text, error);

    if (result < 0)
        unlink(draft->partial.text);
    return result;
}

int file_write(const char *path, const void *bytes, size_t size, struct error *error)
{
    struct file_draft draft;

    if (file_draft_begin(&draft, path, error) < 0)
        return -1;
    return file_draft_end(&draft, file_draft_write(&draft, 0, bytes, size, error), error);
}

int file_write_private(const char *path, const void *bytes, size_t size, struct error *error)
{
    struct file_draft draft;

    if (begin_draft(&draft, path, 0600, error) < 0)
        return -1;
    return file_draft_end(&draft, file_draft_write(&draft, 0, bytes, size, error), error);
}

static int copy(const char *source, const char *path, struct error *error)
{
    FILE *file = fopen(source, "rbe");
    struct file_draft draft;

    if (!file)
        return refused("read", source, error);

    char *block = memory_allocate(BLOCK_BYTES, 1, error);
    int result = block ? file_draft_begin(&draft, path, error) : -1;
    if (result == 0) {
        for (uint64_t offset = 0; result == 0 && !feof(file); offset += BLOCK_BYTES) {
            const size_t size = fread(block, 1, BLOCK_BYTES, file);

            result = ferror(file) ? refused("read", source, error)
                                  : file_draft_write(&draft, offset, block, size, error);
        }
        result = file_draft_end(&draft, result, error);
    }
    free(block);
    fclose(file);
    return result;
}

int file_link(const char *source, const char *path, struct error *error)
{
    struct path partial;

    if (name_partial(&partial, path, error) < 0)
        return -1;
    if (link(source, partial.text) != 0)
        return copy(source, path, error);

    const int result = put_in_place(partial.text, path, error);
    /* Renaming one link of a file onto another leaves both. */
    unlink(partial.text);
    return result;
}

int file_remove(const char *path, struct error *error)
{
    struct path stage;
    struct path way;
    const size_t fenced = find_stage(path, &stage);

    /* The way through the stage leads nowhere once that has been taken away. */
    if (fenced && path_format(&way, error, "%s/../..%s", stage.text, path + fenced) < 0)
        return -1;
    if (confirm_stage(path) != 0 ||
        (unlink(fenced ? way.text : path) != 0 && (errno != ENOENT || file_is_fenced_off(path))))
        return refused("remove", path, error);
    return 0;
}

int file_remove_drafts(const char *folder, struct error *error)
{
    DIR *listing = opendir(folder);
    struct path path;
    int result = 0;

    if (!listing)
        return errno == ENOENT || errno == ENOTDIR ? 0 : refused("list", folder, error);

    for (const struct dirent *entry; result == 0 && (entry = readdir(listing));) {
        if (fnmatch(DRAFT_PATTERN, entry->d_name, 0) == 0 &&
            (path_format(&path, error, "%s/%s", folder, entry->d_name) < 0 ||
             file_remove(path.text, error) < 0))
            result = -1;
    }
    closedir(listing);
    return result;
}

int file_rename(const char *source, const char *path, struct error *error)
{
    struct path stage;

    /* Only a draft's rename can be made to fail by a successor. */
    if (find_stage(path, &stage) && !file_is_folder(source))
        return file_link(source, path, error) < 0 ? -1 : file_remove(source, error);
    return put_in_place(source, path, error);
}

int file_append(const char *path, const void *bytes, size_t size, struct error *error)
{
    FILE *file = file_is_fenced_off(path) ? NULL : fopen(path, "abe");

    if (!file)
        return refused("write", path, error);

    const bool written = fwrite(bytes, 1, size, file) == size;
    return fclose(file) == 0 && written ? 0 : refused("write", path, error);
}
