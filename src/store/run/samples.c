#include "store/run/samples.h"

#include "base/file.h"
#include "base/h5_text.h"
#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

#define FORMAT "stint-samples"
#define VERSION 2
#define VERSION_WITHOUT_PANELS 1

enum column_kind {
    COLUMN_INTEGER,
    COLUMN_REAL,
    COLUMN_FLAG,
    COLUMN_TEXT
};

#define FIELD(name)                                                                                \
    offsetof(struct sample_prediction, name), sizeof(((struct sample_prediction *)NULL)->name)

/* A dataset in each sheet's group, and the field of a prediction that it holds. */
static const struct column {
    const char *name;
    enum column_kind kind;
    size_t offset;
    size_t size;
} columns[] = {
    {"index", COLUMN_INTEGER, FIELD(index)},
    {"name", COLUMN_TEXT, FIELD(name)},
    {"true", COLUMN_TEXT, FIELD(truth)},
    {"predicted", COLUMN_TEXT, FIELD(predicted)},
    {"probability", COLUMN_REAL, FIELD(probability)},
    {"wrong", COLUMN_FLAG, FIELD(wrong)},
};

union column_values {
    char bytes[MAX_SHOWN_SAMPLES * sizeof(double)];
    char *texts[MAX_SHOWN_SAMPLES];
};

struct reading {
    struct samples *samples;
    size_t capacity;
    struct error *error;
};

static hid_t number_type(enum column_kind kind)
{
    if (kind == COLUMN_FLAG)
        return H5T_NATIVE_UINT8;
    return kind == COLUMN_INTEGER ? H5T_NATIVE_INT64 : H5T_NATIVE_DOUBLE;
}

static char *field_of(const struct sample_sheet *sheet, size_t row, const struct column *column)
{
    return (char *)&sheet->predictions[row] + column->offset;
}

static int write_column(hid_t file, const struct sample_sheet *sheet, const struct column *column,
                        struct error *error)
{
    union column_values values;
    struct path name;

    for (size_t row = 0; row < sheet->count; row++)
        memcpy(values.bytes + row * column->size, field_of(sheet, row, column), column->size);

    if (path_format(&name, error, "/%s/%s", sheet->name, column->name) < 0)
        return -1;
    if (column->kind == COLUMN_TEXT)
        return h5_write_texts(file, name.text, (const char *const *)values.texts, sheet->count,
                              error);
    return h5_write(file, name.text, number_type(column->kind), 1, (hsize_t[]){sheet->count},
                    &values, error);
}

static const char *images_name(const struct sample_sheet *sheet)
{
    return sheet->has_panels ? "panels" : "images";
}

static int write_sheet(hid_t file, const struct sample_sheet *sheet, struct error *error)
{
    const hsize_t extents[] = {sheet->count, sheet->height, sheet->width, sheet->channels};
    struct path name;

    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        if (write_column(file, sheet, &columns[i], error) < 0)
            return -1;
    }

    if (!sheet->pixels)
        return 0;
    if (path_format(&name, error, "/%s/%s", sheet->name, images_name(sheet)) < 0)
        return -1;
    return h5_write(file, name.text, H5T_NATIVE_UINT8, 4, extents, sheet->pixels, error);
}

int samples_write(const struct samples *samples, const char *path, struct error *error)
{
    int version = VERSION_WITHOUT_PANELS;
    size_t size = 0;

    for (size_t i = 0; i < samples->count; i++)
        version = samples->sheets[i].has_panels ? VERSION : version;

    h5_lock();
    const hid_t file = h5_create(FORMAT, version, error);
    int result = file < 0 ? -1 : h5_set_integer(file, "step", samples->step, error);

    for (size_t i = 0; i < samples->count && result == 0; i++)
        result = write_sheet(file, &samples->sheets[i], error);

    void *image = result == 0 ? h5_image(file, &size, error) : NULL;
    h5_close(file);
    h5_unlock();

    result = image ? file_write(path, image, size, error) : -1;
    free(image);
    return result;
}

static int read_column(hid_t group, const struct sample_sheet *sheet, const struct column *column,
                       struct error *error)
{
    union column_values values = {0};
    const int result =
        column->kind == COLUMN_TEXT
            ? h5_read_texts(group, column->name, values.texts, sheet->count, error)
            : h5_read(group, column->name, number_type(column->kind), sheet->count, &values, error);

    for (size_t row = 0; row < sheet->count; row++) {
        if (column->kind == COLUMN_FLAG)
            values.bytes[row] = (char)(values.bytes[row] != 0);
        memcpy(field_of(sheet, row, column), values.bytes + row * column->size, column->size);
    }
    return result;
}

static int read_images(hid_t group, struct sample_sheet *sheet, struct error *error)
{
    hsize_t extents[H5S_MAX_RANK] = {0};
    const hid_t dataset = H5Dopen2(group, images_name(sheet), H5P_DEFAULT);
    const hid_t space = H5Dget_space(dataset);
    const int rank = H5Sget_simple_extent_dims(space, extents, NULL);

    h5_close(space);
    h5_close(dataset);
    if (rank != 4 || MIN_OF(extents[1], extents[2]) < 1 || extents[1] > SAMPLES_MAX_SIDE ||
        extents[2] > (hsize_t)SAMPLES_PANELS * (SAMPLES_MAX_SIDE + SAMPLES_PANEL_GAP) ||
        (extents[3] != 1 && extents[3] != 3))
        return -1;

    const size_t bytes = sheet->count * extents[1] * extents[2] * extents[3];
    sheet->height = (int)extents[1];
    sheet->width = (int)extents[2];
    sheet->channels = (int)extents[3];
    sheet->pixels = memory_allocate(bytes, 1, error);
    return sheet->pixels
               ? h5_read(group, images_name(sheet), H5T_NATIVE_UINT8, bytes, sheet->pixels, error)
               : -1;
}

static int read_sheet(hid_t group, struct sample_sheet *sheet, struct error *error)
{
    const int64_t count = h5_count(group, "index", error);

    if (count < 1 || count > MAX_SHOWN_SAMPLES)
        return -1;

    sheet->predictions = memory_allocate((size_t)count, sizeof *sheet->predictions, error);
    if (!sheet->predictions)
        return -1;

    sheet->count = (size_t)count;
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        if (read_column(group, sheet, &columns[i], error) < 0)
            return -1;
    }
    sheet->has_panels = h5_exists(group, "panels");
    return h5_exists(group, images_name(sheet)) ? read_images(group, sheet, error) : 0;
}

static herr_t take_sheet(hid_t file, const char *name, const H5L_info_t *link, void *context)
{
    struct reading *reading = context;
    struct samples *samples = reading->samples;

    (void)link;
    if (memory_reserve(&samples->sheets, &reading->capacity, samples->count + 1,
                       sizeof *samples->sheets, reading->error) < 0)
        return -1;

    struct sample_sheet *sheet = &samples->sheets[samples->count++];
    *sheet = (struct sample_sheet){.name = text_format(reading->error, "%s", name)};

    const hid_t group = H5Gopen2(file, name, H5P_DEFAULT);
    const int result = sheet->name && group >= 0 ? read_sheet(group, sheet, reading->error) : -1;
    h5_close(group);
    return result;
}

int samples_read(struct samples *samples, const char *path, struct error *error)
{
    struct reading reading = {samples, 0, error};

    if (!file_exists(path))
        return 0;

    h5_lock();
    const hid_t file = h5_open_format(path, FORMAT, VERSION, error);
    int result = file < 0 ? -1 : h5_get_integer(file, "step", &samples->step, error);

    /* A sheet may have a better message. */
    if (result == 0) {
        error_describe(error, STINT_BAD_INPUT, "%s is damaged; remove it", path);
        if (H5Literate(file, H5_INDEX_NAME, H5_ITER_INC, NULL, take_sheet, &reading) < 0)
            result = -1;
    }
    h5_close(file);
    h5_unlock();
    return result;
}

void samples_clear(struct samples *samples)
{
    for (size_t i = 0; i < samples->count; i++) {
        const struct sample_sheet *sheet = &samples->sheets[i];

        for (size_t row = 0; row < sheet->count; row++) {
            free(sheet->predictions[row].name);
            free(sheet->predictions[row].truth);
            free(sheet->predictions[row].predicted);
        }
        free(sheet->predictions);
        free(sheet->pixels);
        free(sheet->name);
    }
    free(samples->sheets);
    *samples = (struct samples){0};
}
