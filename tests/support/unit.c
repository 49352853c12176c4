#include "support/unit.h"

#include <ftw.h>
#include <stdio.h>

static struct path folder;

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status;
    (void)type;
    (void)place;
    return remove(path);
}

static void remove_folder(void)
{
    nftw(folder.text, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

struct path scratch_path(const char *name)
{
    const char *temporary = getenv("TMPDIR");
    struct error error;
    struct path path;

    if (!folder.text[0]) {
        path_format(&folder, &error, "%s/stint-test-XXXXXX", temporary ? temporary : "/tmp");
        require(mkdtemp(folder.text), "cannot make %s", folder.text);
        atexit(remove_folder);
    }
    assert_succeeds(path_format(&path, &error, "%s/%s", folder.text, name) == 0, error);
    return path;
}

struct path scratch_file(const char *name, const char *text)
{
    const struct path path = scratch_path(name);
    struct error error;

    assert_succeeds(file_make_folder(path_folder(path.text).text, &error) == 0, error);
    assert_succeeds(file_write(path.text, text, strlen(text), &error) == 0, error);
    return path;
}
