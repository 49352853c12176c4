#include "store/weights/torch/torch_file.h"

#include "base/memory.h"
#include "store/weights/torch/contents.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct tensor_source {
    struct storage_view view;
    size_t span; /* the values from its first in the storage to its last */
    bool is_dense;
};

/* An array's offset is the index of its source. */
struct torch_file {
    struct container container;
    struct tensor_source *sources;
    size_t count;

    /* The span of the tensor with strides that was read last, since one is read in blocks. */
    const struct tensor_source *spanned;
    char *span;
};

bool torch_file_is_one(const char *path)
{
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    char start[CONTAINER_START_BYTES + 1] = "";

    if (descriptor < 0)
        return false;

    const bool is_read = pread(descriptor, start, CONTAINER_START_BYTES, 0) > 0;
    close(descriptor);
    return is_read && container_begins(start);
}

static int read_stored(struct torch_file *file, const struct storage_view *view, size_t first,
                       size_t count, void *stored, struct error *error)
{
    return container_read(&file->container, view->storage,
                          ((uint64_t)view->offset + first) * view->type->bytes, stored,
                          count * view->type->bytes, error);
}

static int gather(struct torch_file *file, const struct tensor_source *source, size_t first,
                  size_t count, char *stored, struct error *error)
{
    const struct storage_view *view = &source->view;
    const size_t bytes = view->type->bytes;

    if (file->spanned != source) {
        free(file->span);
        file->spanned = NULL;
        if (!(file->span = memory_allocate(source->span, bytes, error)) ||
            read_stored(file, view, 0, source->span, file->span, error) < 0)
            return -1;
        file->spanned = source;
    }

    for (size_t i = 0; i < count; i++) {
        size_t rest = first + i;
        size_t place = 0;

        for (int64_t axis = view->rank - 1; axis >= 0; axis--) {
            place += rest % (size_t)view->extents[axis] * (size_t)view->strides[axis];
            rest /= (size_t)view->extents[axis];
        }
        memcpy(stored + i * bytes, file->span + place * bytes, bytes);
    }
    return 0;
}

static int read_values(const struct named_array *array, size_t first, size_t count, void *values,
                       struct error *error)
{
    struct torch_file *file = array->file->context;
    const struct tensor_source *source = &file->sources[array->offset];
    const struct stored_type *type = source->view.type;
    void *stored = type->convert ? memory_allocate(count, type->bytes, error) : values;
    int result = -1;

    if (stored)
        result = source->is_dense ? read_stored(file, &source->view, first, count, stored, error)
                                  : gather(file, source, first, count, stored, error);
    if (result < 0)
        error_prepend(error, "%s ", array->file->path);
    else if (type->convert)
        type->convert(stored, values, count);
    if (type->convert)
        free(stored);
    return result;
}

static void release_file(void *context)
{
    struct torch_file *file = context;

    container_release(&file->container);
    free(file->sources);
    free(file->span);
    free(file);
}

/* Gives the source and the form what follows from the view, if that lies inside its storage. */
static bool measure(struct tensor_source *source, struct array_form *form, uint64_t storage_bytes)
{
    const struct storage_view *view = &source->view;
    const size_t room = storage_bytes / view->type->bytes;

    *form = (struct array_form){(int)view->rank, .count = 1, .is_integer = view->type->is_integer};
    source->span = 1;
    source->is_dense = true;
    for (int axis = form->rank - 1; axis >= 0; axis--) {
        const int64_t extent = form->extents[axis] = view->extents[axis];
        const int64_t stride = view->strides[axis];
        size_t reach;

        source->is_dense &= extent == 1 || (size_t)stride == form->count;
        if (extent < 0 || stride < 0 || __builtin_mul_overflow(form->count, extent, &form->count) ||
            __builtin_mul_overflow(MAX_OF(extent, 1) - 1, stride, &reach) ||
            __builtin_add_overflow(source->span, reach, &source->span))
            return false;
    }
    return form->count == 0 ||
           ((uint64_t)view->offset <= room && source->span <= room - (size_t)view->offset &&
            form->count <= MAX_OF(room, TORCH_FILE_MAX_EXPANDED));
}

static int add_entry(struct state_dict *dict, struct torch_file *file, struct contents_entry entry,
                     struct error *error)
{
    const struct container *container = &file->container;
    struct tensor_source *source = &file->sources[file->count];
    struct named_array array = {(char *)entry.key->text, .file = dict->files,
                                .offset = file->count};
    const int found = contents_tensor(container, entry.value, &source->view, error);

    if (found < 0)
        error_append(error, " (at '%.200s')", array.name);
    if (found <= 0)
        return found;
    if (!measure(source, &array.form, container->storages[source->view.storage].bytes))
        return pickle_damaged(error, "'%.200s' does not fit its storage", array.name);

    file->count++;
    return state_dict_add(dict, &array, error);
}

static int add_entries(struct state_dict *dict, struct torch_file *file, struct error *error)
{
    char place[128];
    const struct pickle_value *state =
        contents_state_dict(&file->container, place, sizeof place, error);

    if (!state)
        return -1;
    if (contents_count(state) > TORCH_FILE_MAX_ENTRIES)
        return error_input(error, "has more than the limit of %d tensors", TORCH_FILE_MAX_ENTRIES);
    if (!(file->sources = memory_allocate(contents_count(state), sizeof *file->sources, error)))
        return -1;

    for (size_t i = 0; i < contents_count(state); i++) {
        if (add_entry(dict, file, contents_entry(state, i), error) < 0)
            return -1;
    }
    if (place[0] && !dict->metadata)
        dict->metadata = json_pack("{ss}", TORCH_FILE_PLACE, place);
    pickles_clear(&file->container.pickles);
    return 0;
}

int torch_file_read(struct state_dict *dict, const char *path, struct error *error)
{
    struct torch_file *file = memory_allocate(1, sizeof *file, error);
    const struct array_file own = {read_values, .release = release_file, .context = file};

    if (!file || !state_dict_add_file(dict, own, path, error))
        return -1;
    if (container_open(&file->container, path, error) == 0 && add_entries(dict, file, error) == 0)
        return 0;
    error_prepend(error, "%s ", path);
    return -1;
}
