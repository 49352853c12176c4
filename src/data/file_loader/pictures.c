/* Takes in one picture, or every file under a folder. A file that is no picture keeps its place in
 * its batch, so no rank need know what the others have found. */
#include "data/file_loader/kind.h"

#include "base/text.h"
#include "data/image/picture.h"
#include "data/pack/pictures.h"
#include "data/pack/tree.h"
#include "data/read/classes.h"

#include <stdlib.h>
#include <string.h>

struct album {
    struct path root;
    struct name_list files;
    char folder[NAME_MAX + 1];
};

static int list_files(struct album *album, const char *path, struct error *error)
{
    char *root = album->root.text;

    if (!file_is_folder(path)) {
        album->root = path_folder(path);
        return names_add(&album->files, path_name(path), error);
    }

    if (path_format(&album->root, error, "%s", path) < 0)
        return -1;
    for (size_t length = strlen(root); length > 1 && root[length - 1] == '/'; length--)
        root[length - 1] = '\0';
    if (tree_walk(root, "", &album->files, error) < 0)
        return -1;

    for (size_t i = 0; i < album->files.count; i++) {
        if (pictures_recognise(root, album->files.items[i]))
            return 0;
    }
    return error_input(
        error, "%s holds no HDF5 file, and no JPEG, PNG or TIFF file; name one file in it", root);
}

/* The first folder of a file's path, or "". */
static const char *folder_of(struct album *album, size_t file)
{
    const char *name = album->files.items[file];
    const size_t length = strchr(name, '/') ? MIN_OF(strcspn(name, "/"), NAME_MAX) : 0;

    *(char *)mempcpy(album->folder, name, length) = '\0';
    return album->folder;
}

/* Whether it is laid out as stint pack wants it, with a folder for at least one of the classes. */
static bool has_class_folders(struct album *album, const struct data *data)
{
    json_t *names = classes_parse(data_class_names(data));
    json_t *index =
        names && data_stored(data)->shape.target == TARGET_CLASS ? classes_index(names) : NULL;
    bool found = false;

    for (size_t i = 0; index && !found && i < album->files.count; i++)
        found = classes_find(index, folder_of(album, i), false) >= 0;
    json_decref(index);
    json_decref(names);
    return found;
}

static int open_album(struct file_loader *loader, struct error *error)
{
    const struct file_loader_request *request = loader->request;
    struct album *album = memory_allocate(1, sizeof *album, error);

    loader->state = album;
    if (!album || list_files(album, request->path, error) < 0 ||
        source_check_options(&folder_source, request->path, &request->options, error) < 0)
        return -1;

    loader->has_truth = has_class_folders(album, loader->data);
    loader->total = (int64_t)album->files.count;
    return file_loader_check_shape(
        loader,
        &(struct set_facts){.encoded = true, .shape.fields[FIELD_INPUT].element = ELEMENT_U8},
        error);
}

static void close_album(struct file_loader *loader)
{
    struct album *album = loader->state;

    names_clear(&album->files);
    free(album);
}

/* Cameras that give 12 bits or fewer leave the upper byte of a 16-bit PNG all but empty. */
static int check_depth(const struct file_loader *loader, struct image_file file,
                       const uint8_t *input, struct error *error)
{
    const struct sample_shape *shape = data_sample_shape(loader->data);
    const int dark = 16;

    if (sample_element(shape) != ELEMENT_U8 || loader->data->statistics.input_mean[0] < dark)
        return 0;
    for (size_t i = 0, count = sample_input_bytes(shape); i < count; i++) {
        if (input[i] >= dark)
            return 0;
    }
    return image_is_deep(file)
               ? error_input(error,
                             "it has 16 bits, and is nearly black on the scale of the 8-bit "
                             "pictures that the model was trained on; convert it as those were")
               : 0;
}

static int read_picture(const struct file_loader *loader, const struct file_loader_worker *worker,
                        int64_t sample, void *input, struct error *error)
{
    const struct album *album = loader->state;
    const char *name = album->files.items[sample];
    struct checked_picture picture;

    pictures_load(album->root.text, name, &loader->request->options, worker->checking, &picture);
    if (!picture.bytes) {
        *error = picture.fault;
        return error->status == STINT_BAD_INPUT ? 0 : -1;
    }

    int result =
        file_loader_deliver(loader, worker, picture.bytes, picture.size, true, input, error);
    if (result == 0)
        result =
            check_depth(loader, (struct image_file){picture.bytes, picture.size}, input, error);
    free(picture.bytes);
    if (result < 0)
        error_prepend(error, "%s/%s: ", album->root.text, name);
    return result < 0 ? -1 : 1;
}

static char *name_picture(struct file_loader *loader, int64_t sample, struct error *error)
{
    const struct album *album = loader->state;

    return text_format(error, "%s", album->files.items[sample]);
}

static struct truth truth_of_picture(struct file_loader *loader,
                                     const struct label_names *label_names, int64_t sample)
{
    (void)label_names;
    return (struct truth){folder_of(loader->state, (size_t)sample)};
}

const struct file_loader_kind pictures_loader = {
    .open = open_album,
    .close = close_album,
    .read = read_picture,
    .name = name_picture,
    .truth = truth_of_picture,
};
