#include "jobs/evaluate/output_folder.h"

#include "base/file.h"
#include "base/text.h"

#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* It is empty while stint writes, and stays so if that is killed. */
#define MARK ".stint-predictions"
#define WHOLE "stint predict wrote this folder\n"

static int check_apart(const char *folder, const char *input, struct error *error)
{
    struct path real[2];

    if (!input || !realpath(input, real[0].text) ||
        !realpath(file_exists(folder) ? folder : path_folder(folder).text, real[1].text))
        return 0;
    if (text_starts_with(real[1].text, real[0].text) &&
        strchr("/", real[1].text[strlen(real[0].text)]))
        return error_input(error, "%s would pass for data among that of %s; write it elsewhere",
                           folder, input);
    return 0;
}

static bool is_later(struct timespec time, struct timespec other)
{
    return time.tv_sec != other.tv_sec ? time.tv_sec > other.tv_sec : time.tv_nsec > other.tv_nsec;
}

/* Finds a file that is not hidden, and was changed or moved in after that time. */
static bool find_later(struct path *found, char *folder, struct timespec time)
{
    FTS *walk =
        fts_open((char *[]){folder, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    FTSENT *entry = NULL;
    struct error ignored;

    while (walk && (entry = fts_read(walk))) {
        if (entry->fts_level > 0 && entry->fts_name[0] == '.')
            fts_set(walk, entry, FTS_SKIP);
        else if ((entry->fts_info == FTS_F || entry->fts_info == FTS_SL) &&
                 is_later(entry->fts_statp->st_ctim, time))
            break;
    }

    const bool is_found = entry && path_format(found, &ignored, "%s", entry->fts_path) == 0;
    if (walk)
        fts_close(walk);
    return is_found;
}

int output_folder_begin(const char *folder, const char *input, struct error *error)
{
    struct path plain;
    struct path mark;
    struct path found;
    struct stat status;

    if (path_format(&plain, error, "%.*s",
                    (int)strlen(folder) - (folder[1] && text_ends_with(folder, "/")), folder) < 0 ||
        path_format(&mark, error, "%s/" MARK, plain.text) < 0 ||
        check_apart(plain.text, input, error) < 0)
        return -1;

    if (stat(mark.text, &status) < 0) {
        if (find_later(&found, plain.text, (struct timespec){0}))
            return error_input(error,
                               "%s holds something other than stint's predictions; give -o a new "
                               "or empty folder",
                               plain.text);
    } else if (status.st_size > 0 && find_later(&found, plain.text, status.st_ctim)) {
        return error_input(error,
                           "%s has changed since stint predicted into %s; move it elsewhere, or "
                           "give -o a new folder",
                           found.text, plain.text);
    }
    return file_make_folder(plain.text, error) < 0 ? -1 : file_write(mark.text, "", 0, error);
}

int output_folder_end(const char *folder, struct error *error)
{
    struct path mark;

    if (path_format(&mark, error, "%s/" MARK, folder) < 0)
        return -1;
    return file_write(mark.text, WHOLE, strlen(WHOLE), error);
}
