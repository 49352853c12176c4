/* A folder of pictures as a source. Each folder directly within it is a class. */
#include "data/pack/source.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/pack/pictures.h"
#include "data/pack/tree.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct folder {
    struct name_list files; /* as paths within the folder */
    struct pictures *pictures;
    size_t next;
    char class_name[NAME_MAX + 1];
};

/* Only the pass that reads the pictures speaks of them. */
static void skip(struct source *source, const char *name, const char *reason)
{
    source->skipped++;
    if (source->parts & SOURCE_INPUTS)
        log_warning("skipped %s/%s: %s", source->path.text, name, reason);
}

/* Packing the folder above train/ and val/ would quietly make those two the classes. */
static int check_not_splits(const struct source *source, struct name_list *folders,
                            struct error *error)
{
    static const char *const others[] = {"val", "valid", "validation", "test"};

    for (size_t i = 0; i < COUNT_OF(others); i++) {
        if (names_find(folders, "train") >= 0 && names_find(folders, others[i]) >= 0)
            return error_input(error,
                               "%s holds the sets 'train' and '%s', not classes; pack each by "
                               "itself, beginning with %s/train",
                               source->path.text, others[i], source->path.text);
    }
    return 0;
}

/* Skipping a whole class would give a model that cannot name it. */
static int check_no_class_lost(const struct source *source, const struct name_list *files,
                               struct error *error)
{
    static const char *const endings[] = {".jpg", ".jpeg", ".png",  ".tif",  ".tiff",
                                          ".bmp", ".gif",  ".webp", ".heic", ".avif"};

    for (size_t i = 0; i < files->count; i++) {
        const char *ending = strrchr(files->items[i], '.');

        for (size_t j = 0; ending && j < COUNT_OF(endings); j++) {
            if (strcasecmp(ending, endings[j]) == 0)
                return error_input(error,
                                   "%s/%s is not a JPEG, a PNG, or a TIFF of one grey or RGB "
                                   "picture of up to 16 bits, nor is any picture of its class; "
                                   "convert them, or move that folder away",
                                   source->path.text, files->items[i]);
        }
    }
    return 0;
}

/* A folder without pictures, such as one of annotations, is no class. */
static int add_class(struct source *source, const char *name, struct error *error)
{
    struct folder *folder = source->state;
    struct name_list files = {0};
    int result = tree_walk(source->path.text, name, &files, error);
    bool has_picture = false;

    for (size_t i = 0; i < files.count && !has_picture; i++)
        has_picture = pictures_recognise(source->path.text, files.items[i]);

    if (result == 0 && has_picture) {
        result = names_add_all(&folder->files, &files, error);
    } else if (result == 0 && (result = check_no_class_lost(source, &files, error)) == 0) {
        if (source->parts & SOURCE_INPUTS)
            log_warning("%s/%s holds no JPEG, PNG or TIFF file, so it is not a class",
                        source->path.text, name);
        for (size_t i = 0; i < files.count; i++)
            skip(source, files.items[i], "not a JPEG, PNG or TIFF file");
    }
    names_clear(&files);
    return result;
}

static int list_classes(struct source *source, struct error *error)
{
    const struct folder *folder = source->state;
    struct name_list files = {0};
    struct name_list folders = {0};
    int result = tree_list(source->path.text, &files, &folders, error);

    if (result == 0 && names_find(&files, "shard-00000.h5") >= 0)
        result = error_input(error, "%s is packed already; give it as data.train.path",
                             source->path.text);
    if (result == 0)
        result = check_not_splits(source, &folders, error);

    for (size_t i = 0; result == 0 && i < folders.count; i++)
        result = add_class(source, folders.items[i], error);
    if (result == 0 && folder->files.count == 0)
        result = error_input(
            error,
            "%s has no folders of JPEG, PNG or TIFF files; put each class's pictures in "
            "a folder of its name, or name one IDX, .npy or CSV file",
            source->path.text);

    for (size_t i = 0; result == 0 && i < files.count; i++)
        skip(source, files.items[i], "not in a class's folder");
    names_clear(&files);
    names_clear(&folders);
    return result;
}

static int open_folder(struct source *source, struct error *error)
{
    struct folder *folder = memory_allocate(1, sizeof *folder, error);
    char *root = source->path.text;

    source->state = folder;
    source->encoding = INPUT_ENCODED;
    source->label_width = 1;
    if (!folder)
        return -1;

    for (size_t length = strlen(root); length > 1 && root[length - 1] == '/'; length--)
        root[length - 1] = '\0';

    const int listed = list_classes(source, error);
    if (listed < 0 || source->parts == SOURCE_LABELS)
        return listed;

    folder->pictures = pictures_create(root, &folder->files, source->options, error);
    return folder->pictures ? 0 : -1;
}

static void close_folder(struct source *source)
{
    struct folder *folder = source->state;

    pictures_destroy(folder->pictures);
    names_clear(&folder->files);
    free(folder);
}

/* Returns 1 if the file is a picture, 0 if it is skipped, or -1. */
static int take_picture(struct source *source, size_t index, struct source_sample *sample,
                        struct error *error)
{
    const struct folder *folder = source->state;
    const struct checked_picture *picture = pictures_get(folder->pictures, index, error);

    if (!picture)
        return -1;
    if (!picture->bytes) {
        source->skipped++;
        log_warning("skipped %s", picture->fault.message);
        return 0;
    }

    sample->input = picture->bytes;
    sample->size = picture->size;
    sample->extents[0] = picture->facts.height;
    sample->extents[1] = picture->facts.width;
    sample->extents[2] = picture->facts.channels;
    return 1;
}

static int next_file(struct source *source, struct source_sample *sample, struct error *error)
{
    struct folder *folder = source->state;
    int found = 0;

    while (found == 0 && folder->next < folder->files.count) {
        source->position = (int64_t)folder->next++;
        found = folder->pictures ? take_picture(source, source->position, sample, error) : 1;
    }
    if (found <= 0)
        return found;

    const char *name = folder->files.items[source->position];
    sample->tags[TAG_NAME] = name;
    if (source->parts & SOURCE_LABELS) {
        const size_t length = MIN_OF(strcspn(name, "/"), NAME_MAX);

        *(char *)mempcpy(folder->class_name, name, length) = '\0';
        sample->label.text = folder->class_name;
    }
    return 1;
}

const struct source_type folder_source = {
    .name = "a folder of images",
    .feature = FEATURE_PICTURES,
    .open = open_folder,
    .next = next_file,
    .close = close_folder,
};
