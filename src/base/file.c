#include "base/file.h"

#include "base/memory.h"
#include "base/text.h"

#include <errno.h>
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

int file_read_range(int descriptor, uint64_t offset, void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        const ssize_t got =
            pread(descriptor, (char *)bytes + done, size - done, (off_t)(offset + done));

        if (got == 0)
            errno = ENODATA;
        if (got <= 0 && errno != EINTR)
            return -1;
        done += (size_t)MAX_OF(got, 0);
    }
    return 0;
}
