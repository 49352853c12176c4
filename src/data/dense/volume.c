#include "data/dense/volume.h"

#include "data/dense/measure.h"
#include "data/dense/patch.h"
#include "data/dense/raster_scale.h"
#include "data/dense/sums.h"
#include "data/state.h"

#include <math.h>
#include <stdlib.h>

struct assembly {
    const struct dense_set *set;
    int64_t sample;
    enum data_side side;
    const int64_t *sides;
    float *values;
};

static const struct dense_index *index_of(const struct data *data, int set)
{
    return &dense_of(data->sets[set].files)->store->index;
}

int volume_begin_set(struct data *data, int set, struct error *error)
{
    return data_prepare(data, set, 1, 1, error);
}

void volume_end_set(struct data *data, int set)
{
    data_rest(data, set);
}

struct volume_storage volume_storage(const struct data *data, int set)
{
    const struct dense_index *index = index_of(data, set);
    const struct dense_form *form = &index->form;

    return (struct volume_storage){form->axes[form->is_dense ? DATA_TARGETS : DATA_INPUTS],
                                   form->is_dense,
                                   MAX_OF(index->window.target, 1),
                                   form->is_packed,
                                   index->text[index->blocks->match] != '\0',
                                   form->has_n || index->window.input > 0};
}

struct volume_origin volume_origin(const struct data *data, int set, int64_t sample)
{
    const struct dense_index *index = index_of(data, set);
    const struct dense_block *block =
        dense_index_find(index, data_sample_place(data, set, sample)).block;
    const struct dense_array *array = block_arrays(index, block, DATA_INPUTS);
    const char *path = catalog_path(&index->catalog, &index->catalog.shards[block->shard]);

    return (struct volume_origin){path, path + index->form.root_bytes, index->text + array->name,
                                  array->axes};
}

size_t volume_most_bytes(const struct data *data)
{
    const struct sample_shape *shape = data_sample_shape(data);
    const int target = shape->target == TARGET_CLASS ? 1 : shape->outputs;
    int64_t most = 0;

    for (int set = 1; sample_has_spatial_target(shape) && set < data->set_count; set++) {
        for (size_t i = 0; i < index_of(data, set)->block_count; i++)
            most = MAX_OF(most, sides_places(index_of(data, set)->blocks[i].sides));
    }
    return (size_t)most * sizeof(float) *
           (size_t)(sample_channels(shape) + 2 * target + shape->outputs);
}

int volume_read_geometry(struct volume *volume, const struct data *data, int set, int64_t sample,
                         struct error *error)
{
    const struct volume_origin origin = volume_origin(data, set, sample);
    struct raster_geometry *geometry = &volume->geometry;
    struct path name;

    if (path_format(&name, error, "%s/geometry", path_folder(origin.dataset).text) < 0)
        return -1;

    h5_lock();
    const hid_t file = h5_open(origin.path, error);
    const int64_t size = file < 0 ? -1 : h5_count(file, name.text, error);

    *geometry = (struct raster_geometry){size < 0 ? NULL : memory_allocate((size_t)size, 1, error),
                                         (size_t)size};
    const int result = geometry->bytes ? h5_read(file, name.text, H5T_NATIVE_UINT8, geometry->size,
                                                 geometry->bytes, error)
                                       : -1;
    h5_close(file);
    h5_unlock();
    return result;
}

void volume_sides(const struct data *data, int set, int64_t sample, int64_t *sides)
{
    memcpy(sides,
           dense_index_find(index_of(data, set), data_sample_place(data, set, sample)).block->sides,
           SPATIAL_AXES * sizeof *sides);
}

static int place_piece(void *context, const struct region *region, float *values,
                       struct error *error)
{
    const struct assembly *whole = context;
    const int64_t channels = whole->set->store->index.form.channels[whole->side];
    const int64_t length = region->sides[2] * channels;

    for (int64_t row = 0; row < region->sides[0] * region->sides[1]; row++)
        memcpy(whole->values + region_row_start(region, row, whole->sides) * channels,
               values + row * length, (size_t)length * sizeof *values);
    return dense_check(whole->set, whole->sample, whole->side, values, sides_places(region->sides),
                       error);
}

/* The caller frees the values. */
static float *read_side(struct assembly whole, struct error *error)
{
    const int channels = whole.set->store->index.form.channels[whole.side];

    whole.values =
        memory_allocate((size_t)(sides_places(whole.sides) * channels), sizeof(float), error);
    if (whole.values &&
        dense_walk(&whole.set->reader, whole.sample, whole.side, place_piece, &whole, error) == 0)
        return whole.values;
    free(whole.values);
    return NULL;
}

static int finish_input(const struct volume *volume, const struct data *data, struct error *error)
{
    const int channels = sample_channels(data_sample_shape(data));
    const int64_t places = sides_places(volume->sides);
    struct channel_scale *scales = memory_allocate((size_t)channels, sizeof *scales, error);
    struct sample_sums sums = {0};
    const bool by_sample = data_standardizes_samples(data);
    const int result =
        !scales || (by_sample && sample_sums_begin(&sums, places, channels, error) < 0) ? -1 : 0;

    if (result == 0) {
        sample_sums_add(&sums, volume->input, places);
        sample_sums_finish(&sums);
        if (by_sample)
            scales_from_moments(scales, sums.moments, channels);
        else
            scales_from_statistics(scales, &data->statistics, channels);
        values_fill(volume->input, places, channels, scales);
    }
    if (result == 0 && by_sample)
        values_standardize(volume->input, places, channels, scales);
    sample_sums_release(&sums);
    free(scales);
    return result;
}

int volume_read(struct volume *volume, const struct data *data, int set, int64_t sample,
                bool with_target, struct error *error)
{
    struct assembly whole = {dense_of(data->sets[set].files), data_sample_place(data, set, sample),
                             DATA_INPUTS, volume->sides};

    *volume = (struct volume){0};
    volume_sides(data, set, sample, volume->sides);
    if (!(volume->input = read_side(whole, error)) || finish_input(volume, data, error) < 0)
        return -1;
    if (!with_target)
        return 0;

    whole.side = DATA_TARGETS;
    if (!(volume->target = read_side(whole, error)))
        return -1;
    if (data_sample_shape(data)->target == TARGET_CLASS)
        patch_number_classes(whole.set->store, volume->target, sides_places(volume->sides));
    else
        data_standardize_targets(data, volume->target, sides_places(volume->sides));
    return 0;
}

int volume_from_raster(struct volume *volume, const struct data *data, struct raster *raster,
                       const char *name, struct error *error)
{
    const struct sample_shape *shape = data_sample_shape(data);
    const int64_t count = raster_voxels(raster) * raster->channels;
    struct dense_settings settings;

    *volume = (struct volume){{raster->sides[0], raster->sides[1], raster->sides[2]},
                              .geometry = raster->geometry};
    raster->geometry = (struct raster_geometry){0};
    if (raster->rank != sample_spatial_rank(shape) || raster->channels != sample_channels(shape))
        return error_input(
            error,
            "%s is %s with %d channel%s, but the model takes %d dimension%s and %d "
            "channel%s; give it files like those that it was trained on%s",
            name, sides_text(raster->sides, raster->rank, " x ").text, raster->channels,
            text_plural(raster->channels), sample_spatial_rank(shape),
            text_plural(sample_spatial_rank(shape)), sample_channels(shape),
            text_plural(sample_channels(shape)),
            raster->channels < sample_channels(shape)
                ? ", or a folder with a numbered file for each channel, from NAME_0000 on"
                : "");
    if (dense_settings_read(&settings, data->config, error) < 0 ||
        !(volume->input = memory_allocate((size_t)count, sizeof(float), error)))
        return -1;

    number_convert(&(struct number_format){.type = raster->type}, raster->values, (size_t)count,
                   NUMBER_F32, volume->input);
    if (values_find_fault(volume->input, count, &settings, error) >= 0) {
        error_prepend(error, "%s ", name);
        return -1;
    }
    if (raster_scale_check(data, raster, name, error) < 0)
        return -1;
    return finish_input(volume, data, error);
}

void volume_clear(struct volume *volume)
{
    free(volume->input);
    free(volume->target);
    free(volume->geometry.bytes);
    *volume = (struct volume){0};
}

static void fill_blank(const struct data *data, float *input, void *target)
{
    const struct sample_shape *shape = data_sample_shape(data);
    const int64_t places = field_places(&shape->fields[FIELD_INPUT]);
    const int channels = sample_channels(shape);

    for (int64_t i = 0; input && i < places * channels; i++)
        input[i] = data->statistics.input_mean[i % channels];
    for (int64_t i = 0; i < shape_count(&shape->fields[FIELD_TARGET].shape); i++) {
        if (shape->target == TARGET_CLASS)
            ((int32_t *)target)[i] = TARGET_IGNORED;
        else
            ((float *)target)[i] = NAN;
    }
}

void volume_cut(const struct volume *volume, const struct data *data, const int64_t *start,
                float *input, void *target)
{
    const struct sample_shape *shape = data_sample_shape(data);
    const int64_t patch[] = {sample_depth(shape), sample_height(shape), sample_width(shape)};
    const size_t input_bytes = sample_input_bytes(shape) / (size_t)sides_places(patch);
    const size_t target_bytes = sample_target_bytes(shape) / (size_t)sides_places(patch);
    struct region from;
    struct region to;

    region_overlap(volume->sides, start, patch, &from, &to);
    if (!volume->target || sides_places(to.sides) < sides_places(patch))
        fill_blank(data, sides_places(to.sides) < sides_places(patch) ? input : NULL, target);

    for (int64_t row = 0; row < to.sides[0] * to.sides[1]; row++) {
        const size_t source = (size_t)region_row_start(&from, row, volume->sides);
        const size_t place = (size_t)region_row_start(&to, row, patch);

        memcpy((char *)input + place * input_bytes, (char *)volume->input + source * input_bytes,
               (size_t)to.sides[2] * input_bytes);
        if (volume->target)
            memcpy((char *)target + place * target_bytes,
                   (char *)volume->target + source * target_bytes,
                   (size_t)to.sides[2] * target_bytes);
    }
}
