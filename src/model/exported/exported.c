#include "model/exported/exported.h"

#include "base/memory.h"
#include "base/text.h"
#include "model/exported/file.h"
#include "model/exported/form.h"
#include "model/exported/nodes.h"
#include "model/exported/program.h"

#include <stdlib.h>

/* Of what stint.save adds to the archive. */
enum {
    MANIFEST_VERSION = 1
};

static int read_manifest(struct archive *archive, json_t **manifest, struct error *error)
{
    static const char name[] = "stint/manifest.json";
    long long version;

    if (!archive_has(archive, name))
        return archive_has(archive, "stint/evaluation/program.json")
                   ? exported_damaged(error, "it lacks %s", name)
                   : 0;
    *manifest = archive_read_json(archive, name, error);
    if (!*manifest)
        return -1;

    version = json_integer_value(json_object_get(*manifest, "version"));
    if (version != MANIFEST_VERSION)
        return error_input(error,
                           "stint.save wrote it in version %lld, and this stint reads version %d; "
                           "install the program and the Python module from the same release",
                           version, MANIFEST_VERSION);
    return 0;
}

static int read_programs(struct exported *exported, const json_t *manifest, struct error *error)
{
    struct table *table = &exported->file->table;
    const int modes = manifest ? EXPORTED_MODES : 1;

    if (table_begin(table, exported->file->archive, error) < 0)
        return -1;
    for (int mode = 0; mode < modes; mode++) {
        exported->graphs[mode] = program_read(table, (enum exported_mode)mode,
                                              json_object_get(manifest, "state_dict"), error);
        if (!exported->graphs[mode])
            return -1;
    }

    exported->table = json_incref(table->entries);
    exported->has_check = json_is_true(json_object_get(manifest, "check"));
    exported->sees_ahead = archive_has(exported->file->archive, "stint/check/sees_ahead");
    if (exported_validate(exported, error) < 0 || table_check_overlap(table, error) < 0)
        return -1;
    for (int mode = 0; mode < modes; mode++) {
        if (nodes_prune(exported->graphs[mode], error) < 0)
            return -1;
    }
    return 0;
}

static int read_file(struct exported *exported, const char *path, struct error *error)
{
    struct exported_file *file = memory_allocate(1, sizeof *file, error);
    json_t *manifest = NULL;
    int result;

    exported->file = file;
    if (!file)
        return -1;
    file->path = text_format(error, "%s", path);
    file->archive = file->path ? archive_open(path, error) : NULL;
    if (!file->archive)
        return -1;

    result = read_manifest(file->archive, &manifest, error);
    if (result == 0)
        result = read_programs(exported, manifest, error);
    json_decref(manifest);
    return result;
}

struct exported *exported_open(const char *path, struct error *error)
{
    struct exported *exported = memory_allocate(1, sizeof *exported, error);

    if (exported && read_file(exported, path, error) < 0) {
        error_prepend(error, "%s: ", path);
        exported_destroy(exported);
        return NULL;
    }
    return exported;
}

void exported_destroy(struct exported *exported)
{
    if (!exported)
        return;
    if (exported->file) {
        table_clear(&exported->file->table);
        archive_destroy(exported->file->archive);
        free(exported->file->path);
        free(exported->file);
    }
    for (int i = 0; i < exported->tensor_count; i++)
        free((void *)exported->tensors[i].aliases);
    for (int mode = 0; mode < EXPORTED_MODES; mode++)
        json_decref(exported->graphs[mode]);
    json_decref(exported->table);
    free(exported->tensors);
    free(exported);
}
