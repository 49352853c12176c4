#include "data/read/inputs.h"

#include "base/memory.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

static int check_finite(const struct catalog *catalog, const struct rows *rows, const float *values,
                        struct error *error)
{
    const size_t row_values = form_input_bytes(&catalog->summary.facts.form) / sizeof *values;
    const size_t count = (size_t)rows->count * row_values;
    int all_finite = 1;
    size_t place = 0;

    /* Without a branch, so that it vectorises. */
    for (size_t i = 0; i < count; i++)
        all_finite &= fabsf(values[i]) <= FLT_MAX;
    if (all_finite)
        return 0;

    while (isfinite(values[place]))
        place++;
    error_describe(error, STINT_BAD_INPUT,
                   "has %s as its value %zu, but inputs must be finite; fill it in, or remove the "
                   "sample",
                   isnan(values[place]) ? "NaN or a missing value" : "infinity",
                   place % row_values);
    catalog_blame(catalog, rows->shard, PART_INPUT, rows->first + (int64_t)(place / row_values),
                  error);
    return -1;
}

static int allocate(struct page *page, size_t size, struct error *error)
{
    size_t capacity = 0;

    page->size = size;
    return memory_reserve(&page->bytes, &capacity, size, 1, error);
}

static int read_raw(const struct catalog *catalog, const struct rows *rows, struct open_file *file,
                    struct page *page, struct error *error)
{
    const struct sample_form *form = &catalog->summary.facts.form;
    const struct array_source source = catalog_source(catalog, rows->shard, PART_INPUT, file);
    const enum number_type type = form->element == ELEMENT_U8 ? NUMBER_U8 : NUMBER_F32;

    if (allocate(page, (size_t)rows->count * form_input_bytes(form), error) < 0 ||
        row_layout_read(&catalog->summary.layout, &source, rows->first, rows->count, type,
                        page->bytes, error) < 0)
        return -1;
    return type == NUMBER_U8 ? 0 : check_finite(catalog, rows, (float *)page->bytes, error);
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
              size <= SET_MOST_SAMPLE_VALUES)) {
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

int inputs_read(const struct catalog *catalog, const struct rows *rows, struct page *page,
                struct error *error)
{
    struct open_file *file = catalog_take(catalog, rows->shard, error);

    if (!file)
        return -1;

    const int result = catalog->summary.facts.encoded
                           ? read_encoded(catalog, rows, file, page, error)
                           : read_raw(catalog, rows, file, page, error);

    files_give_back(catalog->files, file);
    if (result < 0) {
        free(page->bytes);
        *page = (struct page){0};
    }
    return result;
}

const void *inputs_at(const struct catalog *catalog, const struct page *page, int64_t index,
                      size_t *bytes)
{
    const size_t *starts = (const size_t *)page->bytes;

    if (catalog->summary.facts.encoded) {
        *bytes = starts[index + 1] - starts[index];
        return page->bytes + starts[index];
    }
    *bytes = form_input_bytes(&catalog->summary.facts.form);
    return page->bytes + (size_t)index * *bytes;
}
