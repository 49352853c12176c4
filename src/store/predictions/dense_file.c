#include "store/predictions/dense_file.h"

#include "base/h5_text.h"
#include "store/predictions/geometry.h"
#include "store/predictions/hdf5.h"

#include <stdlib.h>

#define DATASET "predicted"

/* All datasets get their place at the start, so the bytes do not depend on the order of writing. */
struct dense_file {
    struct sample_range range;
    const struct label_names *label_names;
    hid_t file;
    struct axes axes;
    bool is_one_dataset; /* else there is one for each sample */
    int64_t steps;
    int64_t channels; /* of one step */
};

static bool is_mask(const struct dense_file *own)
{
    return own->label_names->target == TARGET_CLASS;
}

static bool has_one_size(const struct sample_range *range)
{
    int64_t first[SPATIAL_AXES];
    int64_t sides[SPATIAL_AXES];
    bool same = true;

    volume_sides(range->data, range->set, range->first, first);
    for (int64_t i = 1; same && i < range->count; i++) {
        volume_sides(range->data, range->set, range->first + i, sides);
        same = memcmp(sides, first, sizeof sides) == 0;
    }
    return same;
}

static void choose_axes(struct dense_file *own)
{
    const struct volume_storage storage = volume_storage(own->range.data, own->range.set);
    const int64_t channels = is_mask(own) ? 1 : own->label_names->outputs;
    const bool has_n = storage.has_rows && has_one_size(&own->range);
    unsigned kept = AXES_OF_SPACE;

    own->steps = channels % storage.steps == 0 ? storage.steps : 1;
    own->channels = channels / own->steps;
    own->is_one_dataset = has_n || (own->range.count == 1 && !storage.has_groups);
    kept |= has_n ? AXIS_BIT(N) : 0;
    kept |= own->steps > 1 || (storage.of_targets && !has_n) ? AXIS_BIT(T) : 0;
    kept |= own->channels > 1 || storage.of_targets ? AXIS_BIT(C) : 0;

    const struct axes stored = axes_keep(&storage.axes, kept);
    if (has_n && axes_find(&stored, AXIS_N) < 0)
        own->axes = axes_with(own->axes, AXIS_N);
    for (int i = 0; i < stored.rank; i++)
        own->axes = axes_with(own->axes, stored.order[i]);
    if (own->steps > 1)
        own->axes = axes_with(own->axes, AXIS_T);
    if (own->channels > 1)
        own->axes = axes_with(own->axes, AXIS_C);
}

/* By enum axis, for one sample. */
static void find_extents(const struct dense_file *own, int64_t sample, int64_t *extents)
{
    extents[AXIS_N] = 1;
    extents[AXIS_T] = own->steps;
    extents[AXIS_C] = own->channels;
    volume_sides(own->range.data, own->range.set, sample, extents + AXIS_D);
}

static int name_dataset(const struct dense_file *own, int64_t sample, struct path *name,
                        struct error *error)
{
    if (own->is_one_dataset)
        return path_format(name, error, DATASET);

    char *text = data_sample_name(own->range.data, own->range.set, sample, error);
    const int result = text ? path_format(name, error, DATASET "/%s", text) : -1;

    free(text);
    return result;
}

static hid_t stored_type(const struct dense_file *own)
{
    if (!is_mask(own))
        return H5T_NATIVE_FLOAT;
    return label_names_label(own->label_names, own->label_names->outputs - 1) > UINT8_MAX
               ? H5T_NATIVE_UINT16
               : H5T_NATIVE_UINT8;
}

static int add_dataset(const struct dense_file *own, int64_t sample, struct error *error)
{
    const struct sample_range *range = &own->range;
    const struct volume_origin origin = volume_origin(range->data, range->set, sample);
    const struct volume_origin last = volume_origin(
        range->data, range->set, own->is_one_dataset ? range->first + range->count - 1 : sample);
    int64_t extents[AXIS_COUNT];
    hsize_t stored[AXIS_COUNT];
    struct path name;

    if (name_dataset(own, sample, &name, error) < 0)
        return -1;
    if (h5_exists(own->file, name.text))
        return error_input(error,
                           "two samples are called %s; give -o a folder, which gets a file "
                           "for each of the input's",
                           name.text + sizeof DATASET);

    find_extents(own, sample, extents);
    extents[AXIS_N] = range->count;
    for (int i = 0; i < own->axes.rank; i++)
        stored[i] = (hsize_t)extents[own->axes.order[i]];

    const hid_t dataset =
        h5_reserve(own->file, name.text, stored_type(own), own->axes.rank, stored);
    const bool is_of_one = origin.path == last.path && origin.dataset == last.dataset;
    const bool added =
        dataset >= 0 && h5_set_text(dataset, "axes", axes_text(&own->axes).text, error) == 0 &&
        (!is_of_one || geometry_copy(own->file, dataset, &own->axes, &origin, own->is_one_dataset));

    h5_close(dataset);
    return added ? 0 : error_failure(error, "cannot store %s: %m", name.text);
}

static int add_names(const struct dense_file *own, struct error *error)
{
    struct name_list names = {0};
    int result = 0;

    for (int64_t i = 0; result == 0 && i < own->range.count; i++) {
        char *name = data_sample_name(own->range.data, own->range.set, own->range.first + i, error);

        result = name ? names_add(&names, name, error) : -1;
        free(name);
    }
    if (result == 0)
        result =
            h5_write_texts(own->file, "name", (const char *const *)names.items, names.count, error);
    names_clear(&names);
    return result;
}

static bool close_file(void *writer)
{
    struct dense_file *own = writer;

    h5_lock();
    const bool closed = own->file >= 0 && H5Fclose(own->file) >= 0;
    h5_unlock();
    free(own);
    return closed;
}

void *dense_file_open(const char *path, const struct label_names *label_names,
                      const struct sample_range *range, struct error *error)
{
    struct dense_file *own = memory_allocate(1, sizeof *own, error);

    if (!own)
        return NULL;

    *own = (struct dense_file){*range, label_names};
    choose_axes(own);

    h5_lock();
    own->file = hdf5_predictions_create(path, PREDICTIONS_DENSE_VERSION);
    int result = own->file < 0 ? error_failure(error, "%m") : add_names(own, error);

    for (int64_t i = 0; result == 0 && i < (own->is_one_dataset ? 1 : range->count); i++)
        result = add_dataset(own, range->first + i, error);
    h5_unlock();

    if (result == 0)
        return own;
    close_file(own);
    return NULL;
}

/* From D,H,W,T,C. Labels and floats are both four bytes. */
static void put_in_order(const struct axes *axes, const int64_t *extents, const uint32_t *from,
                         uint32_t *to)
{
    static const enum axis given[] = {AXIS_C, AXIS_T, AXIS_W, AXIS_H, AXIS_D};
    int64_t steps[AXIS_COUNT] = {0};
    int64_t at[AXIS_COUNT] = {0};
    int64_t count = 1;

    for (size_t i = 0; i < COUNT_OF(given); count *= extents[given[i++]])
        steps[given[i]] = count;
    for (int64_t place = 0; count > 0; count--) {
        *to++ = from[place];
        for (int i = axes->rank - 1; i >= 0; i--) {
            const enum axis axis = axes->order[i];

            place += steps[axis];
            if (++at[axis] < extents[axis])
                break;
            place -= steps[axis] * extents[axis];
            at[axis] = 0;
        }
    }
}

bool dense_file_add(void *writer, int64_t sample, const void *values)
{
    const struct dense_file *own = writer;
    int64_t extents[AXIS_COUNT];
    hsize_t start[AXIS_COUNT];
    hsize_t count[AXIS_COUNT];
    struct error ignored;
    struct path name;

    find_extents(own, sample, extents);
    for (int i = 0; i < own->axes.rank; i++) {
        start[i] = own->axes.order[i] == AXIS_N ? (hsize_t)(sample - own->range.first) : 0;
        count[i] = (hsize_t)extents[own->axes.order[i]];
    }

    uint32_t *ordered = malloc(
        (size_t)(sides_places(extents + AXIS_D) * own->steps * own->channels) * sizeof *ordered);
    if (!ordered || name_dataset(own, sample, &name, &ignored) < 0) {
        free(ordered);
        return false;
    }
    put_in_order(&own->axes, extents, values, ordered);

    h5_lock();
    const hid_t dataset = H5Dopen2(own->file, name.text, H5P_DEFAULT);
    const hid_t in_file = H5Dget_space(dataset);
    const hid_t in_memory = H5Screate_simple(own->axes.rank, count, NULL);
    const bool written =
        H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start, NULL, count, NULL) >= 0 &&
        H5Dwrite(dataset, is_mask(own) ? H5T_NATIVE_INT32 : H5T_NATIVE_FLOAT, in_memory, in_file,
                 H5P_DEFAULT, ordered) >= 0;

    h5_close(in_memory);
    h5_close(in_file);
    const bool closed = H5Dclose(dataset) >= 0;
    h5_unlock();
    free(ordered);
    return written && closed;
}

const struct prediction_format dense_predictions = {hdf5_predictions_recognise, NULL, NULL,
                                                    close_file};
