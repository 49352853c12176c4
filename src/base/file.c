#include "base/file.h"

#include "base/memory.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int path_format(struct path *path, struct error *error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    const int length = vsnprintf(path->text, sizeof path->text, format, arguments);
    va_end(arguments);

    if (length < 0 || (size_t)length >= sizeof path->text)
        return error_input(error, "%.60s...: the path is over %d bytes long; use a shorter one",
                           path->text, PATH_MAX - 1);
    return 0;
}

int path_absolute(struct path *path, const char *given, struct error *error)
{
    struct path working;

    if (given[0] == '/')
        return path_format(path, error, "%s", given);
    if (!getcwd(working.text, sizeof working.text))
        return error_failure(error, "cannot find the working directory: %m");
    return path_format(path, error, "%s/%s", working.text, given);
}

struct path path_folder(const char *path)
{
    struct path folder = {"."};
    size_t length = strlen(path);

    while (length > 1 && path[length - 1] == '/')
        length--;
    while (length > 0 && path[length - 1] != '/')
        length--;
    if (length > 0)
        snprintf(folder.text, sizeof folder.text, "%.*s", (int)MAX_OF(length - 1, 1), path);
    return folder;
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

bool file_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool file_is_folder(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

char *file_read(const char *path, size_t limit, size_t *size, struct error *error)
{
    FILE *file = fopen(path, "rbe");
    char *bytes = NULL;
    size_t capacity = 0;
    size_t used = 0;

    if (!file) {
        error_describe(error, STINT_BAD_INPUT, "%s: %m", path);
        return NULL;
    }

    do {
        if (memory_reserve(&bytes, &capacity, used + 65536, 1, error) < 0)
            goto failed;
        used += fread(bytes + used, 1, capacity - used - 1, file);
        if (ferror(file)) {
            error_describe(error, STINT_BAD_INPUT, "%s: %m", path);
            goto failed;
        }
        if (used > limit) {
            error_describe(error, STINT_BAD_INPUT, "%s: larger than the limit of %s", path,
                           text_bytes((double)limit).text);
            goto failed;
        }
    } while (!feof(file));

    fclose(file);
    bytes[used] = '\0';
    if (size)
        *size = used;
    return bytes;

failed:
    fclose(file);
    free(bytes);
    return NULL;
}

/* Makes the entry `path` durable. Some network file systems cannot sync a folder, and need not. */
static int sync_entry(const char *path, struct error *error)
{
    const struct path folder = path_folder(path);
    const int descriptor = open(folder.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int result = 0;

    if (descriptor < 0 || (fsync(descriptor) != 0 && errno != EINVAL))
        result = error_failure(error, "cannot sync the folder %s: %m", folder.text);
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

static int write_and_sync(int descriptor, const char *bytes, size_t size)
{
    while (size > 0) {
        const ssize_t written = write(descriptor, bytes, size);

        if (written < 0 && errno == EINTR)
            continue;
        if (written < 0)
            return -1;
        bytes += written;
        size -= (size_t)written;
    }
    return fsync(descriptor);
}

/* Names the file that stands in for `path` until it is whole. A leftover may be a hard link to a
 * good file, so it is removed rather than overwritten. */
static int clear_partial(struct path *partial, const char *path, struct error *error)
{
    if (path_format(partial, error, "%s" FILE_PARTIAL_SUFFIX, path) < 0)
        return -1;
    unlink(partial->text);
    return 0;
}

int file_write(const char *path, const void *bytes, size_t size, struct error *error)
{
    struct path partial;
    int result = 0;

    if (clear_partial(&partial, path, error) < 0)
        return -1;

    const int descriptor = open(partial.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return error_failure(error, "cannot write %s: %m", path);

    if (write_and_sync(descriptor, bytes, size) != 0)
        result = error_failure(error, "cannot write %s: %m", path);
    if (close(descriptor) != 0 && result == 0)
        result = error_failure(error, "cannot write %s: %m", path);
    if (result == 0)
        result = file_rename(partial.text, path, error);

    if (result < 0)
        unlink(partial.text);
    return result;
}

int file_link(const char *source, const char *path, struct error *error)
{
    struct path partial;
    size_t size;
    int result;

    if (clear_partial(&partial, path, error) < 0)
        return -1;

    if (link(source, partial.text) == 0) {
        result = file_rename(partial.text, path, error);
        /* Renaming one link of a file onto another leaves both. */
        unlink(partial.text);
        return result;
    }

    char *bytes = file_read(source, SIZE_MAX, &size, error);
    if (!bytes) {
        error->status = STINT_FAILED;
        return -1;
    }
    result = file_write(path, bytes, size, error);
    free(bytes);
    return result;
}

int file_rename(const char *source, const char *path, struct error *error)
{
    if (rename(source, path) != 0)
        return error_failure(error, "cannot rename %s to %s: %m", source, path);
    return sync_entry(path, error);
}
