#include "store/weights/safetensors.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "store/weights/stored_type.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LENGTH_BYTES sizeof(uint64_t)
#define FETCH_AGAIN "download or copy it again"

/* What people take for a safetensors file, by how it begins. */
static const struct {
    const char *start;
    const char *explanation;
} lookalikes[] = {
    {"version https://git-lfs", "is a Git LFS pointer, not the weights; fetch them with 'git lfs "
                                "pull'"},
    {"\x89HDF", "is an HDF5 file, but not a whole stint checkpoint; if it was one, " FETCH_AGAIN},
    {"\x1f\x8b", "is compressed; unpack it with gunzip"},
    {"<", "is a web page, not the weights; download the file itself"},
    {"", "is neither a safetensors file nor one from torch.save(); name one of those"},
};

/* One tensor, as the header has it. */
struct entry {
    const char *name;
    const struct stored_type *type;
    struct array_form form;
    json_int_t begin; /* in bytes after the header */
    json_int_t end;
};

struct reading {
    const char *path;
    FILE *file;
    uint64_t file_bytes;
    uint64_t header_bytes;
    json_t *header;
    struct entry *entries;
    size_t count;
    struct error *error;
};

static int refuse_truncated(const struct reading *reading, uint64_t needed)
{
    return error_input(reading->error,
                       "%s is truncated: it has %" PRIu64 " bytes, and needs at least %" PRIu64
                       "; " FETCH_AGAIN,
                       reading->path, reading->file_bytes, needed);
}

static int refuse_entry(const struct reading *reading, const char *name, const char *problem)
{
    return error_input(reading->error, "%s is damaged: '%.200s' %s; " FETCH_AGAIN, reading->path,
                       name, problem);
}

static int read_bytes(const struct reading *reading, void *bytes, size_t size)
{
    if (fread(bytes, 1, size, reading->file) == size)
        return 0;
    if (ferror(reading->file))
        return error_input(reading->error, "%s: %m", reading->path);
    return error_input(reading->error, "%s changed while it was read; try again", reading->path);
}

static int open_file(struct reading *reading)
{
    struct stat status;

    if (stat(reading->path, &status) != 0)
        return error_input(reading->error, "%s: %m", reading->path);
    if (!S_ISREG(status.st_mode))
        return error_input(reading->error, "%s is a %s; name a file of weights", reading->path,
                           S_ISDIR(status.st_mode) ? "folder" : "pipe or a device");
    if (status.st_size == 0)
        return error_input(reading->error, "%s is empty; " FETCH_AGAIN, reading->path);

    reading->file_bytes = (uint64_t)status.st_size;
    reading->file = fopen(reading->path, "rbe");
    return reading->file ? 0 : error_input(reading->error, "%s: %m", reading->path);
}

static int read_length(struct reading *reading)
{
    char start[32] = "";

    if (read_bytes(reading, start, MIN_OF(reading->file_bytes, sizeof start - 1)) < 0)
        return -1;
    if (reading->file_bytes <= LENGTH_BYTES)
        return refuse_truncated(reading, LENGTH_BYTES + strlen("{}"));

    for (size_t i = 0; start[LENGTH_BYTES] != '{'; i++) {
        if (text_starts_with(start, lookalikes[i].start))
            return error_input(reading->error, "%s %s", reading->path, lookalikes[i].explanation);
    }

    memcpy(&reading->header_bytes, start, LENGTH_BYTES);
    if (reading->header_bytes > SAFETENSORS_MAX_HEADER_BYTES)
        return error_input(reading->error,
                           "%s gives its header %" PRIu64 " bytes, more than the limit of %s; if "
                           "it is damaged, " FETCH_AGAIN,
                           reading->path, reading->header_bytes,
                           text_bytes(SAFETENSORS_MAX_HEADER_BYTES).text);
    if (LENGTH_BYTES + reading->header_bytes > reading->file_bytes)
        return refuse_truncated(reading, LENGTH_BYTES + reading->header_bytes);
    return 0;
}

static int read_header(struct reading *reading)
{
    char *text = memory_allocate(reading->header_bytes, 1, reading->error);
    json_error_t complaint;

    fseek(reading->file, LENGTH_BYTES, SEEK_SET);
    if (!text || read_bytes(reading, text, reading->header_bytes) < 0) {
        free(text);
        return -1;
    }

    reading->header = json_loadb(text, reading->header_bytes, JSON_REJECT_DUPLICATES, &complaint);
    free(text);
    if (!reading->header)
        return error_input(reading->error, "%s is damaged: in its header, %s; " FETCH_AGAIN,
                           reading->path, complaint.text);
    return 0;
}

static bool parse_shape(struct array_form *form, const json_t *shape)
{
    if (!json_is_array(shape) || json_array_size(shape) > STATE_DICT_MAX_RANK)
        return false;

    form->rank = (int)json_array_size(shape);
    form->count = 1;
    for (int axis = 0; axis < form->rank; axis++) {
        const json_t *extent = json_array_get(shape, (size_t)axis);

        form->extents[axis] = json_integer_value(extent);
        if (!json_is_integer(extent) || form->extents[axis] < 0 ||
            __builtin_mul_overflow(form->count, form->extents[axis], &form->count))
            return false;
    }
    return true;
}

static int parse_entry(const struct reading *reading, struct entry *entry, json_t *value)
{
    const char *type;
    json_t *shape;
    json_int_t bytes;

    if (json_unpack(value, "{s:s, s:o, s:[II!]}", "dtype", &type, "shape", &shape, "data_offsets",
                    &entry->begin, &entry->end) < 0)
        return refuse_entry(reading, entry->name, "lacks a dtype, a shape or two data_offsets");

    entry->type = stored_type_named(NAMING_SAFETENSORS, type);
    if (!entry->type)
        return error_input(reading->error,
                           "%s: '%.200s' has the type %.20s; save the weights as F32, F16, BF16 "
                           "or F64",
                           reading->path, entry->name, type);

    entry->form.is_integer = entry->type->is_integer;
    if (!parse_shape(&entry->form, shape))
        return refuse_entry(reading, entry->name, "has no shape of up to 8 axes");
    if (entry->begin < 0 || entry->end < entry->begin ||
        __builtin_mul_overflow(entry->form.count, entry->type->bytes, &bytes) ||
        bytes != entry->end - entry->begin)
        return refuse_entry(reading, entry->name, "has data_offsets that do not fit its shape");
    return 0;
}

static int parse_entries(struct reading *reading, struct state_dict *dict)
{
    const char *name;
    json_t *value;

    if (!dict->metadata)
        dict->metadata = json_incref(json_object_get(reading->header, SAFETENSORS_METADATA));
    json_object_del(reading->header, SAFETENSORS_METADATA);

    reading->entries =
        memory_allocate(json_object_size(reading->header), sizeof(struct entry), reading->error);
    if (!reading->entries)
        return -1;

    json_object_foreach(reading->header, name, value)
    {
        struct entry *entry = &reading->entries[reading->count++];

        entry->name = name;
        if (parse_entry(reading, entry, value) < 0)
            return -1;
    }
    return 0;
}

static int by_place(const void *left, const void *right)
{
    const struct entry *first = left;
    const struct entry *second = right;

    if (first->begin != second->begin)
        return first->begin < second->begin ? -1 : 1;
    return (first->end > second->end) - (first->end < second->end);
}

/* The format has the tensors fill the file exactly, which also bounds the memory that they take. */
static int check_places(struct reading *reading)
{
    json_int_t end = 0;

    qsort(reading->entries, reading->count, sizeof *reading->entries, by_place);
    for (size_t i = 0; i < reading->count; i++) {
        if (reading->entries[i].begin != end)
            return refuse_entry(reading, reading->entries[i].name,
                                "does not begin where the tensor before it ends");
        end = reading->entries[i].end;
    }

    const uint64_t needed = LENGTH_BYTES + reading->header_bytes + (uint64_t)end;
    if (needed > reading->file_bytes)
        return refuse_truncated(reading, needed);
    if (needed < reading->file_bytes)
        return error_input(reading->error,
                           "%s is damaged: it goes on after its last tensor; " FETCH_AGAIN,
                           reading->path);
    return 0;
}

static int read_values(const struct named_array *array, size_t first, size_t count, void *values,
                       struct error *error)
{
    const struct stored_type *type = array->stored_type;
    void *stored = type->convert ? memory_allocate(count, type->bytes, error) : values;
    int result = stored ? 0 : -1;

    if (stored && file_read_range((int)array->file->handle, array->offset + first * type->bytes,
                                  stored, count * type->bytes) != 0)
        result = error_input(error, "%s cannot be read, or changed meanwhile: %m; try again",
                             array->file->path);
    if (result == 0 && type->convert)
        type->convert(stored, values, count);
    if (type->convert)
        free(stored);
    return result;
}

static void close_file(int64_t handle)
{
    close((int)handle);
}

static int add_arrays(const struct reading *reading, struct state_dict *dict)
{
    const int descriptor = fcntl(fileno(reading->file), F_DUPFD_CLOEXEC, 0);

    if (descriptor < 0)
        return error_failure(reading->error, "cannot keep %s open: %m", reading->path);

    const struct array_file *file =
        state_dict_add_file(dict, (struct array_file){read_values, close_file, descriptor},
                            reading->path, reading->error);
    int result = file ? 0 : -1;

    for (size_t i = 0; result == 0 && i < reading->count; i++) {
        const struct entry *entry = &reading->entries[i];
        const struct named_array array = {(char *)entry->name, entry->form, file,
                                          .offset = LENGTH_BYTES + reading->header_bytes +
                                                    (uint64_t)entry->begin,
                                          .stored_type = entry->type};

        result = state_dict_add(dict, &array, reading->error);
    }
    return result;
}

int safetensors_read(struct state_dict *dict, const char *path, struct error *error)
{
    struct reading reading = {.path = path, .error = error};
    int result = 0;

    if (open_file(&reading) < 0 || read_length(&reading) < 0 || read_header(&reading) < 0 ||
        parse_entries(&reading, dict) < 0 || check_places(&reading) < 0 ||
        add_arrays(&reading, dict) < 0)
        result = -1;

    if (reading.file)
        fclose(reading.file);
    free(reading.entries);
    json_decref(reading.header);
    return result;
}
