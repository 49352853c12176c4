/* Reads rows of an array of text. */
#include "data/read/array.h"

#include "base/memory.h"
#include "data/read/box.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Text of a fixed length is padded with zeros or spaces. */
static json_t *text_at(const char *stored, size_t size, bool varies)
{
    const char *text = stored;

    if (varies)
        memcpy(&text, stored, sizeof text);
    if (!text)
        return json_string("");

    size_t length = varies ? strlen(text) : strnlen(text, size);
    while (!varies && length > 0 && text[length - 1] == ' ')
        length--;
    return json_stringn(text, length);
}

json_t *array_read_text(const struct array *array, hid_t dataset, int64_t first, int64_t rows,
                        struct error *error)
{
    const struct array_box box = box_of_rows(array, first, rows);
    const size_t count = box_values(&box, array->rank);
    const hid_t type = H5Dget_type(dataset);
    const bool varies = H5Tis_variable_str(type) > 0;
    const size_t size = varies ? sizeof(char *) : H5Tget_size(type);
    char *stored = memory_allocate(count, size, error);
    json_t *texts = json_array();
    int result = stored ? 0 : -1;

    if (stored && count > 0 && box_read(dataset, &box, array->rank, type, stored) < 0)
        result = error_input(error, "is damaged; copy the file again");

    for (size_t i = 0; i < count && result == 0; i++) {
        if (json_array_append_new(texts, text_at(stored + i * size, size, varies)) != 0)
            result =
                error_input(error, "has text that is not UTF-8 at %" PRId64 "; save it as that",
                            first + (int64_t)i);
    }

    for (size_t i = 0; stored && varies && i < count; i++)
        H5free_memory(((char **)stored)[i]);
    free(stored);
    h5_close(type);
    if (result < 0)
        json_decref(texts);
    return result < 0 ? NULL : texts;
}
