#include "data/dense/raster_scale.h"

#include "data/state.h"
#include "data/subsample.h"

#include <stdlib.h>

enum {
    MAX_VALUES = 1 << 18, /* that are looked at in a raster */
    FILES = 8,
    PIECES = 4 /* each counts as a sample, so that a single file has several */
};

static int add_raster(struct scale *scale, const struct data *data, const struct raster *raster,
                      int pieces, struct error *error)
{
    const size_t channels = (size_t)raster->channels;
    const size_t places = (size_t)raster_voxels(raster);
    const size_t count = MIN_OF(places, DIVIDE_UP((size_t)MAX_VALUES, channels));
    const size_t place_bytes = channels * number_bytes(raster->type);
    double *values = memory_allocate(count * channels, sizeof *values, error);

    if (!values)
        return -1;

    for (size_t i = 0; i < count; i++)
        number_convert(&(struct number_format){.type = raster->type},
                       (const char *)raster->values + i * places / count * place_bytes, channels,
                       NUMBER_F64, values + i * channels);
    for (size_t piece = 0, first = 0; piece < (size_t)pieces; piece++) {
        const size_t end = count * (piece + 1) / (size_t)pieces;

        scale_add(scale, &data->schema.scales[DATA_INPUTS], values + first * channels, end - first);
        first = end;
    }
    free(values);
    return 0;
}

int raster_scale_check(const struct data *data, const struct raster *raster, const char *name,
                       struct error *error)
{
    struct scale scale = {0};

    if (!data_checks_scale(data, DATA_INPUTS))
        return 0;

    const bool fits = scale_begin(&scale, raster->channels, error) == 0 &&
                      add_raster(&scale, data, raster, 1, error) == 0 &&
                      data_check_scale(data, DATA_INPUTS, &scale, name, error) == 0;
    scale_release(&scale);
    return fits ? 0 : -1;
}

/* Bytes may be dark, but have no smaller units. */
static int add_file(struct scale *scale, const struct data *data,
                    const struct raster_folder *folder, size_t sample,
                    const struct raster_hint *hint, struct error *error)
{
    struct raster raster;
    struct path path;

    if (path_format(&path, error, "%s/%s", folder->root, folder->names.items[sample]) < 0 ||
        raster_folder_read(folder, sample, hint, &raster, error) < 0)
        return -1;

    const bool says_nothing = raster.channels != scale->channels ||
                              (data_sample_shape(data)->from_bytes && raster.type == NUMBER_U8);
    const bool fits = says_nothing || (raster_scale_check(data, &raster, path.text, error) == 0 &&
                                       add_raster(scale, data, &raster, PIECES, error) == 0);
    raster_clear(&raster);
    return fits ? 0 : -1;
}

int raster_scale_check_folder(const struct data *data, const struct raster_folder *folder,
                              const struct raster_hint *hint, const char *name, struct error *error)
{
    const struct subsample files = subsample_make((int64_t)folder->names.count, FILES);
    struct scale scale = {0};

    if (!data_checks_scale(data, DATA_INPUTS))
        return 0;

    int result = scale_begin(&scale, sample_channels(data_sample_shape(data)), error);
    for (int64_t i = 0; result == 0 && i < files.count; i++)
        result = add_file(&scale, data, folder, (size_t)subsample_sample(&files, i), hint, error);
    if (result == 0)
        result = data_check_scale(data, DATA_INPUTS, &scale, name, error);
    scale_release(&scale);
    return result;
}
