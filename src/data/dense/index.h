/* The index of a set with axes: which datasets make up each sample. Rank 0 makes it for all. */
#ifndef STINT_DATA_DENSE_INDEX_H
#define STINT_DATA_DENSE_INDEX_H

#include "data/dense/axes.h"
#include "data/dense/settings.h"
#include "data/read/catalog.h"

enum {
    DENSE_MAX_STACKED = 256, /* datasets on one side */
    DENSE_MAX_CHANNELS = 1 << 16
};

/* Along an axis that it lacks, a dataset is the same everywhere. */
struct dense_array {
    struct array array;
    struct axes axes;
    size_t name;         /* in the index's `text` */
    int first_channel;   /* in a sample; of its first step, if it has T */
    int64_t first_chunk; /* numbers the chunks of all arrays */
};

/* Samples of one size, from the same datasets: those of a file or of a group, or a stretch of their
 * steps. Each place along N is a series, and each series has `windows` samples. */
struct dense_block {
    int64_t first; /* sample */
    int64_t series;
    int64_t windows;
    int64_t first_step;
    int64_t steps;
    int64_t sides[SPATIAL_AXES];
    size_t shard;
    size_t arrays; /* the first of them: the inputs', and then the targets' */
    size_t match;  /* in `text`: what a * in the datasets' names stands for */
    size_t name;   /* in `text` */
};

/* Plain data, alike for all blocks. */
struct dense_form {
    struct axes axes[DATA_SIDES]; /* of each side's first dataset */
    int spatial_rank;
    bool has_n;
    bool is_dense;        /* the target has the axes of space */
    bool predicts_itself; /* the targets are the inputs, but for any that a series holds constant */
    bool is_packed;
    bool has_bytes; /* all inputs are stored so */
    bool has_whole_targets;
    size_t root_bytes; /* of the folder with which all files' paths begin, and its / */
    int arrays[DATA_SIDES];
    int channels[DATA_SIDES];
    int step_channels[DATA_SIDES]; /* from one step of a window to the next */
    int64_t chunks;
    double values; /* in all arrays */
};

struct dense_index {
    struct catalog catalog; /* of the files, and with the set's facts */
    struct dense_form form;
    struct series_window window;
    struct dense_block *blocks;
    struct dense_array *arrays;
    char *text;
    size_t block_count;
    size_t array_count;
    size_t text_bytes;
};

void dense_index_release(struct dense_index *index);

struct dense_place {
    const struct dense_block *block;
    int64_t series;
    int64_t step; /* the input's first */
};

struct dense_place dense_index_find(const struct dense_index *index, int64_t sample);

static inline int64_t block_samples(const struct dense_block *block)
{
    return block->series * block->windows;
}

static inline const struct dense_array *
block_arrays(const struct dense_index *index, const struct dense_block *block, enum data_side side)
{
    return &index->arrays[block->arrays +
                          (size_t)(side == DATA_TARGETS ? index->form.arrays[DATA_INPUTS] : 0)];
}

/* Of that side of a sample. */
static inline struct region block_region(const struct dense_index *index,
                                         const struct dense_block *block, enum data_side side)
{
    return region_whole(side == DATA_INPUTS || index->form.is_dense ? block->sides
                                                                    : (int64_t[]){1, 1, 1});
}

/* 1 along an axis that it lacks. */
static inline int64_t dense_array_extent(const struct dense_array *array, enum axis axis)
{
    const int stored = axes_find(&array->axes, axis);

    return stored < 0 ? 1 : array->array.extents[stored];
}

/* Puts the file, the side's dataset with that channel, and the sample before the message. */
void dense_index_blame(const struct dense_index *index, int64_t sample, enum data_side side,
                       int channel, struct error *error);

#endif
