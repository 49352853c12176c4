#include "data/dense/fit.h"

#include "data/read/layout.h"

#include <inttypes.h>

#define MAX_PLACES 0x1p40

struct fitting {
    const struct dense_index *index;
    const char *key;
    const struct dense_array *holders[AXIS_C]; /* the first that has each axis, or NULL */
    struct axes all;                           /* of the inputs */
};

static struct row_shape_text extents_text(const struct dense_array *array)
{
    struct row_shape shape = {array->array.rank};

    memcpy(shape.extents, array->array.extents, sizeof shape.extents);
    return row_shape_text(&shape);
}

static const char *name_of(const struct fitting *fitting, const struct dense_array *array)
{
    return fitting->index->text + array->name;
}

/* The first axis along which it differs from the others, or AXIS_C. */
static enum axis misfit_of(const struct fitting *fitting, const struct dense_array *array)
{
    enum axis axis = AXIS_N;

    while (axis < AXIS_C &&
           (!fitting->holders[axis] || axes_find(&array->axes, axis) < 0 ||
            dense_array_extent(array, axis) == dense_array_extent(fitting->holders[axis], axis)))
        axis++;
    return axis;
}

/* One channel needs no axis, and one number none at all. */
static bool take_axes(struct dense_array *array, struct axes axes)
{
    if (axes.rank == array->array.rank + 1)
        axes = axes_keep(&axes, ~AXIS_BIT(C));
    if (axes.rank == 0 && array->array.rank == 1 && array->array.extents[0] == 1)
        axes = axes_with(axes, AXIS_C);
    array->axes = axes;
    return axes.rank == array->array.rank;
}

/* A target is stored as the input is, or else has no axes of space. */
static bool guess_axes(const struct fitting *fitting, struct dense_array *array)
{
    const struct axes *all = &fitting->all;
    const struct axes guesses[] = {
        *all,
        axes_with(axes_keep(all, AXIS_BIT(N) | AXIS_BIT(T)), AXIS_C),
        axes_with(axes_keep(all, AXIS_BIT(N)), AXIS_C),
    };

    for (size_t i = 0; i < COUNT_OF(guesses); i++) {
        if (take_axes(array, guesses[i]) && misfit_of(fitting, array) == AXIS_C)
            return true;
    }
    return take_axes(array, *all);
}

static int fit_array(struct fitting *fitting, struct dense_array *array, enum data_side side,
                     const struct axes *said, struct error *error)
{
    const char *key = side == DATA_INPUTS ? "axes" : "target_axes";

    if (said ? !take_axes(array, *said) : !guess_axes(fitting, array))
        return error_input(error, "%s is %s, which does not fit the axes %s; %s %s.%s",
                           name_of(fitting, array), extents_text(array).text,
                           axes_text(said ? said : &fitting->all).text,
                           said ? "check" : "name its own in", fitting->key, key);

    const enum axis misfit = misfit_of(fitting, array);
    if (misfit != AXIS_C) {
        const struct dense_array *other = fitting->holders[misfit];

        return error_input(error, "%s is %s as %s, but %s is %s as %s; check the data, and %s.%s",
                           name_of(fitting, array), extents_text(array).text,
                           axes_text(&array->axes).text, name_of(fitting, other),
                           extents_text(other).text, axes_text(&other->axes).text, fitting->key,
                           key);
    }

    const unsigned bits = axes_bits(&array->axes);
    const unsigned known = axes_bits(&fitting->all);
    const unsigned space = bits & AXES_OF_SPACE;
    if (side == DATA_TARGETS && ((bits & ~known & ~AXIS_BIT(C)) || (known & ~bits & AXIS_BIT(N)) ||
                                 (space && space != (known & AXES_OF_SPACE))))
        return error_input(error,
                           "%s has the axes %s, but the inputs have %s; give it their N, and all "
                           "of their axes of space or none, in %s.target_axes",
                           name_of(fitting, array), axes_text(&array->axes).text,
                           axes_text(&fitting->all).text, fitting->key);

    for (int i = 0; side == DATA_INPUTS && i < array->axes.rank; i++) {
        const enum axis axis = array->axes.order[i];

        if (axis != AXIS_C && !fitting->holders[axis])
            fitting->holders[axis] = array;
    }
    for (int i = 0; side == DATA_INPUTS && i < said->rank; i++)
        fitting->all = axes_with(fitting->all, said->order[i]);
    return 0;
}

/* Step after step, and then what has no T. */
static int stack(struct dense_array *arrays, struct dense_form *form, enum data_side side,
                 int steps, struct error *error)
{
    double channels = 0;

    for (int has_steps = 1; has_steps >= 0; has_steps--) {
        for (struct dense_array *array = arrays; array < arrays + form->arrays[side]; array++) {
            if ((axes_find(&array->axes, AXIS_T) >= 0) != has_steps)
                continue;
            array->first_channel = (int)MIN_OF(channels, DENSE_MAX_CHANNELS);
            channels += (double)dense_array_extent(array, AXIS_C);
        }
        if (has_steps) {
            form->step_channels[side] = (int)MIN_OF(channels, DENSE_MAX_CHANNELS);
            channels *= steps;
        }
    }

    if (channels > DENSE_MAX_CHANNELS || (channels == 0 && form->arrays[side] > 0))
        return error_input(error,
                           "a sample's %s would have %.0f channels, but may have from 1 to %d; "
                           "check which axis is C",
                           side == DATA_INPUTS ? "input" : "target", channels, DENSE_MAX_CHANNELS);
    form->channels[side] = (int)channels;
    return 0;
}

static int check_window(const struct fitting *fitting, struct error *error)
{
    const bool has_steps = fitting->holders[AXIS_T] != NULL;

    if (has_steps && fitting->index->window.input == 0)
        return error_input(error,
                           "the axes have T, so set data.window, as in {input: 4, target: 1}; or "
                           "in %s.axes call that axis N, if each step is a sample, or L",
                           fitting->key);
    if (!has_steps && fitting->index->window.input > 0)
        return error_input(error, "data.window cuts along T, which %s.axes lacks; add it there",
                           fitting->key);
    return 0;
}

static int64_t extent_along(const struct fitting *fitting, enum axis axis)
{
    return fitting->holders[axis] ? dense_array_extent(fitting->holders[axis], axis) : 1;
}

static int take_extents(const struct fitting *fitting, struct dense_block *block,
                        struct error *error)
{
    double places = 1;

    block->series = extent_along(fitting, AXIS_N);
    block->steps = extent_along(fitting, AXIS_T);
    for (int side = 0; side < SPATIAL_AXES; side++) {
        block->sides[side] = extent_along(fitting, (enum axis)(AXIS_D + side));
        places *= (double)block->sides[side];
    }
    if (fitting->holders[AXIS_W] && (places == 0 || places > MAX_PLACES))
        return error_input(error, "%s is %s, but a sample must have from 1 to 2^40 places",
                           name_of(fitting, fitting->holders[AXIS_W]),
                           extents_text(fitting->holders[AXIS_W]).text);
    return 0;
}

int dense_fit(struct dense_index *index, const struct dense_choice *choice,
              struct dense_block *block, struct dense_form *form, struct error *error)
{
    struct fitting fitting = {index, index->catalog.options.key};
    struct dense_array *arrays = &index->arrays[block->arrays];

    *form = (struct dense_form){.predicts_itself = choice->predicts_itself};
    for (enum data_side side = DATA_INPUTS; side < DATA_SIDES; side++) {
        form->arrays[side] = (int)choice->names[side].count;
        for (int i = 0; i < form->arrays[side]; i++) {
            const struct axes *said = &choice->axes[side][i];
            const bool is_said = side == DATA_INPUTS || choice->has_target_axes || said->rank > 0;

            if (fit_array(&fitting, &arrays[i], side, is_said ? said : NULL, error) < 0)
                return -1;
            form->is_dense |= side == DATA_TARGETS && (axes_bits(&arrays[i].axes) & AXES_OF_SPACE);
        }
        if (check_window(&fitting, error) < 0 ||
            stack(arrays, form, side,
                  side == DATA_INPUTS ? index->window.input : index->window.target, error) < 0)
            return -1;
        if (form->arrays[side] > 0)
            form->axes[side] = side == DATA_INPUTS ? fitting.all : arrays->axes;
        arrays += form->arrays[side];
    }

    form->spatial_rank = __builtin_popcount(axes_bits(&fitting.all) & AXES_OF_SPACE);
    form->has_n = fitting.holders[AXIS_N] != NULL;
    return take_extents(&fitting, block, error);
}
