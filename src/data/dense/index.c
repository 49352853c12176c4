#include "data/dense/index.h"

#include <inttypes.h>
#include <stdlib.h>

void dense_index_release(struct dense_index *index)
{
    catalog_release(&index->catalog);
    free(index->blocks);
    free(index->arrays);
    free(index->text);
}

struct dense_place dense_index_find(const struct dense_index *index, int64_t sample)
{
    const struct dense_block *block = index->blocks;

    for (size_t count = index->block_count; count > 1; count -= count / 2)
        block += block[count / 2].first <= sample ? count / 2 : 0;

    const int64_t own = sample - block->first;
    return (struct dense_place){block, own / block->windows,
                                block->first_step + own % block->windows * index->window.stride};
}

void dense_index_blame(const struct dense_index *index, int64_t sample, enum data_side side,
                       int channel, struct error *error)
{
    const struct dense_place place = dense_index_find(index, sample);
    const struct dense_array *arrays = block_arrays(index, place.block, side);
    const struct dense_array *blamed = arrays;
    const int steps = side == DATA_INPUTS ? index->window.input : index->window.target;
    const int step_channels = index->form.step_channels[side];

    if (channel < steps * step_channels)
        channel %= step_channels;
    for (const struct dense_array *array = arrays; array < arrays + index->form.arrays[side];
         array++) {
        if (channel >= array->first_channel &&
            channel < array->first_channel + dense_array_extent(array, AXIS_C))
            blamed = array;
    }

    error_prepend(error, " ");
    if (index->window.input > 0)
        error_prepend(error, ", in the window from step %" PRId64 ",", place.step);
    if (index->form.is_packed)
        error_prepend(error, " (%s)", index->text + place.block->name);
    if (index->form.has_n)
        error_prepend(error, "[%" PRId64 "]", place.series);
    error_prepend(error, "%s: %s",
                  catalog_path(&index->catalog, &index->catalog.shards[place.block->shard]),
                  index->text + blamed->name);
}
