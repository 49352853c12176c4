/* Predictions as HDF5: datasets that grow a block of samples at a time. */
#include "store/predictions/hdf5.h"

#include "base/h5_text.h"
#include "store/predictions/format.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define FORMAT "stint-predictions"
#define UNDECIDED (-1)

enum {
    BLOCK_BYTES = 1 << 18,
    MAX_BLOCK_SAMPLES = 1024,
    METADATA_BYTES = 1 << 20 /* that HDF5 may cache, which the names count among */
};

enum part {
    PART_NAMES,
    PART_VALUES,
    PART_DECISIONS, /* real values have none */
    PART_FEATURES,
    PART_TRUTH,
    PART_COUNT
};

struct column {
    hid_t dataset;
    hid_t type;
    struct shape row; /* of one sample */
    void *block;
};

struct growing {
    const struct label_names *label_names;
    hid_t file;
    struct column columns[PART_COUNT];
    hsize_t room; /* samples in a block */
    hsize_t held;
    hsize_t written;
    bool failed;
};

static herr_t find_addition(hid_t file, const char *name, const H5L_info_t *link, void *context)
{
    static const char *const own[] = {"name",         "predicted", "probabilities", "class_names",
                                      "target_names", "features",  "true"};

    (void)link;
    (void)context;
    for (size_t i = 0; i < COUNT_OF(own); i++) {
        if (strcmp(name, own[i]) == 0)
            return 0;
    }

    /* The coordinates of masks and fields. */
    return H5Aexists_by_name(file, name, "CLASS", H5P_DEFAULT) <= 0;
}

bool hdf5_predictions_recognise(const char *path, const struct label_names *label_names)
{
    struct error ignored;

    (void)label_names;
    h5_lock();
    const hid_t file = h5_open_format(path, FORMAT, PREDICTIONS_DENSE_VERSION, &ignored);
    const bool own = file >= 0 && H5Literate(file, H5_INDEX_NAME, H5_ITER_NATIVE, NULL,
                                             find_addition, NULL) == 0;
    h5_close(file);
    h5_unlock();
    return own;
}

struct extents {
    hsize_t sides[MAX_RANK + 1];
};

static struct extents extents_of(hsize_t samples, struct shape row)
{
    struct extents extents = {{samples}};

    for (int axis = 0; axis < row.rank; axis++)
        extents.sides[axis + 1] = (hsize_t)row.extents[axis];
    return extents;
}

/* The column keeps the type. */
static bool add_array(struct growing *growing, enum part part, const char *name, hid_t type,
                      struct shape row)
{
    struct column *column = &growing->columns[part];
    const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    const hid_t space = H5Screate_simple(row.rank + 1, extents_of(0, row).sides,
                                         extents_of(H5S_UNLIMITED, row).sides);

    H5Pset_obj_track_times(creation, false);
    H5Pset_chunk(creation, row.rank + 1, extents_of(growing->room, row).sides);
    *column = (struct column){
        H5Dcreate2(growing->file, name, type, space, H5P_DEFAULT, creation, H5P_DEFAULT), type, row,
        calloc(growing->room * (size_t)shape_count(&row), H5Tget_size(type))};
    h5_close(space);
    h5_close(creation);
    return column->dataset >= 0 && column->block;
}

/* `width` is 0 for one dimension. */
static bool add_column(struct growing *growing, enum part part, const char *name, hid_t type,
                       hsize_t width)
{
    return add_array(growing, part, name, type, (struct shape){width > 0, {(int64_t)width}});
}

hid_t hdf5_predictions_create(const char *path, int version)
{
    struct error ignored;
    H5AC_cache_config_t cache = {.version = H5AC__CURR_CACHE_CONFIG_VERSION};
    const hid_t access = H5Pcreate(H5P_FILE_ACCESS);

    H5Pget_mdc_config(access, &cache);
    cache.initial_size = cache.min_size = cache.max_size = METADATA_BYTES;
    H5Pset_mdc_config(access, &cache);
    H5Pset_cache(access, 0, 0, 0, 1); /* chunks are written whole */
    H5Pset_file_locking(access, false, true);

    const hid_t file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    h5_close(access);
    if (file >= 0 && h5_set_text(file, "format", FORMAT, &ignored) == 0 &&
        h5_set_integer(file, "version", version, &ignored) == 0)
        return file;
    h5_close(file);
    return -1;
}

static bool lay_out(struct growing *growing)
{
    const struct label_names *label_names = growing->label_names;
    const bool real = label_names->target == TARGET_REAL;
    const bool of_classes = label_names->target == TARGET_CLASS;
    const hsize_t outputs = (hsize_t)label_names->outputs;
    struct error ignored;

    if (!add_column(growing, PART_NAMES, "name", h5_text_type(), 0) ||
        (label_names->features.rank > 0 &&
         !add_array(growing, PART_FEATURES, "features", H5Tcopy(H5T_NATIVE_FLOAT),
                    label_names->features)))
        return false;
    if (outputs == 0)
        return true;

    if (h5_write_texts(growing->file, real ? "target_names" : "class_names",
                       (const char *const *)label_names->names.items, outputs, &ignored) < 0 ||
        !add_column(growing, PART_VALUES, real ? "predicted" : "probabilities",
                    H5Tcopy(H5T_NATIVE_DOUBLE), real && outputs == 1 ? 0 : outputs))
        return false;

    if (label_names->has_truth &&
        !add_column(growing, PART_TRUTH, "true",
                    H5Tcopy(of_classes ? H5T_NATIVE_INT64 : H5T_NATIVE_DOUBLE),
                    of_classes || (real && outputs == 1) ? 0 : outputs))
        return false;
    if (of_classes)
        return add_column(growing, PART_DECISIONS, "predicted", H5Tcopy(H5T_NATIVE_INT64), 0);
    return real ||
           add_column(growing, PART_DECISIONS, "predicted", H5Tcopy(H5T_NATIVE_INT8), outputs);
}

static bool append(const struct growing *growing, const struct column *column)
{
    const struct extents held = extents_of(growing->held, column->row);
    const struct extents first = {{growing->written}};

    if (H5Dset_extent(column->dataset,
                      extents_of(growing->written + growing->held, column->row).sides) < 0)
        return false;

    const hid_t block = H5Screate_simple(column->row.rank + 1, held.sides, NULL);
    const hid_t place = H5Dget_space(column->dataset);
    const bool written =
        H5Sselect_hyperslab(place, H5S_SELECT_SET, first.sides, NULL, held.sides, NULL) >= 0 &&
        H5Dwrite(column->dataset, column->type, block, place, H5P_DEFAULT, column->block) >= 0;

    h5_close(place);
    h5_close(block);
    return written;
}

static bool write_block(struct growing *growing)
{
    char **names = growing->columns[PART_NAMES].block;

    h5_lock();
    for (int part = 0; !growing->failed && part < PART_COUNT && growing->held > 0; part++)
        growing->failed = growing->columns[part].block && !append(growing, &growing->columns[part]);
    h5_unlock();

    growing->written += growing->held;
    while (growing->held > 0)
        free(names[--growing->held]);
    return !growing->failed;
}

static bool close_file(void *writer)
{
    struct growing *growing = writer;
    bool written = write_block(growing);

    h5_lock();
    written = written && H5Fflush(growing->file, H5F_SCOPE_LOCAL) >= 0;
    for (struct column *column = growing->columns; column < growing->columns + PART_COUNT;
         column++) {
        h5_close(column->dataset);
        h5_close(column->type);
        free(column->block);
    }
    written &= H5Fclose(growing->file) >= 0;
    h5_unlock();

    free(growing);
    return written;
}

static void *open_file(const char *path, const struct label_names *label_names)
{
    const size_t fitting = BLOCK_BYTES / sizeof(double) /
                           ((size_t)label_names->outputs + label_names_features(label_names));
    struct growing *growing = calloc(1, sizeof *growing);

    if (!growing)
        return NULL;

    growing->label_names = label_names;
    growing->room = MIN_OF(MAX_OF(fitting, 1), MAX_BLOCK_SAMPLES);
    for (int part = 0; part < PART_COUNT; part++)
        growing->columns[part] = (struct column){.dataset = -1, .type = -1};

    h5_lock();
    growing->file = hdf5_predictions_create(path, PREDICTIONS_VERSION);
    const bool ready = growing->file >= 0 && lay_out(growing);
    h5_unlock();

    if (ready)
        return growing;
    close_file(growing);
    return NULL;
}

static bool add_sample(void *writer, const char *name, const double *values,
                       const struct true_target *truth)
{
    struct growing *growing = writer;
    const struct label_names *label_names = growing->label_names;
    const size_t outputs = (size_t)label_names->outputs;
    const size_t row = growing->held++;
    char **names = growing->columns[PART_NAMES].block;
    double *block = growing->columns[PART_VALUES].block;
    void *decisions = growing->columns[PART_DECISIONS].block;
    void *truths = growing->columns[PART_TRUTH].block;

    if (truths && label_names->target == TARGET_CLASS)
        ((int64_t *)truths)[row] = label_names_label(label_names, truth->class);
    else if (truths)
        memcpy((double *)truths + row * outputs, truth->given.values, outputs * sizeof(double));

    names[row] = strdup(name);
    for (size_t i = 0; i < outputs; i++)
        block[row * outputs + i] = values[i];
    for (size_t i = 0, count = label_names_features(label_names); i < count; i++)
        ((float *)growing->columns[PART_FEATURES].block)[row * count + i] =
            (float)values[outputs + i];
    if (label_names->target == TARGET_CLASS)
        ((int64_t *)decisions)[row] = label_names_label(
            label_names, isnan(values[0]) ? UNDECIDED : label_names_class(label_names, values));
    for (size_t i = 0; label_names->target == TARGET_MULTI_LABEL && i < outputs; i++)
        ((int8_t *)decisions)[row * outputs + i] =
            (int8_t)(isnan(values[i]) ? UNDECIDED : label_names_has_label(values[i]));

    return names[row] && (growing->held < growing->room || write_block(growing));
}

const struct prediction_format hdf5_predictions = {hdf5_predictions_recognise, open_file,
                                                   add_sample, close_file};
