#include "data/dense/patch_size.h"

#include <math.h>

/* These are part of the result of every run with augment.patch=auto. */
enum {
    MAX_WHOLE_PLACES = 1 << 21,
    USUAL_MULTIPLE = 8
};

static const int64_t usual_sides[] = {1, 16384, 512, 128}; /* by the number of axes */

/* The first block with other sides, or NULL. */
static const struct dense_block *find_other(const struct dense_index *index, const int64_t *sides)
{
    for (size_t i = 0; i < index->block_count; i++) {
        if (memcmp(index->blocks[i].sides, sides, sizeof index->blocks[i].sides) != 0)
            return &index->blocks[i];
    }
    return NULL;
}

static int refuse_size(const struct dense_index *index, const struct dense_block *block,
                       const int64_t *wanted, struct error *error)
{
    const int rank = index->form.spatial_rank;

    error_describe(error, STINT_BAD_INPUT,
                   "is %s, but the model takes whole samples of %s; store all in one size, or "
                   "train on patches with augment.patch",
                   sides_text(block->sides, rank, " x ").text,
                   sides_text(wanted, rank, " x ").text);
    dense_index_blame(index, block->first, DATA_INPUTS, 0, error);
    return -1;
}

static int take_training(int64_t *patch, const struct dense_index *index, struct error *error)
{
    const struct set_facts *training = &index->catalog.schema->facts;
    const struct sample_shape *shape = &training->shape;
    const struct dense_form *form = &index->form;
    const bool is_row = field_places(&shape->fields[FIELD_INPUT]) == 1 && form->spatial_rank == 0;
    const int rank = is_row ? 0 : sample_spatial_rank(shape);

    patch[0] = sample_depth(shape);
    patch[1] = sample_height(shape);
    patch[2] = sample_width(shape);
    if (form->spatial_rank != rank || form->channels[DATA_INPUTS] != sample_channels(shape))
        return error_input(error,
                           "%s has samples of %d dimension%s and %d channel%s, but those of the "
                           "training set have %d and %d; check %s.input and %s.axes",
                           index->catalog.options.path, form->spatial_rank,
                           text_plural(form->spatial_rank), form->channels[DATA_INPUTS],
                           text_plural(form->channels[DATA_INPUTS]), rank, sample_channels(shape),
                           index->catalog.options.key, index->catalog.options.key);

    const struct dense_block *other = find_other(index, patch);
    return other && training->is_one_patch && !sample_is_dense(shape)
               ? refuse_size(index, other, patch, error)
               : 0;
}

static int take_given(int64_t *patch, const struct dense_index *index, struct error *error)
{
    const struct config *config = index->catalog.options.config;
    const int rank = index->form.spatial_rank;
    const double *sides;
    const size_t count = config_list(config, "augment.patch", &sides);

    if (count != 1 && count != (size_t)rank)
        return error_input(error,
                           "augment.patch is %s, but the samples have %d dimension%s, such as %s; "
                           "give a side for each, or one for all",
                           config_text(config, "augment.patch"), rank, text_plural(rank),
                           sides_text(index->blocks->sides, rank, " x ").text);
    for (int side = 0; side < SPATIAL_AXES; side++)
        patch[side] = side < SPATIAL_AXES - rank
                          ? 1
                          : (int64_t)sides[(size_t)(side - SPATIAL_AXES + rank) % count];
    return 0;
}

static int take_usual(int64_t *patch, const struct dense_index *index, struct error *error)
{
    const int rank = index->form.spatial_rank;
    const struct dense_block *other = find_other(index, index->blocks->sides);

    memcpy(patch, index->blocks->sides, sizeof index->blocks->sides);
    if (!index->form.is_dense)
        return other ? refuse_size(index, other, patch, error) : 0;
    if (!other && sides_places(patch) <= MAX_WHOLE_PLACES)
        return 0;

    for (int side = SPATIAL_AXES - rank; side < SPATIAL_AXES; side++) {
        double sum = 0;

        for (size_t i = 0; i < index->block_count; i++)
            sum += (double)block_samples(&index->blocks[i]) * (double)index->blocks[i].sides[side];

        const int64_t mean = llround(sum / (double)index->catalog.summary.facts.samples);
        patch[side] = mean < USUAL_MULTIPLE
                          ? mean
                          : MIN_OF(ROUND_UP(mean, USUAL_MULTIPLE), usual_sides[rank]);
    }
    return 0;
}

int patch_size_choose(int64_t *patch, const struct dense_index *index, struct set_facts *facts,
                      struct error *error)
{
    const struct config *config = index->catalog.options.config;
    const struct dense_form *form = &index->form;

    if ((index->catalog.schema                           ? take_training
         : config && config_has(config, "augment.patch") ? take_given
                                                         : take_usual)(patch, index, error) < 0)
        return -1;

    const int channels = MAX_OF(form->channels[DATA_INPUTS], form->channels[DATA_TARGETS]);
    facts->is_one_patch = !find_other(index, patch);
    if ((double)patch[0] * (double)patch[1] * (double)patch[2] * channels > SET_MAX_SAMPLE_VALUES)
        return error_input(
            error,
            "a patch of %s with %d channel%s is past the limit of 2^28 values; set a "
            "smaller augment.patch",
            sides_text(patch, form->spatial_rank, " x ").text, channels, text_plural(channels));
    return 0;
}
