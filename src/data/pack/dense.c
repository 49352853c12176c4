#include "data/pack/dense.h"

#include "base/memory.h"
#include "base/text.h"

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
    MOST_CHANNELS_GUESSED = 4
};

struct dense {
    struct stream stream;
    struct dense_header header;
    size_t values;     /* in one sample */
    size_t extents[3]; /* of one sample, as it is delivered */
    size_t strides[3]; /* in the block, in elements */
    bool verbatim;     /* a sample in the block is what is delivered */

    uint8_t *block;
    size_t block_room; /* in samples */
    int64_t block_first;
    int64_t block_end;
    int64_t next;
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

static int refuse_shape(const struct dense *array, const char *problem, struct error *error)
{
    const struct dense_header *header = &array->header;

    error_describe(error, STINT_BAD_INPUT, "%s has the shape (", array->stream.path);
    for (int axis = 0; axis < MIN_OF(header->rank, DENSE_MOST_AXES); axis++)
        error_append(error, "%s%" PRId64, axis > 0 ? ", " : "", header->extents[axis]);
    error_append(error, "%s), %s", header->rank > DENSE_MOST_AXES ? ", ..." : "", problem);
    return -1;
}

static int check_shape(struct dense *array, enum source_parts parts, struct error *error)
{
    const struct dense_header *header = &array->header;
    double values = 1;

    if (header->rank < 1 || header->rank > DENSE_MOST_AXES)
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
    if (values > SOURCE_MOST_VALUES) {
        refuse_shape(array, "and one sample may have at most ", error);
        error_append(error, "%s values", text_count(SOURCE_MOST_VALUES).text);
        return -1;
    }
    if (values * (double)header->extents[0] * header->bytes > 0x1p62)
        return refuse_shape(array, "which no file can hold; its header is damaged", error);
    if (header->kind == NUMBER_TEXT && (parts != SOURCE_LABELS || values > 1))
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
    return extent == 1 || extent == 3 ? 2 : extent <= MOST_CHANNELS_GUESSED;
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
    const size_t fitting = MAX_OF(budget / (array->values * header->bytes), 1);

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
    struct dense *array = memory_allocate(1, sizeof *array, error);
    const bool labels = source->parts == SOURCE_LABELS;

    source->state = array;
    if (!array || stream_open(&array->stream, source->path.text, error) < 0 ||
        read_header(&array->stream, &array->header, error) < 0 ||
        check_shape(array, source->parts, error) < 0)
        return -1;

    const struct dense_header *header = &array->header;
    const int channels_first =
        labels ? 0 : has_channels_first(array, source->options->channels_first, error);
    if (channels_first < 0)
        return -1;
    plan_block(array, channels_first);

    const bool bytes = header->kind == NUMBER_UNSIGNED && header->bytes == 1;
    const bool floats = header->kind == NUMBER_FLOAT && header->bytes == 4;
    source->encoding = bytes ? INPUT_BYTES : INPUT_FLOATS;
    source->rank = header->rank > 2 ? 3 : 1;
    source->label_width = labels ? (int)array->values : 0;
    for (int axis = 0; axis < source->rank; axis++)
        source->extents[axis] = (int)array->extents[axis];
    array->verbatim = !labels && !header->fortran && !channels_first &&
                      (bytes || (floats && header->big_endian == (BYTE_ORDER == BIG_ENDIAN)));

    array->block = memory_allocate(array->block_room * array->values, header->bytes, error);
    array->delivered = memory_allocate(array->values + 1, MAX_OF(header->bytes, 8), error);
    return array->block && array->delivered ? 0 : -1;
}

void dense_close(struct source *source)
{
    struct dense *array = source->state;

    stream_close(&array->stream);
    free(array->block);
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
        return dense_read(&array->stream, array->block, samples * array->values * header->bytes,
                          error);

    for (size_t value = 0; value < array->values; value++) {
        const int64_t element = (int64_t)value * total + array->next;
        uint8_t *place = array->block + value * array->block_room * header->bytes;

        if (stream_seek(&array->stream, header->start + element * header->bytes, error) < 0 ||
            dense_read(&array->stream, place, samples * header->bytes, error) < 0)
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

static uint64_t load_bits(const uint8_t *element, int bytes, bool big_endian)
{
    uint64_t bits = 0;

    for (int i = 0; i < bytes; i++)
        bits = bits << 8 | element[big_endian ? i : bytes - 1 - i];
    return bits;
}

static double load_number(const struct dense_header *header, const uint8_t *element)
{
    const uint64_t bits = load_bits(element, header->bytes, header->big_endian);
    const int unused = 64 - 8 * header->bytes;

    if (header->kind == NUMBER_UNSIGNED)
        return (double)bits;
    if (header->kind == NUMBER_SIGNED)
        return (double)((int64_t)(bits << unused) >> unused);

    if (header->bytes == 2) {
        const int exponent = (int)(bits >> 10 & 31);
        const int fraction = (int)(bits & 1023);
        const double size =
            exponent == 0 ? ldexp(fraction, -24) : ldexp(fraction + 1024, exponent - 25);

        return copysign(exponent < 31 ? size : fraction ? NAN : INFINITY, bits >> 15 ? -1 : 1);
    }

    const union {
        uint32_t bits;
        float value;
    } narrow = {(uint32_t)bits};
    const union {
        uint64_t bits;
        double value;
    } wide = {bits};
    return header->bytes == 4 ? narrow.value : wide.value;
}

static int refuse_number(const struct source *source, double number, struct error *error)
{
    error_describe(error, STINT_BAD_INPUT,
                   "%g is not a finite float32; replace the value, or remove the sample", number);
    return source_locate(source, source->position, error);
}

static int check_floats(const struct source *source, const float *values, size_t count,
                        struct error *error)
{
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(values[i]))
            return refuse_number(source, values[i], error);
    }
    return 0;
}

static int convert(const struct source *source, const uint8_t *first, struct error *error)
{
    const struct dense *array = source->state;
    size_t done = 0;

    for (size_t row = 0; row < array->extents[0]; row++) {
        for (size_t column = 0; column < array->extents[1]; column++) {
            for (size_t channel = 0; channel < array->extents[2]; channel++, done++) {
                const size_t element = row * array->strides[0] + column * array->strides[1] +
                                       channel * array->strides[2];
                const double number =
                    load_number(&array->header, first + element * array->header.bytes);

                if (!(fabs(number) <= FLT_MAX))
                    return refuse_number(source, number, error);
                if (source->parts == SOURCE_LABELS)
                    ((double *)array->delivered)[done] = number;
                else if (source->encoding == INPUT_BYTES)
                    ((uint8_t *)array->delivered)[done] = (uint8_t)number;
                else
                    ((float *)array->delivered)[done] = (float)number;
            }
        }
    }
    return 0;
}

/* UTF-8 never takes more room than UTF-32. What is no character gives bytes that are refused as a
 * class name. */
static void convert_text(const struct dense *array, const uint8_t *element)
{
    static const uint8_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    uint8_t *text = array->delivered;

    for (int i = 0; i < array->header.bytes; i += 4) {
        const uint64_t code = load_bits(element + i, 4, array->header.big_endian);
        int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

        *text++ = code > 0x10ffff ? 0xff : leads[following] | code >> 6 * following;
        while (following-- > 0)
            *text++ = 0x80 | (code >> 6 * following & 0x3f);
    }
    *text = '\0';
}

int dense_next(struct source *source, struct source_sample *sample, struct error *error)
{
    struct dense *array = source->state;
    const struct dense_header *header = &array->header;

    if (array->next == header->extents[0])
        return check_end(array, error);
    if (array->next == array->block_end && read_block(array, error) < 0)
        return -1;

    const size_t step = header->bytes * (header->fortran ? 1 : array->values);
    const uint8_t *first = array->block + (array->next - array->block_first) * step;
    source->position = array->next++;

    if (header->kind == NUMBER_TEXT) {
        convert_text(array, first);
        sample->label.text = array->delivered;
        return 1;
    }
    if (!array->verbatim && convert(source, first, error) < 0)
        return -1;

    if (source->parts == SOURCE_LABELS) {
        sample->label.values = array->delivered;
        return 1;
    }
    sample->input = array->verbatim ? first : array->delivered;
    sample->size = array->values * (source->encoding == INPUT_BYTES ? 1 : sizeof(float));
    if (array->verbatim && source->encoding == INPUT_FLOATS &&
        check_floats(source, sample->input, array->values, error) < 0)
        return -1;
    return 1;
}
