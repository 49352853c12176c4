#include "data/pack/pictures.h"

#include "base/memory.h"
#include "base/text.h"
#include "data/image/picture.h"
#include "data/pack/tiff_picture.h"

#include <omp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
    DEFAULT_QUALITY = 90,
    FILES_PER_THREAD = 32,  /* in a batch */
    BATCH_BYTES = 64000000, /* after which no thread takes another file */
    START_BYTES = 64        /* enough to say what a file is, if it is no picture */
};

struct pictures {
    const char *root;
    const struct name_list *files;
    const struct source_options *options;
    int threads;
    struct image_workspace **workspaces;

    struct checked_picture *batch;
    size_t first;
    size_t count;
};

struct pictures *pictures_create(const char *root, const struct name_list *files,
                                 const struct source_options *options, struct error *error)
{
    struct pictures *pictures = memory_allocate(1, sizeof *pictures, error);

    if (!pictures)
        return NULL;

    const int threads = options->threads > 0 ? options->threads : omp_get_num_procs();
    *pictures = (struct pictures){.root = root, .files = files, .options = options};
    pictures->batch =
        memory_allocate((size_t)threads * FILES_PER_THREAD, sizeof *pictures->batch, error);
    pictures->workspaces = memory_allocate(threads, sizeof(struct image_workspace *), error);

    while (pictures->batch && pictures->workspaces && pictures->threads < threads &&
           (pictures->workspaces[pictures->threads] = image_workspace_create(error)))
        pictures->threads++;

    if (pictures->threads < threads) {
        pictures_destroy(pictures);
        return NULL;
    }
    return pictures;
}

static void clear_batch(struct pictures *pictures)
{
    for (size_t i = 0; i < pictures->count; i++)
        free(pictures->batch[i].bytes);
    pictures->count = 0;
}

void pictures_destroy(struct pictures *pictures)
{
    if (!pictures)
        return;

    clear_batch(pictures);
    for (int i = 0; i < pictures->threads; i++)
        image_workspace_destroy(pictures->workspaces[i]);
    free(pictures->workspaces);
    free(pictures->batch);
    free(pictures);
}

/* Returns how many bytes there are, up to START_BYTES. Opening a pipe would hang. */
static int read_start(const char *path, uint8_t *start, struct error *error)
{
    struct stat status;

    if (stat(path, &status) != 0)
        return error_input(error, "%s: %m", path);
    if (!S_ISREG(status.st_mode))
        return error_input(error, "%s: not a plain file", path);
    if (status.st_size > IMAGE_MAX_BYTES)
        return error_input(error, "%s: larger than the limit of %s", path,
                           text_bytes(IMAGE_MAX_BYTES).text);

    FILE *file = fopen(path, "rbe");
    if (!file)
        return error_input(error, "%s: %m", path);

    const size_t size = fread(start, 1, START_BYTES, file);
    fclose(file);
    return (int)size;
}

bool pictures_recognise(const char *root, const char *name)
{
    uint8_t start[START_BYTES];
    struct path path;
    struct error ignored;
    const int size = path_format(&path, &ignored, "%s/%s", root, name) < 0
                         ? -1
                         : read_start(path.text, start, &ignored);

    if (size > 0 && tiff_picture_recognise((struct image_file){start, size}))
        return tiff_picture_check(path.text, &ignored) == 0;
    return size > 0 && image_recognise((struct image_file){start, size}) != IMAGE_UNKNOWN;
}

static int check(const struct source_options *options, struct image_workspace *workspace,
                 struct image_file file, struct checked_picture *picture)
{
    const int quality = options->quality > 0 ? options->quality : DEFAULT_QUALITY;
    struct image_file kept = file;
    const int result = options->short_side > 0
                           ? image_shrink(workspace, file, options->short_side, quality, &kept,
                                          &picture->facts, &picture->fault)
                           : image_check(workspace, file, &picture->facts, &picture->fault);

    picture->bytes = result < 0 ? NULL : memory_allocate(kept.size, 1, &picture->fault);
    if (!picture->bytes)
        return -1;

    memcpy(picture->bytes, kept.bytes, kept.size);
    picture->size = kept.size;
    return 0;
}

void pictures_load(const char *root, const char *name, const struct source_options *options,
                   struct image_workspace *workspace, struct checked_picture *picture)
{
    struct error *fault = &picture->fault;
    uint8_t start[START_BYTES];
    struct path path;
    char *whole = NULL;

    picture->bytes = NULL;
    picture->size = 0;
    if (path_format(&path, fault, "%s/%s", root, name) < 0)
        return;

    const int size = read_start(path.text, start, fault);
    if (size < 0)
        return;

    /* A video need not be read to its end to be refused. */
    struct image_file file = {start, size};
    if (image_recognise(file) != IMAGE_UNKNOWN) {
        whole = file_read(path.text, IMAGE_MAX_BYTES, &file.size, fault);
        file.bytes = (const uint8_t *)whole;
    } else if (tiff_picture_recognise(file)) {
        whole = (char *)tiff_picture_convert(path.text, &file.size, fault);
        file.bytes = (const uint8_t *)whole;
    }
    if (file.bytes && check(options, workspace, file, picture) < 0)
        error_prepend(fault, "%s: ", path.text);
    free(whole);
}

/* Every file that a thread takes is loaded, so a batch has no gaps. */
static void load_batch(struct pictures *pictures, size_t first)
{
    const size_t room =
        MIN_OF((size_t)pictures->threads * FILES_PER_THREAD, pictures->files->count - first);
    atomic_size_t taken = 0;
    atomic_size_t bytes = 0;

    clear_batch(pictures);

#pragma omp parallel num_threads(pictures->threads)
    for (size_t i; bytes < BATCH_BYTES && (i = taken++) < room;) {
        pictures_load(pictures->root, pictures->files->items[first + i], pictures->options,
                      pictures->workspaces[omp_get_thread_num()], &pictures->batch[i]);
        bytes += pictures->batch[i].size;
    }

    pictures->first = first;
    pictures->count = MIN_OF((size_t)taken, room);
}

const struct checked_picture *pictures_get(struct pictures *pictures, size_t index,
                                           struct error *error)
{
    if (index >= pictures->first + pictures->count)
        load_batch(pictures, index);

    const struct checked_picture *picture = &pictures->batch[index - pictures->first];
    if (!picture->bytes && picture->fault.status != STINT_BAD_INPUT) {
        *error = picture->fault;
        return NULL;
    }
    return picture;
}
