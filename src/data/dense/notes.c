#include "data/dense/notes.h"

#include "base/file.h"

#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

enum {
    PARTS = 2
};

/* A note is its parts, and then their hash under its key. */
struct note {
    void *parts[PARTS];
    size_t sizes[PARTS];
    size_t size;
};

static uint64_t add_text(uint64_t key, const char *text)
{
    return XXH3_64bits_withSeed(text, text ? strlen(text) : 0, key);
}

uint64_t notes_key(const struct dense_store *store)
{
    const struct dense_index *index = &store->index;
    const struct catalog *catalog = &index->catalog;
    const struct series_window *window = &index->window;
    const double settings[] = {store->settings.ignored,
                               store->settings.fills_missing,
                               catalog->options.conventions,
                               window->input,
                               window->target,
                               window->lead,
                               window->stride};
    uint64_t key = catalog_stamp(catalog);

    if (key == 0 || catalog->summary.facts.input_bytes <= SET_SMALL_BYTES)
        return 0;

    key = XXH3_64bits_withSeed(settings, sizeof settings, add_text(key, STINT_VERSION));
    key = XXH3_64bits_withSeed(index->text, index->text_bytes, key);
    key = XXH3_64bits_withSeed(index->blocks, index->block_count * sizeof *index->blocks, key);
    for (size_t i = 0; i < index->array_count; i++)
        key = XXH3_64bits_withSeed(&index->arrays[i].axes, sizeof(struct axes), key);
    return add_text(key, catalog->schema ? catalog->schema->class_names : NULL) | 1;
}

static struct note note_of(const struct dense_set *set, enum survey_kind kind)
{
    struct dense_store *store = set->store;
    const int64_t points = store->points ? store->first_points[store->index.block_count] : 0;
    const int64_t scales = set->set.facts->samples * store->index.form.channels[DATA_INPUTS];
    struct note note = {{&store->findings, store->points},
                        {sizeof store->findings, (size_t)points * sizeof *store->points}};

    if (kind == SURVEY_SCALES)
        note = (struct note){{store->scales}, {(size_t)scales * sizeof *store->scales}};
    note.size = note.sizes[0] + note.sizes[1];
    return note;
}

static int name_note(struct path *path, const struct set *set, enum survey_kind kind,
                     const char *folder, struct error *error)
{
    return path_format(path, error, "%s/.survey-%016" PRIx64, folder,
                       add_text(add_text(kind, set->options->key), set->origin));
}

static bool read_note(const struct dense_set *set, enum survey_kind kind, const struct note *note)
{
    const struct config *config = set->set.options->config;
    struct error ignored;
    struct path path;
    uint64_t hash;
    size_t size = 0;

    if (!config || !config_has(config, "run.dir") ||
        name_note(&path, &set->set, kind, config_text(config, "run.dir"), &ignored) < 0)
        return false;

    char *bytes = file_read(path.text, note->size + sizeof hash, &size, &ignored);
    bool is_sound = bytes && size == note->size + sizeof hash;

    if (is_sound) {
        memcpy(&hash, bytes + note->size, sizeof hash);
        is_sound = hash == XXH3_64bits_withSeed(bytes, note->size, set->store->notes_key);
    }
    for (size_t i = 0, at = 0; is_sound && i < PARTS && note->parts[i]; at += note->sizes[i++])
        memcpy(note->parts[i], bytes + at, note->sizes[i]);
    free(bytes);
    return is_sound;
}

bool notes_take(const struct dense_set *set, enum survey_kind kind, const struct cluster *cluster)
{
    const struct note note = note_of(set, kind);
    const bool is_noted = set->store->notes_key != 0 &&
                          cluster_any(cluster, cluster->rank == 0 && read_note(set, kind, &note));

    for (int i = 0; is_noted && i < PARTS && note.parts[i]; i++)
        cluster_broadcast(cluster, 0, note.parts[i], note.sizes[i]);
    set->store->lacks_note[kind] = set->store->notes_key != 0 && !is_noted;
    return is_noted;
}

static int write_note(const struct set *set, enum survey_kind kind, const char *folder,
                      struct error *error)
{
    const struct note note = note_of(dense_of(set), kind);
    struct path path;
    uint64_t hash;

    if (!note.parts[0])
        return 0;

    char *bytes = memory_allocate(1, note.size + sizeof hash, error);
    if (!bytes)
        return -1;

    for (size_t i = 0, at = 0; i < PARTS && note.parts[i]; at += note.sizes[i++])
        memcpy(bytes + at, note.parts[i], note.sizes[i]);
    hash = XXH3_64bits_withSeed(bytes, note.size, dense_of(set)->store->notes_key);
    memcpy(bytes + note.size, &hash, sizeof hash);

    const int result = name_note(&path, set, kind, folder, error) < 0
                           ? -1
                           : file_write(path.text, bytes, note.size + sizeof hash, error);
    free(bytes);
    return result;
}

int notes_keep(const struct set *set, const char *folder, struct error *error)
{
    for (enum survey_kind kind = 0; kind < SURVEY_KINDS; kind++) {
        if (dense_of(set)->store->lacks_note[kind] && write_note(set, kind, folder, error) < 0)
            return -1;
    }
    return 0;
}
