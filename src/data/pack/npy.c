/* NumPy's .npy format, versions 1 to 3, whose header is a Python dictionary such as
 * {'descr': '<f4', 'fortran_order': False, 'shape': (60000, 28, 28), } */
#include "data/pack/dense.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define NPY_MAGIC "\x93NUMPY"

enum {
    MAX_HEADER_BYTES = 65535,
    MAX_CHARACTERS = 1024 /* of an element that is text */
};

static const struct {
    const char *code;
    enum number_type type;
} number_types[] = {
    {"b1", NUMBER_U8},  {"u1", NUMBER_U8},  {"u2", NUMBER_U16}, {"u4", NUMBER_U32},
    {"u8", NUMBER_U64}, {"i1", NUMBER_I8},  {"i2", NUMBER_I16}, {"i4", NUMBER_I32},
    {"i8", NUMBER_I64}, {"f2", NUMBER_F16}, {"f4", NUMBER_F32}, {"f8", NUMBER_F64},
};

const char *npy_type_code(enum number_type type)
{
    /* From the end, since bytes are booleans too. */
    size_t row = COUNT_OF(number_types) - 1;

    while (row > 0 && number_types[row].type != type)
        row--;
    return number_types[row].code;
}

static bool recognise(const char *start, size_t size)
{
    return size >= strlen(NPY_MAGIC) && text_starts_with(start, NPY_MAGIC);
}

/* What follows a key and its colon, or "". */
static const char *find_value(const char *dictionary, const char *key)
{
    const char *found = strstr(dictionary, key);

    if (!found)
        return "";
    found += strlen(key);
    found += strspn(found, "'\"");
    return found + strspn(found, ": ");
}

static int damaged(struct error *error)
{
    return error_input(error, "has a damaged header; write it again with numpy.save()");
}

static int parse_type(const char *value, struct dense_header *header, struct error *error)
{
    char code[16] = "";
    int64_t characters;

    if (value[0] == '[')
        return error_input(error, "holds records with named fields; save a plain array of numbers");
    if (!value[0] || !strchr("'\"", value[0]) || !value[1] || !strchr("<>|", value[1]))
        return damaged(error);

    memcpy(code, value + 2, MIN_OF(strcspn(value + 2, "'\""), sizeof code - 1));
    header->big_endian = value[1] == '>';

    for (size_t i = 0; i < COUNT_OF(number_types); i++) {
        if (strcmp(code, number_types[i].code) == 0) {
            header->type = number_types[i].type;
            return 0;
        }
    }
    if (code[0] == 'U' && text_to_integer(code + 1, &characters) && characters > 0 &&
        characters <= MAX_CHARACTERS) {
        header->type = NUMBER_U32;
        header->characters = (int)characters;
        return 0;
    }

    if (code[0] == 'O')
        return error_input(error, "holds pickled Python objects; convert the array with "
                                  "astype('float32'), or class names with astype(str)");
    return error_input(error,
                       "holds elements of the type '%s'; convert the array with "
                       "astype('float32'), or class names with astype(str)",
                       code);
}

static int parse_shape(const char *value, struct dense_header *header, struct error *error)
{
    if (*value++ != '(')
        return damaged(error);

    for (value += strspn(value, " "); isdigit((unsigned char)*value); header->rank++) {
        char *end;
        const int64_t extent = strtoll(value, &end, 10);

        if (header->rank < DENSE_MAX_AXES)
            header->extents[header->rank] = extent;
        /* Python 2 ended a long integer with L. */
        value = end + strspn(end, "L, ");
    }
    return *value == ')' ? 0 : damaged(error);
}

static int parse_dictionary(const char *text, struct dense_header *header, struct error *error)
{
    const char *order = find_value(text, "fortran_order");

    if (parse_type(find_value(text, "descr"), header, error) < 0)
        return -1;

    header->fortran = text_starts_with(order, "True");
    if (!header->fortran && !text_starts_with(order, "False"))
        return damaged(error);
    return parse_shape(find_value(text, "shape"), header, error);
}

int npy_read_header(struct stream *stream, struct dense_header *header, struct error *error)
{
    uint8_t start[8];
    uint32_t length = 0;

    if (dense_read(stream, start, sizeof start, error) < 0)
        return -1;
    if (memcmp(start, NPY_MAGIC, strlen(NPY_MAGIC)) != 0)
        return error_input(error, "%s holds no NumPy array; write it with numpy.savez()",
                           stream->path);
    if (start[6] < 1 || start[6] > 3)
        return error_input(error, "%s has version %d of the .npy format, and stint reads 1 to 3",
                           stream->path, start[6]);

    const size_t length_bytes = start[6] == 1 ? 2 : 4;
    if (dense_read(stream, &length, length_bytes, error) < 0)
        return -1;
    length = le32toh(length);
    if (length > MAX_HEADER_BYTES)
        return error_input(error, "%s has a header of over %d bytes; save a plain array of numbers",
                           stream->path, MAX_HEADER_BYTES);
    header->start = (int64_t)(sizeof start + length_bytes + length);

    char *text = memory_allocate(length + 1, 1, error);
    int result = text ? dense_read(stream, text, length, error) : -1;
    if (result == 0 && parse_dictionary(text, header, error) < 0) {
        error_prepend(error, "%s ", stream->path);
        result = -1;
    }
    free(text);
    return result;
}

static int open_npy(struct source *source, struct error *error)
{
    return dense_open(source, npy_read_header, error);
}

const struct source_type npy_source = {
    .name = "a NumPy file",
    .unit = "sample",
    .feature = FEATURE_CHANNELS,
    .recognise = recognise,
    .open = open_npy,
    .next = dense_next,
    .close = dense_close,
};
