/* The operations that join, repeat, reorder or pad tensors. */
#include "model/imported/rules/blocks.h"

#include <string.h>

/* The node's list of tensors, without the empty ones. */
static int *listed(struct importer *importer, int *count)
{
    const json_t *items = argument(importer, "self");
    int *values = import_list(importer, json_array_size(items));

    values[ *count = 0] = 0;
    for (size_t i = 0; i < json_array_size(items); i++) {
        values[*count] = value_in(importer, json_array_get(items, i));
        *count += values[*count] != 0;
    }
    shape_of(importer, values[0]);
    return values;
}

static int concatenate(struct importer *importer)
{
    const bool stacks = is_op(importer, "stack");
    int count;
    int *values = listed(importer, &count);
    const int axis = axis_of(importer, integer_argument(importer, "dim", 0),
                             rank_of(importer, values[0]) + stacks);

    for (int i = 0; stacks && i < count; i++)
        values[i] = unsqueezed(importer, values[i], axis);
    return count == 1 ? values[0] : graph_concatenate(importer->graph, values, count, axis);
}

static int broadcast_tensors(struct importer *importer)
{
    int count;
    int *values = listed(importer, &count);

    if (is_op(importer, "meshgrid")) {
        const bool swaps =
            strcmp(text_argument(importer, "indexing", "ij"), "xy") == 0 && count > 1;

        for (int i = 0; i < count; i++)
            values[i] = with_rank(importer, values[i], count - (swaps && i < 2 ? 1 - i : i));
    }

    const struct shape shape = graph_common_shape(importer->graph, values, count);
    for (int i = 0; i < count; i++) {
        const int viewed =
            variable_in(importer, json_array_get(argument(importer, "self"), (size_t)i));

        bind_variable(
            importer, (size_t)i,
            variable_copying(importer, graph_broadcast(importer->graph, values[i], shape), viewed));
    }
    return 0;
}

/* The whole axis so many times, or else each of its elements. */
static int repeated(struct importer *importer, int value, int axis, int64_t times, bool each)
{
    struct shape shape = shape_of(importer, value);

    if (times == 1)
        return value;
    value = graph_broadcast(importer->graph, unsqueezed(importer, value, axis + each),
                            shape_insert(importer, shape, axis + each, times));
    shape.extents[axis] *= times;
    return graph_reshape(importer->graph, value, shape);
}

static int repeat(struct importer *importer)
{
    const struct shape times = integers_argument(importer, "repeats|dims");
    int value = input_of(importer);

    while (rank_of(importer, value) < times.rank)
        value = unsqueezed(importer, value, 0);
    for (int i = 0; i < times.rank; i++)
        value = repeated(importer, value, rank_of(importer, value) - times.rank + i,
                         times.extents[i], false);
    return value;
}

/* Without the argument that names its axes, it works on the elements in a row. */
static int flat_unless(struct importer *importer, bool has_axes)
{
    const int value = input_of(importer);

    return has_axes
               ? value
               : graph_reshape(importer->graph, value, SHAPE(graph_count(importer->graph, value)));
}

static int repeat_interleave(struct importer *importer)
{
    const int value = flat_unless(importer, argument(importer, "dim"));

    argument(importer, "output_size");
    return repeated(
        importer, value,
        axis_of(importer, integer_argument(importer, "dim", 0), rank_of(importer, value)),
        integer_argument(importer, "repeats", 0), true);
}

static int flip(struct importer *importer)
{
    const int value = input_of(importer);
    const struct shape axes = integers_argument(importer, "dims");
    struct box box = box_whole(shape_of(importer, value));

    for (int i = 0; i < axes.rank; i++) {
        const int axis = axis_of(importer, axes.extents[i], box.shape.rank);

        box.starts[axis] = box.shape.extents[axis] - 1;
        box.steps[axis] = -1;
    }
    return graph_slice(importer->graph, value, box);
}

static int roll(struct importer *importer)
{
    struct graph *graph = importer->graph;
    const struct shape shifts = integers_argument(importer, "shifts");
    const struct shape axes = integers_argument(importer, "dims");
    int value = flat_unless(importer, axes.rank > 0);

    for (int i = 0; i < shifts.rank; i++) {
        const int axis = axis_of(importer, axes.extents[i], rank_of(importer, value));
        const int64_t extent = shape_of(importer, value).extents[axis];
        const int64_t shift = (shifts.extents[i] % extent + extent) % extent;

        if (shift > 0)
            value =
                graph_concatenate(graph,
                                  (int[]){graph_narrow(graph, value, axis, extent - shift, shift),
                                          graph_narrow(graph, value, axis, 0, extent - shift)},
                                  2, axis);
    }
    return graph_reshape(graph, value, shape_of(importer, input_of(importer)));
}

static int diff(struct importer *importer)
{
    struct graph *graph = importer->graph;
    const int ends[] = {value_argument(importer, "prepend"), value_argument(importer, "append")};
    int value = input_of(importer);
    const int axis =
        axis_of(importer, integer_argument(importer, "dim", -1), rank_of(importer, value));

    value = ends[0] ? graph_concatenate(graph, (int[]){ends[0], value}, 2, axis) : value;
    value = ends[1] ? graph_concatenate(graph, (int[]){value, ends[1]}, 2, axis) : value;
    for (int64_t left = integer_argument(importer, "n", 1); left > 0; left--) {
        const int64_t count = shape_of(importer, value).extents[axis] - 1;

        value = COMPUTE("a - b", graph_narrow(graph, value, axis, 1, count),
                        graph_narrow(graph, value, axis, 0, count));
    }
    return value;
}

static int pad(struct importer *importer)
{
    const char *mode = text_argument(importer, "mode", "constant");
    const struct shape amounts = integers_argument(importer, "pad");
    const int filling = NUMBER(number_argument(importer, "value", 0));
    int value = input_of(importer);
    const struct shape shape = shape_with_rank(importer, value, amounts.rank / 2, MAX_RANK);
    int64_t before[MAX_RANK] = {0};
    int64_t after[MAX_RANK] = {0};

    for (int i = 0; i < amounts.rank / 2 * 2; i++)
        (i % 2 ? after : before)[shape.rank - 1 - i / 2] = amounts.extents[i];
    if (strcmp(mode, "constant") == 0)
        return graph_pad(importer->graph, value, before, after, filling);

    const char *source = strcmp(mode, "reflect") == 0     ? "b - 1 - abs(b - 1 - abs(a))"
                         : strcmp(mode, "replicate") == 0 ? "clamp(a, 0, b - 1)"
                                                          : "a - floor(a / b) * b";
    for (int axis = 0; axis < shape.rank; axis++) {
        const int64_t extent = shape.extents[axis];

        if (before[axis] != 0 || after[axis] != 0) {
            const int place =
                COMPUTE("a - b", count_up(importer, before[axis] + extent + after[axis], 1),
                        NUMBER(before[axis]));

            value = take(importer, value, axis, COMPUTE(source, place, NUMBER(extent)));
        }
    }
    return value;
}

static int pixel_shuffle(struct importer *importer)
{
    struct graph *graph = importer->graph;
    const int value = input_of(importer);
    const int64_t r =
        each_axis_argument(importer, "upscale_factor|downscale_factor", 1, 1, SHAPE(0)).extents[0];
    struct shape shape = shape_with_rank(importer, value, 3, MAX_RANK);
    const int64_t n = shape_span(&shape, 0, shape.rank - 3);
    int64_t *sides = shape.extents + shape.rank - 3;
    const int64_t c = sides[0], h = sides[1], w = sides[2];
    const bool grows = is_op(importer, "pixel_shuffle");
    const int split = graph_reshape(
        graph, value, grows ? SHAPE(n, c / r / r, r, r, h, w) : SHAPE(n, c, h / r, r, w / r, r));

    shape_of(importer, split);
    sides[0] = grows ? c / r / r : c * r * r;
    sides[1] = grows ? h * r : h / r;
    sides[2] = grows ? w * r : w / r;
    return graph_reshape(
        graph,
        graph_permute(graph, split, grows ? ORDER(0, 1, 4, 2, 5, 3) : ORDER(0, 1, 3, 5, 2, 4)),
        shape);
}

static int channel_shuffle(struct importer *importer)
{
    const int value = input_of(importer);
    const struct shape shape = shape_with_rank(importer, value, 2, MAX_RANK);
    const int64_t groups = each_axis_argument(importer, "groups", 1, 1, SHAPE(0)).extents[0];

    return take(importer, value, 1,
                COMPUTE("fmod(a, b) * c + floor(a / b)", count_up(importer, shape.extents[1], 1),
                        NUMBER(groups), NUMBER((double)shape.extents[1] / groups)));
}

static int triangle(struct importer *importer)
{
    const int value = input_of(importer);
    const struct shape shape = shape_with_rank(importer, value, 2, MAX_RANK);

    return COMPUTE(is_op(importer, "tril") ? "where(c - b > d, 0, a)" : "where(c - b < d, 0, a)",
                   value, count_up(importer, shape.extents[shape.rank - 2], 2),
                   count_up(importer, shape.extents[shape.rank - 1], 1),
                   NUMBER(integer_argument(importer, "diagonal", 0)));
}

const struct rule joining_rules[] = {
    {"cat|concat|concatenate|stack", concatenate},
    {"broadcast_tensors|meshgrid", broadcast_tensors},
    {"repeat|tile", repeat},
    {"repeat_interleave", repeat_interleave},
    {"flip", flip},
    {"roll", roll},
    {"diff", diff},
    {"pad|constant_pad_nd", pad},
    {"pixel_shuffle|pixel_unshuffle", pixel_shuffle},
    {"channel_shuffle", channel_shuffle},
    {"tril|triu", triangle},
    {0},
};
