#include "data/read/listing.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#include <dirent.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool is_named_like_hdf5(const char *name)
{
    static const char *const endings[] = {".h5", ".hdf5", ".hdf", ".he5", ".nc", ".nc4", ".mat"};
    const char *ending = strrchr(name, '.');

    for (size_t i = 0; ending && i < COUNT_OF(endings); i++) {
        if (strcasecmp(ending, endings[i]) == 0)
            return true;
    }
    return false;
}

/* Takes over `path`, which is NULL if making it failed. */
static int add(struct listing *listing, char *path, struct error *error)
{
    if (!path || memory_reserve(&listing->paths, &listing->capacity, listing->count + 1,
                                sizeof *listing->paths, error) < 0) {
        free(path);
        return -1;
    }
    listing->paths[listing->count++] = path;
    return 0;
}

static int add_folder(struct listing *listing, const char *path, struct error *error)
{
    const char *slash = text_ends_with(path, "/") ? "" : "/";
    DIR *folder = opendir(path);
    bool has_partial = false;
    int result = 0;

    if (!folder)
        return error_input(error, "%s: %m", path);

    for (const struct dirent *entry; result == 0 && (entry = readdir(folder));) {
        has_partial |= text_ends_with(entry->d_name, ".h5" FILE_PARTIAL_SUFFIX);
        if (entry->d_name[0] != '.' && is_named_like_hdf5(entry->d_name))
            result = add(listing, text_format(error, "%s%s%s", path, slash, entry->d_name), error);
    }
    closedir(folder);

    if (result == 0 && listing->count == 0 && has_partial)
        return error_input(
            error, "%s is still being packed, or that was interrupted; pack it again", path);
    if (result == 0 && listing->count == 0)
        return error_input(
            error,
            "%s holds no HDF5 files (.h5, .hdf5, .nc, .mat); 'stint pack' makes "
            "them from images, CSV, IDX or NumPy files, and with --tokens from text or ids",
            path);
    return result;
}

/* Folders that exist stand for themselves, whatever their names: a run's stored config puts the
 * working directory before a pattern. The caller frees the result. */
static char *quote_folders(const char *given, struct error *error)
{
    char *pattern = memory_allocate(2 * strlen(given) + 1, 1, error);
    struct path folder = path_folder(given);

    while (!file_is_folder(folder.text) && strchr(folder.text + 1, '/'))
        folder = path_folder(folder.text);

    const bool found = file_is_folder(folder.text) && text_starts_with(given, folder.text);
    const size_t literal = found ? strlen(folder.text) : 0;
    for (size_t from = 0, to = 0; pattern && given[from]; from++) {
        if (from < literal && strchr("*?[{\\", given[from]))
            pattern[to++] = '\\';
        pattern[to++] = given[from];
    }
    return pattern;
}

static int add_matches(struct listing *listing, const char *given, struct error *error)
{
    char *pattern = quote_folders(given, error);
    glob_t matches = {0};
    int result = 0;

    if (!pattern)
        return -1;

    glob(pattern, GLOB_NOSORT | GLOB_BRACE, NULL, &matches);
    free(pattern);
    for (size_t i = 0; i < matches.gl_pathc && result == 0; i++)
        result = add(listing, text_format(error, "%s", matches.gl_pathv[i]), error);
    globfree(&matches);
    return result;
}

static int compare_paths(const void *first, const void *second)
{
    return strverscmp(*(char *const *)first, *(char *const *)second);
}

static int refuse_variable(const char *path, const char *key, struct error *error)
{
    const char *variable = strchr(path, '$');

    return error_input(error,
                       "%s: no such file or folder, as stint does not expand %.*s; write the path "
                       "out, or give %s.path on the command line, where the shell does",
                       path, (int)strcspn(variable, "/"), variable, key);
}

int listing_make(struct listing *listing, const char *path, const char *key, struct error *error)
{
    int result;

    *listing = (struct listing){0};
    if (file_is_folder(path))
        result = add_folder(listing, path, error);
    else if (file_exists(path))
        result = add(listing, text_format(error, "%s", path), error);
    else
        result = add_matches(listing, path, error);

    if (result < 0)
        return -1;
    if (listing->count == 0 && strchr(path, '$'))
        return refuse_variable(path, key, error);
    if (listing->count == 0)
        return error_input(error, "%s: %s; check %s.path", path,
                           strpbrk(path, "*?[{") ? "no file matches" : "no such file or folder",
                           key);

    qsort(listing->paths, listing->count, sizeof *listing->paths, compare_paths);
    return 0;
}

void listing_release(struct listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->paths[i]);
    free(listing->paths);
}
