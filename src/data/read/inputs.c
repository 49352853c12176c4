#include "data/read/inputs.h"

#include "base/memory.h"
#include "data/read/conventions.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

static size_t row_values(const struct catalog *catalog)
{
    const struct sample_shape *shape = &catalog->summary.facts.shape;

    return sample_input_bytes(shape) / element_bytes(sample_element(shape));
}

/* `place` counts the values of the rows. */
static int refuse_value(const struct catalog *catalog, const struct rows *rows, size_t place,
                        double value, struct error *error)
{
    error_describe(error, STINT_BAD_INPUT,
                   "has %s as its value %zu, but inputs must be finite; fill it in, or remove the "
                   "sample",
                   isinf(value) ? "infinity" : "NaN or a missing value",
                   place % row_values(catalog));
    if (!isinf(value) && catalog->options.conventions == CONVENTIONS_ALL &&
        (!isnan(value) || rows->shard->arrays[PART_INPUT].format.has_gaps))
        error_append(error, ". netCDF's fill values and the dataset's attributes, such as "
                            "_FillValue and valid_range, say what is missing; "
                            "data.conventions=basic heeds fewer of them");
    catalog_blame(catalog, rows->shard, PART_INPUT,
                  rows->first + (int64_t)(place / row_values(catalog)), error);
    return -1;
}

static int check_floats(const struct catalog *catalog, const struct rows *rows, const float *values,
                        struct error *error)
{
    const size_t count = (size_t)rows->count * row_values(catalog);
    const float fill =
        catalog->options.conventions == CONVENTIONS_ALL ? CONVENTIONS_FLOAT_FILL : NAN;
    int all_sound = 1;
    size_t place = 0;

    /* Without a branch, so that it vectorises. */
    for (size_t i = 0; i < count; i++)
        all_sound &= (fabsf(values[i]) <= FLT_MAX) & (values[i] != fill);
    if (all_sound)
        return 0;

    while (isfinite(values[place]) && values[place] != fill)
        place++;
    return refuse_value(catalog, rows, place, values[place], error);
}

static int check_bytes(const struct catalog *catalog, const struct rows *rows,
                       const uint8_t *values, struct error *error)
{
    const struct number_format *format = &rows->shard->arrays[PART_INPUT].format;
    const size_t count = format->has_gaps ? (size_t)rows->count * row_values(catalog) : 0;

    for (size_t i = 0; i < count; i++) {
        if (number_is_missing(format, values[i]))
            return refuse_value(catalog, rows, i, NAN, error);
    }
    return 0;
}

static int allocate(struct page *page, size_t size, struct error *error)
{
    size_t capacity = 0;

    page->size = size;
    return memory_reserve(&page->bytes, &capacity, size, 1, error);
}

static int read_as(const struct catalog *catalog, const struct rows *rows, struct open_file *file,
                   enum number_type type, struct page *page, struct error *error)
{
    const struct array_source source = catalog_source(catalog, rows->shard, PART_INPUT, file);

    if (allocate(page, (size_t)rows->count * row_values(catalog) * number_bytes(type), error) < 0)
        return -1;
    return row_layout_read(&catalog->summary.layout, &source, rows->first, rows->count, type,
                           page->bytes, error);
}

static int read_centred(const struct catalog *catalog, const struct rows *rows,
                        struct open_file *file, struct page *page, struct error *error)
{
    const size_t channels = (size_t)sample_channels(&catalog->summary.facts.shape);
    const size_t count = (size_t)rows->count * row_values(catalog);
    const double *origins = catalog->origins[PART_INPUT];
    struct page exact = {0};
    const bool read = read_as(catalog, rows, file, NUMBER_F64, &exact, error) == 0 &&
                      allocate(page, count * sizeof(float), error) == 0;

    for (size_t start = 0; read && start < count; start += channels) {
        const double *from = (const double *)exact.bytes + start;
        float *to = (float *)page->bytes + start;

        for (size_t channel = 0; channel < channels; channel++)
            to[channel] = (float)(from[channel] - origins[channel]);
    }
    free(exact.bytes);
    return read ? 0 : -1;
}

/* Exact values leave out what the rules have made up. */
static int read_features(const struct catalog *catalog, const struct rows *rows,
                         struct open_file *file, bool exact, struct page *page, struct error *error)
{
    const struct array_source source = catalog_source(catalog, rows->shard, PART_INPUT, file);
    const size_t columns = (size_t)array_row_values(source.array);
    const size_t width = row_values(catalog);
    const double *origins = catalog->origins[PART_INPUT];
    double *stored = memory_allocate((size_t)rows->count * columns + width, sizeof *stored, error);
    const bool read =
        stored &&
        allocate(page, (size_t)rows->count * width * (exact ? sizeof(double) : sizeof(float)),
                 error) == 0 &&
        row_layout_read(&catalog->summary.layout, &source, rows->first, rows->count, NUMBER_F64,
                        stored, error) == 0;

    for (size_t row = 0; read && row < (size_t)rows->count; row++) {
        double *features = stored + (size_t)rows->count * columns;

        if (exact) {
            encoder_pick_quantities(catalog->encoder, stored + row * columns,
                                    (double *)page->bytes + row * width);
            continue;
        }
        encoder_apply(catalog->encoder, stored + row * columns, features);
        for (size_t i = 0; i < width; i++)
            ((float *)page->bytes)[row * width + i] =
                (float)(origins ? features[i] - origins[i] : features[i]);
    }
    free(stored);
    if (!read)
        return -1;
    return exact ? 0 : check_floats(catalog, rows, (const float *)page->bytes, error);
}

static int read_raw(const struct catalog *catalog, const struct rows *rows, struct open_file *file,
                    struct page *page, struct error *error)
{
    if (sample_element(&catalog->summary.facts.shape) == ELEMENT_U8)
        return read_as(catalog, rows, file, NUMBER_U8, page, error) < 0
                   ? -1
                   : check_bytes(catalog, rows, (const uint8_t *)page->bytes, error);

    const int result = catalog->origins[PART_INPUT]
                           ? read_centred(catalog, rows, file, page, error)
                           : read_as(catalog, rows, file, NUMBER_F32, page, error);
    return result < 0 ? -1 : check_floats(catalog, rows, (const float *)page->bytes, error);
}

static int read_offsets(const struct catalog *catalog, const struct rows *rows,
                        struct open_file *file, double *offsets, struct error *error)
{
    const struct array_source source = catalog_source(catalog, rows->shard, PART_OFFSETS, file);
    const double end = (double)array_rows(&rows->shard->arrays[PART_INPUT]);

    if (array_read(&source, rows->first, rows->count + 1, NUMBER_F64, offsets, error) < 0)
        return -1;

    for (int64_t i = 0; i < rows->count; i++) {
        const double size = offsets[i + 1] - offsets[i];

        if (!(offsets[i] >= 0 && offsets[i + 1] <= end && size >= 0 &&
              size <= SET_MAX_SAMPLE_VALUES)) {
            error_describe(error, STINT_BAD_INPUT, "does not lead to an image; pack it again");
            catalog_blame(catalog, rows->shard, PART_OFFSETS, rows->first + i, error);
            return -1;
        }
    }
    return 0;
}

/* The page begins with where in it each file begins, and where the last one ends. */
static int read_encoded(const struct catalog *catalog, const struct rows *rows,
                        struct open_file *file, struct page *page, struct error *error)
{
    const struct array_source source = catalog_source(catalog, rows->shard, PART_INPUT, file);
    const size_t table_bytes = (size_t)(rows->count + 1) * sizeof(size_t);
    double *offsets = memory_allocate((size_t)rows->count + 1, sizeof *offsets, error);
    int result = offsets ? read_offsets(catalog, rows, file, offsets, error) : -1;

    if (result == 0) {
        const int64_t start = (int64_t)offsets[0];
        const int64_t bytes = (int64_t)offsets[rows->count] - start;

        result = allocate(page, table_bytes + (size_t)bytes, error);
        for (int64_t i = 0; result == 0 && i <= rows->count; i++)
            ((size_t *)page->bytes)[i] = table_bytes + (size_t)((int64_t)offsets[i] - start);
        if (result == 0)
            result = array_read(&source, start, bytes, NUMBER_U8, page->bytes + table_bytes, error);
    }
    free(offsets);
    return result;
}

int inputs_read(const struct catalog *catalog, const struct rows *rows, bool exact,
                struct page *page, struct error *error)
{
    struct open_file *file = catalog_take(catalog, rows->shard, error);

    if (!file)
        return -1;

    const int result = catalog->summary.facts.encoded
                           ? read_encoded(catalog, rows, file, page, error)
                       : catalog->encoder ? read_features(catalog, rows, file, exact, page, error)
                       : exact            ? read_as(catalog, rows, file, NUMBER_F64, page, error)
                                          : read_raw(catalog, rows, file, page, error);

    if (catalog_give_back(catalog, file, result, error) == 0)
        return 0;
    free(page->bytes);
    *page = (struct page){0};
    return -1;
}

const void *inputs_at(const struct catalog *catalog, const struct page *page, int64_t index,
                      size_t *bytes)
{
    const size_t *starts = (const size_t *)page->bytes;

    if (catalog->summary.facts.encoded) {
        *bytes = starts[index + 1] - starts[index];
        return page->bytes + starts[index];
    }
    *bytes = sample_input_bytes(&catalog->summary.facts.shape);
    return page->bytes + (size_t)index * *bytes;
}
