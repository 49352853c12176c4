#include "data/dense/reader.h"

#include "data/read/box.h"

#include <math.h>
#include <stdlib.h>

/* A patch seldom comes back to a chunk of a large sample, so those are kept only if they are large
 * themselves. That way a step costs the same, however large the samples are. */
enum {
    MAX_CACHED_PATCHES = 4, /* in a sample */
    LARGE_CHUNK_VALUES = 1 << 20
};

/* One dataset's part of a read. Extents and steps are by enum axis. */
struct part_read {
    const struct dense_reader *reader;
    const struct dense_block *block;
    const struct dense_array *array;
    struct array_box wanted;
    struct array_box held;
    int64_t counts[AXIS_COUNT];
    int64_t steps[AXIS_COUNT];
    float *values;
};

static int64_t chunk_values(const struct array *array)
{
    int64_t values = 1;

    for (int axis = 0; axis < array->rank; axis++)
        values *= MIN_OF(array->chunk[axis], array->extents[axis]);
    return values;
}

static bool is_cached(const struct dense_reader *reader, const struct dense_block *block,
                      const struct dense_array *array)
{
    return array->array.chunk[0] > 0 &&
           (sides_places(block->sides) <= MAX_CACHED_PATCHES * reader->patch_places ||
            !(axes_bits(&array->axes) & AXES_OF_SPACE) ||
            chunk_values(&array->array) > LARGE_CHUNK_VALUES);
}

/* 1 along an axis that it lacks, or if it has no chunks. */
static int64_t chunk_along(const struct dense_array *array, enum axis axis)
{
    const int stored = axes_find(&array->axes, axis);

    return stored < 0 ? 1
                      : MAX_OF(MIN_OF(array->array.chunk[stored], array->array.extents[stored]), 1);
}

size_t dense_reader_sample_bytes(const struct dense_reader *reader, int64_t *sharing)
{
    const struct dense_index *index = reader->index;
    const int count = index->form.arrays[DATA_INPUTS] + index->form.arrays[DATA_TARGETS];
    const int steps = MAX_OF(index->window.input, index->window.target);
    double most = 0;

    *sharing = 1;
    for (const struct dense_block *block = index->blocks;
         block < index->blocks + index->block_count; block++) {
        const struct dense_array *arrays = block_arrays(index, block, DATA_INPUTS);
        double values = 0;

        for (const struct dense_array *array = arrays; array < arrays + count; array++) {
            double own = (double)chunk_along(array, AXIS_N) *
                         (double)MIN_OF(steps + 2 * chunk_along(array, AXIS_T),
                                        dense_array_extent(array, AXIS_T));

            if (!is_cached(reader, block, array))
                continue;
            for (enum axis axis = AXIS_D; axis <= AXIS_C; axis++)
                own *= (double)dense_array_extent(array, axis);
            values += own;
            *sharing = MAX_OF(*sharing, chunk_along(array, AXIS_N) * chunk_along(array, AXIS_T));
        }
        most = fmax(most, values);
    }

    const struct config *config = index->catalog.options.config;
    return (size_t)fmin(most * sizeof(float),
                        config ? (double)config_integer(config, "data.cache") : 0x1p30);
}

int dense_reader_plan(struct dense_reader *reader, size_t budget, struct error *error)
{
    const struct dense_form *form = &reader->index->form;
    int64_t sharing;

    budget = (double)budget >= form->values * sizeof(float)
                 ? SIZE_MAX
                 : MAX_OF(budget, 2 * dense_reader_sample_bytes(reader, &sharing));
    if (reader->cache && budget == reader->budget)
        return 0;

    struct cache *cache = cache_create(budget, MIN_OF((size_t)form->chunks, budget / 4096), error);
    if (!cache)
        return -1;
    cache_destroy(reader->cache);
    reader->cache = cache;
    reader->budget = budget;
    return 0;
}

static int load_held(void *context, struct page *page, struct error *error)
{
    const struct part_read *read = context;
    const struct dense_index *index = read->reader->index;
    const struct catalog *catalog = &index->catalog;
    const size_t count = box_values(&read->held, read->array->array.rank);
    float *values = memory_allocate(count, sizeof *values, error);
    struct open_file *file =
        values ? catalog_take(catalog, &catalog->shards[read->block->shard], error) : NULL;
    const struct array_source source = {
        &read->array->array, index->text + read->array->name, file,
        (int)(read->array - block_arrays(index, read->block, DATA_INPUTS)) % FILE_MAX_DATASETS};

    if (!file || catalog_give_back(catalog, file,
                                   array_read_box(&source, &read->held, NUMBER_F32, values, error),
                                   error) < 0) {
        free(values);
        return -1;
    }
    *page = (struct page){(char *)values, count * sizeof *values};
    return 0;
}

static void copy_row(float *to, const float *from, const int64_t *counts, const int64_t *to_steps,
                     const int64_t *from_steps)
{
    for (int64_t channel = 0; channel < counts[AXIS_C]; channel++) {
        for (int64_t i = 0; i < counts[AXIS_W]; i++)
            to[channel + i * to_steps[AXIS_W]] =
                from[channel * from_steps[AXIS_C] + i * from_steps[AXIS_W]];
    }
}

/* Puts what is wanted of the held values into its place. */
static void copy_held(const struct part_read *read, const float *from)
{
    const struct axes *axes = &read->array->axes;
    const struct array_box both = box_overlap(&read->held, &read->wanted, axes->rank);
    const int64_t *steps = read->steps;
    int64_t from_steps[AXIS_COUNT] = {0};
    int64_t counts[AXIS_COUNT];
    float *to = read->values;

    memcpy(counts, read->counts, sizeof counts);
    from += box_place(&read->held, both.start, axes->rank);
    for (int64_t stored = axes->rank - 1, step = 1; stored >= 0; stored--) {
        const enum axis axis = axes->order[stored];

        counts[axis] = (int64_t)both.count[stored];
        from_steps[axis] = step;
        step *= (int64_t)read->held.count[stored];
        to += (int64_t)(both.start[stored] - read->wanted.start[stored]) * steps[axis];
    }

    for (int64_t t = 0; t < counts[AXIS_T]; t++) {
        for (int64_t d = 0; d < counts[AXIS_D]; d++) {
            for (int64_t h = 0; h < counts[AXIS_H]; h++)
                copy_row(to + t * steps[AXIS_T] + d * steps[AXIS_D] + h * steps[AXIS_H],
                         from + t * from_steps[AXIS_T] + d * from_steps[AXIS_D] +
                             h * from_steps[AXIS_H],
                         counts, steps, from_steps);
        }
    }
}

static int read_directly(struct part_read *read, struct error *error)
{
    struct page page;

    read->held = read->wanted;
    if (load_held(read, &page, error) < 0)
        return -1;
    copy_held(read, (const float *)page.bytes);
    free(page.bytes);
    return 0;
}

static int read_cached(struct part_read *read, struct error *error)
{
    const struct array *array = &read->array->array;
    const struct array_box whole = box_of_rows(array, 0, array_rows(array));
    struct array_box cell;
    const struct array_box cells = box_of_chunks(array, &read->wanted, &cell);

    do {
        int64_t chunk = 0;

        for (int axis = 0; axis < array->rank; axis++)
            chunk = chunk * DIVIDE_UP(array->extents[axis], array->chunk[axis]) +
                    (int64_t)cell.start[axis] / array->chunk[axis];
        read->held = box_overlap(&cell, &whole, array->rank);

        const struct page *page = cache_take(read->reader->cache, read->array->first_chunk + chunk,
                                             load_held, read, error);
        if (!page)
            return -1;
        copy_held(read, (const float *)page->bytes);
        cache_give_back(read->reader->cache, page);
    } while (box_advance(&cells, cell.count, cell.start, array->rank));
    return 0;
}

int dense_read_region(const struct dense_reader *reader, int64_t sample, enum data_side side,
                      const struct region *region, float *values, struct error *error)
{
    const struct dense_index *index = reader->index;
    const struct series_window *window = &index->window;
    const struct dense_place place = dense_index_find(index, sample);
    const struct dense_array *arrays = block_arrays(index, place.block, side);
    const int64_t *sides = region->sides;
    const int64_t channels = index->form.channels[side];
    const int64_t steps = side == DATA_INPUTS ? window->input : window->target;
    const int64_t starts[AXIS_COUNT] = {
        place.series, place.step + (side == DATA_INPUTS ? 0 : window->input - 1 + window->lead),
        region->start[0], region->start[1], region->start[2]};

    for (const struct dense_array *array = arrays; array < arrays + index->form.arrays[side];
         array++) {
        struct part_read read = {
            reader,
            place.block,
            array,
            .counts = {1, axes_find(&array->axes, AXIS_T) < 0 ? 1 : steps, sides[0], sides[1],
                       sides[2], dense_array_extent(array, AXIS_C)},
            .steps = {0, index->form.step_channels[side], sides[1] * sides[2] * channels,
                      sides[2] * channels, channels, 1},
            .values = values + array->first_channel};

        for (int stored = 0; stored < array->axes.rank; stored++) {
            read.wanted.start[stored] = (hsize_t)starts[array->axes.order[stored]];
            read.wanted.count[stored] = (hsize_t)read.counts[array->axes.order[stored]];
        }
        if ((is_cached(reader, place.block, array) ? read_cached : read_directly)(&read, error) < 0)
            return -1;
    }
    return 0;
}

/* Whole chunks of the first dataset, as many as there is room for, along the axes that it stores
 * last. */
static struct region piece_for(const struct dense_array *array, const int64_t *sides, int channels)
{
    struct region piece = region_whole(sides);
    const int64_t room = DENSE_PIECE_VALUES / channels;
    struct axes order = axes_keep(&array->axes, AXES_OF_SPACE);

    if (sides_places(sides) <= room)
        return piece;
    for (enum axis axis = AXIS_D; axis <= AXIS_W; axis++) {
        piece.sides[axis - AXIS_D] = chunk_along(array, axis);
        order = axes_with(order, axis);
    }
    for (int i = SPATIAL_AXES - 1; i >= 0; i--) {
        const int side = (int)order.order[i] - AXIS_D;

        piece.sides[side] =
            MIN_OF(piece.sides[side] * MAX_OF(room / sides_places(piece.sides), 1), sides[side]);
    }
    return piece;
}

int dense_walk(const struct dense_reader *reader, int64_t sample, enum data_side side,
               dense_visitor *visit, void *context, struct error *error)
{
    const struct dense_index *index = reader->index;
    const struct dense_block *block = dense_index_find(index, sample).block;
    const struct region whole = block_region(index, block, side);
    const int channels = index->form.channels[side];
    const struct region piece = piece_for(block_arrays(index, block, side), whole.sides, channels);
    float *values =
        memory_allocate((size_t)(sides_places(piece.sides) * channels), sizeof *values, error);
    int result = values ? 0 : -1;
    int64_t counts[SPATIAL_AXES];

    for (int i = 0; i < SPATIAL_AXES; i++)
        counts[i] = DIVIDE_UP(whole.sides[i], piece.sides[i]);

    for (int64_t number = 0; result == 0 && number < sides_places(counts); number++) {
        struct region region;

        for (int64_t i = SPATIAL_AXES - 1, rest = number; i >= 0; rest /= counts[i--]) {
            region.start[i] = rest % counts[i] * piece.sides[i];
            region.sides[i] = MIN_OF(piece.sides[i], whole.sides[i] - region.start[i]);
        }
        result = dense_read_region(reader, sample, side, &region, values, error);
        if (result == 0)
            result = visit(context, &region, values, error);
    }
    free(values);
    return result;
}
