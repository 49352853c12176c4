#include "store/weights/safetensors.h"

#include "base/file.h"
#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

static size_t value_bytes_of(const struct array_form *form)
{
    if (form->integer_type)
        return form->integer_type->bytes;
    return form->is_integer ? sizeof(int64_t) : sizeof(float);
}

/* A narrow integer is the first bytes of the wide one. */
static int write_array(struct file_draft *draft, uint64_t offset, const struct named_array *array,
                       int64_t *block, struct error *error)
{
    const size_t bytes = value_bytes_of(&array->form);

    for (size_t done = 0; done < array->form.count; done += STATE_DICT_BLOCK) {
        const size_t count = MIN_OF(array->form.count - done, STATE_DICT_BLOCK);

        if (named_array_read(array, done, count, block, error) < 0)
            return -1;
        for (size_t i = 0; array->form.is_integer && i < count; i++)
            memmove((char *)block + i * bytes, block + i, bytes);
        if (file_draft_write(draft, offset + done * bytes, block, count * bytes, error) < 0)
            return -1;
    }
    return 0;
}

/* Wider types come first, so that each value is aligned for readers that map the file. */
static void place_arrays(const struct state_dict *dict, size_t *offsets)
{
    size_t end = 0;

    for (size_t bytes = sizeof(int64_t); bytes > 0; bytes /= 2) {
        for (size_t i = 0; i < dict->count; i++) {
            if (value_bytes_of(&dict->arrays[i].form) == bytes) {
                offsets[i] = end;
                end += dict->arrays[i].form.count * bytes;
            }
        }
    }
}

static json_t *describe_array(const struct array_form *form, size_t offset)
{
    const size_t end = offset + form->count * value_bytes_of(form);
    const char *integers = form->integer_type ? form->integer_type->stored_name : "I64";
    json_t *shape = json_array();

    for (int axis = 0; axis < form->rank; axis++) {
        if (json_array_append_new(shape, json_integer(form->extents[axis])) < 0) {
            json_decref(shape);
            return NULL;
        }
    }
    return json_pack("{s:s, s:o, s:[II]}", "dtype", form->is_integer ? integers : "F32", "shape",
                     shape, "data_offsets", (json_int_t)offset, (json_int_t)end);
}

/* The caller frees the result. */
static char *spell_header(const struct state_dict *dict, const size_t *offsets)
{
    json_t *header = json_pack("{s:O*}", SAFETENSORS_METADATA, dict->metadata);
    int result = 0;

    for (size_t i = 0; result == 0 && i < dict->count; i++)
        result = json_object_set_new(header, dict->arrays[i].name,
                                     describe_array(&dict->arrays[i].form, offsets[i]));

    char *text = result == 0 ? json_dumps(header, JSON_COMPACT) : NULL;
    json_decref(header);
    return text;
}

static int write_placed(struct file_draft *draft, const struct state_dict *dict, size_t *offsets,
                        int64_t *block, struct error *error)
{
    place_arrays(dict, offsets);
    char *header = spell_header(dict, offsets);

    if (!header)
        return error_failure(error, "cannot put the header of %s together", draft->path.text);

    const size_t used = strlen(header);
    const uint64_t length = ROUND_UP(used, sizeof length);
    int result = 0;

    if (file_draft_write(draft, 0, &length, sizeof length, error) < 0 ||
        file_draft_write(draft, sizeof length, header, used, error) < 0 ||
        file_draft_write(draft, sizeof length + used, "        ", length - used, error) < 0)
        result = -1;
    for (size_t i = 0; result == 0 && i < dict->count; i++)
        result =
            write_array(draft, sizeof length + length + offsets[i], &dict->arrays[i], block, error);
    free(header);
    return result;
}

int safetensors_write(const struct state_dict *dict, const char *path, struct error *error)
{
    size_t *offsets = memory_allocate(dict->count, sizeof *offsets, error);
    int64_t *block = offsets ? memory_allocate(STATE_DICT_BLOCK, sizeof *block, error) : NULL;
    struct file_draft draft;
    int result = block ? file_draft_begin(&draft, path, error) : -1;

    if (result == 0)
        result = file_draft_end(&draft, write_placed(&draft, dict, offsets, block, error), error);
    free(block);
    free(offsets);
    return result;
}
