#include "data/pack/tree.h"

#include "base/file.h"
#include "base/memory.h"
#include "cluster/watchdog.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

/* The folders on the way to the one being read. */
struct ancestor {
    struct stat status;
    const struct ancestor *parent;
};

static bool is_litter(const char *name)
{
    static const char *const names[] = {"__MACOSX",  "__pycache__", "@eaDir", "lost+found",
                                        "Thumbs.db", "desktop.ini", "Icon\r", "$RECYCLE.BIN"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcasecmp(name, names[i]) == 0)
            return true;
    }
    return name[0] == '.';
}

/* Most file systems say so in the entry, which saves a request for each file. */
static bool is_folder(DIR *folder, const struct dirent *entry)
{
    struct stat status;

    if (entry->d_type != DT_UNKNOWN && entry->d_type != DT_LNK)
        return entry->d_type == DT_DIR;
    return fstatat(dirfd(folder), entry->d_name, &status, 0) == 0 && S_ISDIR(status.st_mode);
}

int tree_list(const char *folder, struct name_list *files, struct name_list *folders,
              struct error *error)
{
    DIR *entries = opendir(folder);
    int result = 0;

    if (!entries)
        return error_input(error, "%s: %m", folder);

    while (result == 0) {
        watchdog_progress();
        errno = 0;

        const struct dirent *entry = readdir(entries);
        if (!entry) {
            result = errno ? error_failure(error, "cannot read the folder %s: %m", folder) : 0;
            break;
        }
        if (!is_litter(entry->d_name))
            result = names_add(is_folder(entries, entry) ? folders : files, entry->d_name, error);
    }
    closedir(entries);

    names_sort(files);
    names_sort(folders);
    return result;
}

static int enter(struct ancestor *self, const char *folder, struct error *error)
{
    if (stat(folder, &self->status) != 0)
        return error_input(error, "%s: %m", folder);

    for (const struct ancestor *above = self->parent; above; above = above->parent) {
        if (above->status.st_dev == self->status.st_dev &&
            above->status.st_ino == self->status.st_ino)
            return error_input(error, "%s is a link to a folder above it; remove the link", folder);
    }
    return 0;
}

static int walk(const char *root, const char *branch, const struct ancestor *parent,
                struct name_list *found, struct error *error)
{
    const char *slash = branch[0] ? "/" : "";
    struct ancestor self = {.parent = parent};
    struct name_list files = {0};
    struct name_list folders = {0};
    struct path path;
    int result = -1;

    if (path_format(&path, error, "%s%s%s", root, slash, branch) < 0 ||
        enter(&self, path.text, error) < 0 || tree_list(path.text, &files, &folders, error) < 0)
        goto done;

    for (size_t i = 0; i < files.count; i++) {
        if (path_format(&path, error, "%s%s%s", branch, slash, files.items[i]) < 0 ||
            names_add(found, path.text, error) < 0)
            goto done;
    }
    for (size_t i = 0; i < folders.count; i++) {
        if (path_format(&path, error, "%s%s%s", branch, slash, folders.items[i]) < 0 ||
            walk(root, path.text, &self, found, error) < 0)
            goto done;
    }
    result = 0;

done:
    names_clear(&files);
    names_clear(&folders);
    return result;
}

int tree_walk(const char *root, const char *branch, struct name_list *files, struct error *error)
{
    return walk(root, branch, NULL, files, error);
}
