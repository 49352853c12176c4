#include "data/pack/dense.h"

#include "base/memory.h"
#include "base/text.h"
#include "data/read/layout.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* Read at once. In Fortran order every block costs a pass over the file. */
    BLOCK_BYTES = 1 << 16,
    FORTRAN_BLOCK_BYTES = 1 << 26,
    MAX_CHANNELS_GUESSED = 4
};

struct dense {
    struct stream stream;
    struct dense_header header;
    size_t element_bytes;
    size_t values;     /* in one sample */
    size_t extents[3]; /* of one sample, as it is delivered */
    size_t strides[3]; /* in the block, in elements */
    bool in_order;     /* so those strides are the plain ones */

    uint8_t *block;
    size_t block_room; /* in samples */
    int64_t block_first;
    int64_t block_end;
    int64_t next;
    uint8_t *gathered;
    void *delivered;
};

int dense_read(struct stream *stream, void *bytes, size_t size, struct error *error)
{
    const int64_t read = stream_read(stream, bytes, size, error);

    if (read >= 0 && (size_t)read < size)
        return error_input(error,
                           "%s is truncated: it is shorter than its header says; copy or "
                           "download it again",
                           stream->path);
    return read < 0 ? -1 : 0;
}

void dense_describe_shape(const char *path, const struct dense_header *header, struct error *error)
{
    error_describe(error, STINT_BAD_INPUT, "%s has the shape (", path);
    for (int axis = 0; axis < MIN_OF(header->rank, DENSE_MAX_AXES); axis++)
        error_append(error, "%s%" PRId64, axis > 0 ? ", " : "", header->extents[axis]);
    error_append(error, "%s), ", header->rank > DENSE_MAX_AXES ? ", ..." : "");
}

static int refuse_shape(const struct dense *array, const char *problem, struct error *error)
{
    dense_describe_shape(array->stream.path, &array->header, error);
    error_append(error, "%s", problem);
    return -1;
}

static int check_shape(struct dense *array, enum source_parts parts, struct error *error)
{
    const struct dense_header *header = &array->header;
    double values = 1;

    array->element_bytes = number_bytes(header->type) * MAX_OF(header->characters, 1);
    if (header->rank < 1 || header->rank > DENSE_MAX_AXES)
        return refuse_shape(array,
                            "but samples come as (N), (N, F), (N, H, W), (N, H, W, C) or "
                            "(N, C, H, W)",
                            error);
    if (parts == SOURCE_LABELS && header->rank > 2)
        return refuse_shape(array,
                            "but labels come as (N) or (N, K); are samples and labels "
                            "swapped?",
                            error);

    for (int axis = 1; axis < header->rank; axis++)
        values *= (double)header->extents[axis];
    if (values == 0 || header->extents[0] == 0)
        return refuse_shape(array, "and so is empty", error);
    if (values > SOURCE_MAX_VALUES) {
        refuse_shape(array, "and one sample may have at most ", error);
        error_append(error, "%s values", text_count(SOURCE_MAX_VALUES).text);
        return -1;
    }
    if (values * (double)header->extents[0] * array->element_bytes > 0x1p62)
        return refuse_shape(array, "which no file can hold; its header is damaged", error);
    if (header->characters > 0 && (parts != SOURCE_LABELS || values > 1))
        return refuse_shape(array,
                            "and holds text, which can only be a class name for each "
                            "sample",
                            error);

    array->values = (size_t)values;
    return 0;
}

/* How sure it is that an axis of this length holds an image's channels. */
static int likeness_to_channels(int64_t extent)
{
    return extent == 1 || extent == 3 ? 2 : extent <= MAX_CHANNELS_GUESSED;
}

/* With an axis of channels, N,L,C and N,C,L are signals: images of 1 x L. */
static void add_height(struct dense_header *header, enum source_choice channels_first)
{
    header->extents[3] = header->extents[2];
    header->extents[2] = channels_first == CHOICE_YES ? 1 : header->extents[1];
    header->extents[1] = channels_first == CHOICE_YES ? header->extents[1] : 1;
    header->rank = 4;
}

/* Returns 1 for N,C,H,W, and 0 for any other shape. */
static int has_channels_first(const struct dense *array, enum source_choice given,
                              struct error *error)
{
    const struct dense_header *header = &array->header;

    if (header->rank < 4)
        return given == CHOICE_OPEN ? 0
                                    : refuse_shape(array,
                                                   "with no axis of channels; leave "
                                                   "out --channels",
                                                   error);
    if (given != CHOICE_OPEN)
        return given == CHOICE_YES;

    const int first = likeness_to_channels(header->extents[1]);
    const int last = likeness_to_channels(header->extents[3]);
    if (first == last)
        return refuse_shape(array,
                            "which may be (N, H, W, C) or (N, C, H, W); say which with "
                            "--channels last or --channels first",
                            error);
    return first > last;
}

/* A block keeps the file's order, as an array of `block_room` samples would have it. */
static void plan_block(struct dense *array, bool channels_first)
{
    const struct dense_header *header = &array->header;
    const size_t budget = header->fortran ? FORTRAN_BLOCK_BYTES : BLOCK_BYTES;
    const size_t fitting = MAX_OF(budget / (array->values * array->element_bytes), 1);

    array->in_order = !header->fortran && !channels_first;
    array->block_room = MIN_OF(fitting, (size_t)header->extents[0]);

    size_t stride = header->fortran ? array->block_room : 1;
    for (int i = 0; i < 3; i++) {
        const int axis = header->fortran ? i : 2 - i;
        const int delivered = channels_first ? (axis + 2) % 3 : axis;

        array->extents[delivered] = axis + 1 < header->rank ? header->extents[axis + 1] : 1;
        array->strides[delivered] = stride;
        stride *= array->extents[delivered];
    }
}

int dense_open(struct source *source, dense_header_reader *read_header, struct error *error)
{
    struct stream stream;

    if (stream_open(&stream, source->path.text, error) < 0)
        return -1;
    return dense_adopt(source, &stream, read_header, error);
}

int dense_adopt(struct source *source, struct stream *stream, dense_header_reader *read_header,
                struct error *error)
{
    struct dense *array = memory_allocate(1, sizeof *array, error);
    const bool labels = source->parts == SOURCE_LABELS;

    source->state = array;
    if (!array) {
        stream_close(stream);
        return -1;
    }
    array->stream = *stream;
    if (read_header(&array->stream, &array->header, error) < 0 ||
        check_shape(array, source->parts, error) < 0)
        return -1;

    if (array->header.rank == 3 && source->options->channels_first != CHOICE_OPEN)
        add_height(&array->header, source->options->channels_first);

    const struct dense_header *header = &array->header;
    const int channels_first =
        labels ? 0 : has_channels_first(array, source->options->channels_first, error);
    if (channels_first < 0)
        return -1;
    plan_block(array, channels_first);

    source->encoding = header->type == NUMBER_U8 ? INPUT_BYTES : INPUT_FLOATS;
    source->has_doubles = header->type != NUMBER_F32 && number_bytes(header->type) >= sizeof(float);
    source->rank = header->rank > 2 ? 3 : 1;
    source->may_be_signal =
        header->rank == 3 && layout_may_be_signal(header->extents[1], header->extents[2]);
    source->label_width = labels ? (int)array->values : 0;
    for (int axis = 0; axis < source->rank; axis++)
        source->extents[axis] = (int)array->extents[axis];

    array->block = memory_allocate(array->block_room * array->values, array->element_bytes, error);
    array->gathered = memory_allocate(array->values, array->element_bytes, error);
    array->delivered =
        memory_allocate(array->values + 1, MAX_OF(array->element_bytes, sizeof(double)), error);
    return array->block && array->gathered && array->delivered ? 0 : -1;
}

void dense_close(struct source *source)
{
    struct dense *array = source->state;

    stream_close(&array->stream);
    free(array->block);
    free(array->gathered);
    free(array->delivered);
    free(array);
}

static int read_block(struct dense *array, struct error *error)
{
    const struct dense_header *header = &array->header;
    const int64_t total = header->extents[0];
    const size_t samples = MIN_OF(array->block_room, (size_t)(total - array->next));

    array->block_first = array->next;
    array->block_end = array->next + (int64_t)samples;
    if (!header->fortran)
        return dense_read(&array->stream, array->block,
                          samples * array->values * array->element_bytes, error);

    for (size_t value = 0; value < array->values; value++) {
        const int64_t element = (int64_t)value * total + array->next;
        uint8_t *place = array->block + value * array->block_room * array->element_bytes;

        if (stream_seek(&array->stream, header->start + element * array->element_bytes, error) <
                0 ||
            dense_read(&array->stream, place, samples * array->element_bytes, error) < 0)
            return -1;
    }
    return 0;
}

/* Reading past the last element also makes zlib compare its checksum. */
static int check_end(struct dense *array, struct error *error)
{
    char byte;
    const int64_t read = stream_read(&array->stream, &byte, 1, error);

    if (read > 0)
        return refuse_shape(array,
                            "but more bytes follow; it is damaged, or holds several arrays, "
                            "which need a file each",
                            error);
    return (int)read;
}

/* Copies a sample's elements out of the block, in the order in which they are delivered. */
static const uint8_t *gather(const struct dense *array, const uint8_t *first)
{
    uint8_t *next = array->gathered;

    for (size_t row = 0; row < array->extents[0]; row++) {
        for (size_t column = 0; column < array->extents[1]; column++) {
            for (size_t channel = 0; channel < array->extents[2]; channel++) {
                const size_t element = row * array->strides[0] + column * array->strides[1] +
                                       channel * array->strides[2];

                next = mempcpy(next, first + element * array->element_bytes, array->element_bytes);
            }
        }
    }
    return array->gathered;
}

static void convert(const struct dense *array, const uint8_t *stored, size_t count,
                    enum number_type type, void *values)
{
    const struct number_format format = {
        .type = array->header.type,
        .swapped =
            array->element_bytes > 1 && array->header.big_endian != (BYTE_ORDER == BIG_ENDIAN),
    };

    number_convert(&format, stored, count, type, values);
}

/* UTF-8 never takes more room than UTF-32. What is no character gives a byte that is refused in a
 * class name. */
static void convert_text(const struct dense *array, const uint8_t *stored)
{
    static const uint8_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    uint8_t *text = array->delivered;

    for (int i = 0; i < array->header.characters; i++) {
        double number;

        convert(array, stored + i * sizeof(uint32_t), 1, NUMBER_F64, &number);

        const uint32_t code = (uint32_t)number;
        int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

        *text++ = code > 0x10ffff ? 0xff : leads[following] | code >> 6 * following;
        while (following-- > 0)
            *text++ = 0x80 | (code >> 6 * following & 0x3f);
    }
    *text = '\0';
}

static int check_finite(const struct source *source, enum number_type type, struct error *error)
{
    const struct dense *array = source->state;

    for (size_t i = 0; type != NUMBER_U8 && i < array->values; i++) {
        const double value = type == NUMBER_F64 ? ((const double *)array->delivered)[i]
                                                : ((const float *)array->delivered)[i];

        if (!(fabs(value) <= FLT_MAX)) {
            error_describe(error, STINT_BAD_INPUT,
                           "a value is %s; replace it, or remove the sample",
                           isnan(value) ? "NaN" : "infinite, or too large for float32");
            return source_locate(source, source->position, error);
        }
    }
    return 0;
}

static int deliver(const struct source *source, const uint8_t *stored, struct source_sample *sample,
                   struct error *error)
{
    const struct dense *array = source->state;
    enum number_type type = source->encoding == INPUT_BYTES    ? NUMBER_U8
                            : source->encoding == INPUT_FLOATS ? NUMBER_F32
                                                               : NUMBER_F64;

    if (array->header.characters > 0) {
        convert_text(array, stored);
        sample->label.text = array->delivered;
        return 0;
    }

    if (source->parts == SOURCE_LABELS) {
        type = NUMBER_F64;
        sample->label.values = array->delivered;
    } else {
        sample->input = array->delivered;
        sample->size = array->values * number_bytes(type);
    }
    convert(array, stored, array->values, type, array->delivered);
    return check_finite(source, type, error);
}

int dense_next(struct source *source, struct source_sample *sample, struct error *error)
{
    struct dense *array = source->state;
    const struct dense_header *header = &array->header;

    if (array->next == header->extents[0])
        return check_end(array, error);
    if (array->next == array->block_end && read_block(array, error) < 0)
        return -1;

    const size_t step = array->element_bytes * (header->fortran ? 1 : array->values);
    const uint8_t *first = array->block + (array->next - array->block_first) * step;

    source->position = array->next++;
    return deliver(source, array->in_order ? first : gather(array, first), sample, error) < 0 ? -1
                                                                                              : 1;
}
