/* Removes the parts that no index names. It finds the names in the bytes of each index, and so
 * needs no HDF5, and keeps the parts of one that is damaged or has been edited. */
#include "store/checkpoint/parts.h"

#include "base/h5_seal.h"
#include "base/json.h"
#include "cluster/watchdog.h"
#include "store/checkpoint/part_name.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* An index that a tool has rewritten has lost its seal, and is searched whole up to this size. */
#define MAX_UNSEALED_BYTES ((uint64_t)64 << 20)

/* `bytes` ends with a NUL. */
static void spare_named(json_t *unnamed, const char *bytes, size_t size)
{
    static const char start[] = PART_WAY PART_PREFIX;

    for (const char *at = bytes;
         (at = memmem(at, (size_t)(bytes + size - at), start, strlen(start))); at++)
        json_object_del(unnamed, at + strlen(PART_WAY));
}

static int search_file(json_t *unnamed, int descriptor, const char *path, struct error *error)
{
    struct stat status;
    struct h5_seal seal;

    if (fstat(descriptor, &status) != 0)
        return error_failure(error, "cannot read %s: %m", path);

    const uint64_t size = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
    const bool is_sealed = h5_seal_read(descriptor, &seal);

    if (is_sealed && strncmp(seal.format, CHECKPOINT_FORMAT, sizeof seal.format) != 0)
        return 0;
    if (!is_sealed || seal.outline_offset > size || seal.outline_bytes > size - seal.outline_offset)
        seal = (struct h5_seal){.outline_bytes = size <= MAX_UNSEALED_BYTES ? size : 0};

    char *bytes = memory_allocate(seal.outline_bytes + 1, 1, error);
    int result = bytes ? 0 : -1;

    if (bytes && file_read_range(descriptor, seal.outline_offset, bytes, seal.outline_bytes) != 0)
        result = error_failure(error, "cannot read %s: %m", path);
    if (result == 0)
        spare_named(unnamed, bytes, seal.outline_bytes);
    free(bytes);
    return result;
}

static int note_part(json_t *unnamed, const char *path, struct error *error)
{
    (void)error;
    json_object_set_new(unnamed, path_name(path), json_string_nocheck(path));
    return 0;
}

static int note_index(json_t *unnamed, const char *path, struct error *error)
{
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    if (descriptor < 0)
        return errno == ENOENT ? 0 : error_failure(error, "cannot read %s: %m", path);

    const int result = search_file(unnamed, descriptor, path, error);
    close(descriptor);
    return result;
}

static int note_each(json_t *unnamed, const char *run, const char *place, const char *pattern,
                     int (*note)(json_t *, const char *path, struct error *), struct error *error)
{
    struct path folder;
    struct path path;

    if (path_format(&folder, error, "%s/%s", run, place) < 0)
        return -1;

    DIR *listing = opendir(folder.text);
    int result = 0;

    if (!listing)
        return errno == ENOENT ? 0 : error_failure(error, "cannot list %s: %m", folder.text);
    for (const struct dirent *entry; result == 0 && (errno = 0, entry = readdir(listing));) {
        if (fnmatch(pattern, entry->d_name, FNM_PERIOD) == 0)
            result = path_format(&path, error, "%s/%s", folder.text, entry->d_name) < 0
                         ? -1
                         : note(unnamed, path.text, error);
    }
    if (result == 0 && errno != 0)
        result = error_failure(error, "cannot list %s: %m", folder.text);
    closedir(listing);
    return result;
}

int parts_sweep(const char *run, struct error *error)
{
    static const char *const places[] = {".", CHECKPOINTS_FOLDER};
    json_t *unnamed = json_object();
    int result = note_each(unnamed, run, PARTS_FOLDER, PART_PATTERN, note_part, error);

    for (size_t i = 0; result == 0 && json_object_size(unnamed) > 0 && i < COUNT_OF(places); i++)
        result = note_each(unnamed, run, places[i], "*.h5*", note_index, error);
    for (void *part = json_object_iter(unnamed); result == 0 && part;
         part = json_object_iter_next(unnamed, part)) {
        watchdog_progress();
        result = file_remove(json_string_value(json_object_iter_value(part)), error);
    }
    json_decref(unnamed);
    return result;
}
