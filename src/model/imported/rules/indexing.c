/* Reading and writing at places that a tensor gives. */
#include "model/imported/rules/blocks.h"

#include <string.h>

static int axis_argument(struct importer *importer, int value)
{
    return axis_of(importer, integer_argument(importer, "dim", 0), rank_of(importer, value));
}

/* An index below 0 counts from the end. */
static int from_start(struct importer *importer, int index, int64_t extent)
{
    return COMPUTE("where(a < 0, a + b, a)", index, NUMBER(extent));
}

static bool is_mask(struct importer *importer, const json_t *item)
{
    const char *dtype = dtype_of(importer, variable_in(importer, item));

    return name_is_among(dtype, strlen(dtype), "bool|uint8");
}

static int embedding(struct importer *importer)
{
    const int index = value_argument(importer, "indices");
    const int64_t padding = integer_argument(importer, "padding_idx", -1);
    const int table = input_of(importer);

    if (number_argument(importer, "scale_grad_by_freq", 0) != 0)
        import_refuse(importer, "scale_grad_by_freq");
    shape_with_rank(importer, table, 2, 2);

    const int rows = take(importer, table, 0, index);
    if (padding < 0)
        return rows;
    return COMPUTE("where(equal(b, c), detach(a), a)", rows, unsqueezed(importer, index, -1),
                   NUMBER(padding));
}

static int index_select(struct importer *importer)
{
    const int x = input_of(importer);

    return take(importer, x, axis_argument(importer, x),
                with_rank(importer, value_argument(importer, "index"), 1));
}

/* The part of the value that an index of this shape reaches, which is all along `axis`. */
static struct box reach_of(struct importer *importer, int value, int index, int axis)
{
    const struct shape shape = shape_of(importer, value);
    struct box box = box_whole(shape_with_rank(importer, index, shape.rank, shape.rank));

    box.shape.extents[axis] = shape.extents[axis];
    return box;
}

static int gather(struct importer *importer)
{
    int x = input_of(importer);
    const int axis = axis_argument(importer, x);
    const int index = value_argument(importer, "index|indices");

    if (is_op(importer, "gather"))
        x = graph_slice(importer->graph, x, reach_of(importer, x, index, axis));
    return gather_along(importer, x, axis,
                        is_op(importer, "gather")
                            ? index
                            : from_start(importer, index, shape_of(importer, x).extents[axis]));
}

/* Where places repeat without `adds`, PyTorch keeps any one of the values, and this their mean.
 * Each gets the whole gradient in both. */
static int scattered(struct importer *importer, int whole, int axis, int index, int source,
                     bool adds)
{
    const int64_t rows = shape_of(importer, whole).extents[axis];
    const int sums = scatter_along(importer, source, axis, index, rows);

    if (adds)
        return COMPUTE("a + b", whole, sums);

    const int ones = graph_fill(importer->graph, 1, shape_of(importer, index));
    const int counts = scatter_along(importer, ones, axis, index, rows);
    return COMPUTE(importer->graph->values[sums].needs_gradient
                       ? "where(c > 1, detach(b / maximum(c, 1) - b) + b, where(c, b, a))"
                       : "where(c, b / maximum(c, 1), a)",
                   whole, sums, counts);
}

static int scatter(struct importer *importer)
{
    struct graph *graph = importer->graph;
    const int x = input_of(importer);
    const int axis = axis_argument(importer, x);
    const int index = value_argument(importer, "index");
    const struct box box = reach_of(importer, x, index, axis);
    const struct shape shape = shape_of(importer, index);
    const char *mode =
        text_argument(importer, "reduce", is_op(importer, "scatter_add") ? "sum" : "");
    int source = value_argument(importer, "src|value");

    if ((mode[0] && !name_is_among(mode, strlen(mode), "sum|add")) ||
        number_argument(importer, "include_self", 1) == 0)
        import_refuse(importer, "any reduction but a sum that includes self");
    if (rank_of(importer, source) == 0)
        source = graph_broadcast(graph, source, shape);
    shape_with_rank(importer, source, shape.rank, shape.rank);
    source = graph_slice(graph, source, box_whole(shape));
    return graph_insert(
        graph, x, scattered(importer, graph_slice(graph, x, box), axis, index, source, mode[0]),
        box);
}

static int index_write(struct importer *importer)
{
    const int x = input_of(importer);
    const int axis = axis_argument(importer, x);
    const int given = from_start(importer, value_argument(importer, "index"),
                                 shape_of(importer, x).extents[axis]);
    struct shape shape = shape_of(importer, x);
    struct shape line = {shape.rank, {1, 1, 1, 1, 1, 1, 1, 1}};

    shape.extents[axis] = line.extents[axis] = graph_count(importer->graph, given);
    const int source = COMPUTE("a * b", value_argument(importer, "source|value"),
                               NUMBER(number_argument(importer, "alpha", 1)));
    return scattered(importer, x, axis, graph_reshape(importer->graph, given, line),
                     graph_broadcast(importer->graph, source, shape), is_op(importer, "index_add"));
}

/* A tensor under NumPy's advanced indexing, with the indexed axes merged into one. */
struct indexing {
    struct order order; /* that brings those together */
    struct shape ordered;
    int axis;
    int merged;
    int index;
};

static struct indexing indexing_of(struct importer *importer, int x)
{
    const json_t *items = argument(importer, "indices");
    const struct shape shape =
        shape_with_rank(importer, x, (int)MIN_OF(json_array_size(items), MAX_RANK + 1), MAX_RANK);
    struct indexing indexing = {.index = NUMBER(0)};
    unsigned axes = 0;

    for (int axis = 0; axis < shape.rank; axis++) {
        const json_t *item = json_array_get(items, (size_t)axis);
        const int index = value_in(importer, item);

        if (!index)
            continue;
        if (is_mask(importer, item))
            import_refuse(importer,
                          "a mask, whose result's shape depends on the data; use torch.where");
        indexing.index = COMPUTE("where(b < 0, b + c, b) + a * c", indexing.index, index,
                                 NUMBER(shape.extents[axis]));
        axes |= 1U << axis;
    }
    if (!axes)
        import_refuse(importer, "no index");

    /* Neighbours stay where they are, and others go to the front. */
    const int first = __builtin_ctz(axes);
    const int count = __builtin_popcount(axes);
    indexing.axis = axes == axes_from(first, first + count) ? first : 0;
    for (int axis = 0, inside = indexing.axis, outside = 0; axis < shape.rank; axis++) {
        outside += outside == indexing.axis ? count : 0;
        indexing.order.axes[axes >> axis & 1 ? inside++ : outside++] = axis;
    }

    x = graph_permute(importer->graph, x, indexing.order);
    struct shape merged = indexing.ordered = shape_of(importer, x);
    for (int i = 1; i < count; i++)
        merged = shape_remove(merged, indexing.axis);
    merged.extents[indexing.axis] = count_over(shape, axes);
    indexing.merged = graph_reshape(importer->graph, x, merged);
    return indexing;
}

static int index_read(struct importer *importer)
{
    const struct indexing indexing = indexing_of(importer, input_of(importer));

    return take(importer, indexing.merged, indexing.axis, indexing.index);
}

static int index_put(struct importer *importer)
{
    struct graph *graph = importer->graph;
    const int x = input_of(importer);
    const json_t *items = argument(importer, "indices");
    const json_t *last = json_array_get(items, json_array_size(items) - 1);
    const bool adds = number_argument(importer, "accumulate", 0) != 0;
    int source = value_argument(importer, "values");

    if (is_mask(importer, last) && graph_count(graph, source) == 1) {
        for (size_t i = 0; i + 1 < json_array_size(items); i++) {
            if (!json_is_null(json_array_get(items, i)))
                import_refuse(importer, "a mask beside another index");
        }
        return COMPUTE(adds ? "where(b, a + c, a)" : "where(b, c, a)", x,
                       with_rank(importer, value_in(importer, last),
                                 rank_of(importer, x) + 1 - (int)json_array_size(items)),
                       graph_reshape(graph, source, (struct shape){0}));
    }

    const struct indexing indexing = indexing_of(importer, x);
    struct shape shape = shape_of(importer, indexing.merged);
    struct shape line = {shape.rank, {1, 1, 1, 1, 1, 1, 1, 1}};
    source = graph_broadcast(
        graph, source,
        shape_of(importer, take(importer, indexing.merged, indexing.axis, indexing.index)));
    shape.extents[indexing.axis] = line.extents[indexing.axis] = graph_count(graph, indexing.index);

    const int y = scattered(importer, indexing.merged, indexing.axis,
                            graph_reshape(graph, indexing.index, line),
                            graph_reshape(graph, source, shape), adds);
    return graph_beneath(graph, graph_reshape(graph, y, indexing.ordered), indexing.order);
}

/* The axis becomes two: the windows, and the places in each. */
static int windows(struct importer *importer, int x, int axis, int64_t size, int64_t step,
                   int64_t dilation)
{
    const int64_t count =
        (shape_of(importer, x).extents[axis] - dilation * (size - 1) - 1 + step) / step;

    return take(importer, x, axis,
                COMPUTE("a * b + c * d", count_up(importer, count, 2), NUMBER(step),
                        count_up(importer, size, 1), NUMBER(dilation)));
}

static int unfold(struct importer *importer)
{
    const int x = input_of(importer);
    const int axis =
        axis_of(importer, integer_argument(importer, "dimension", 0), rank_of(importer, x));
    const int y =
        move_axis(importer,
                  windows(importer, x, axis, integer_argument(importer, "size", 0),
                          each_axis_argument(importer, "step", 1, 1, SHAPE(0)).extents[0], 1),
                  axis + 1, -1);

    bind_variable(importer, 0,
                  variable_copying(importer, y, variable_in(importer, argument(importer, "self"))));
    return 0;
}

/* For im2col and col2im: [N, C, H, W] as [N, C * KH * KW, windows]. */
static int columns_of(struct importer *importer, int x)
{
    const struct shape size = each_axis_argument(importer, "kernel_size", 2, 1, SHAPE(0));
    const struct shape dilation = each_axis_argument(importer, "dilation", 2, 1, SHAPE(1));
    const struct shape stride = each_axis_argument(importer, "stride", 2, 1, SHAPE(1));
    const struct shape padding = each_axis_argument(importer, "padding", 2, 0, SHAPE(0));
    const int64_t sides[MAX_RANK] = {0, 0, padding.extents[0], padding.extents[1]};

    shape_with_rank(importer, x, 4, 4);
    x = graph_pad(importer->graph, x, sides, sides, NUMBER(0));
    for (int i = 1; i >= 0; i--)
        x = windows(importer, x, 2 + i, size.extents[i], stride.extents[i], dilation.extents[i]);
    x = graph_permute(importer->graph, x, ORDER(0, 1, 3, 5, 2, 4));

    const struct shape shape = shape_of(importer, x);
    return graph_reshape(
        importer->graph, x,
        SHAPE(shape.extents[0], shape_span(&shape, 1, 4), shape_span(&shape, 4, 6)));
}

static int im2col(struct importer *importer)
{
    return columns_of(importer, input_of(importer));
}

/* The columns of an image of each pixel's number, from 1, say where each value is added. */
/* What lies in the padding is summed in a place 0 before the pixels, which is then cut off. */
static int col2im(struct importer *importer)
{
    struct graph *graph = importer->graph;
    const int x = input_of(importer);
    const struct shape shape = shape_with_rank(importer, x, 3, 3);
    const struct shape sides = each_axis_argument(importer, "output_size", 2, 1, SHAPE(0));
    const int64_t pixels = shape_count(&sides);
    const int numbers = graph_reshape(graph, COMPUTE("a + 1", count_up(importer, pixels, 1)),
                                      SHAPE(1, 1, sides.extents[0], sides.extents[1]));
    const int places = columns_of(importer, numbers);
    const int64_t count = graph_count(graph, places);
    const int64_t channels = shape_span(&shape, 1, 3) / count;
    const int y =
        scatter_along(importer, graph_reshape(graph, x, SHAPE(shape.extents[0], channels, count)),
                      2, graph_reshape(graph, places, SHAPE(1, 1, count)), 1 + pixels);

    return graph_reshape(graph, graph_narrow(graph, y, 2, 1, pixels),
                         SHAPE(shape.extents[0], channels, sides.extents[0], sides.extents[1]));
}

static int max_unpool(struct importer *importer)
{
    struct graph *graph = importer->graph;
    const int x = input_of(importer);
    const struct shape sides = integers_argument(importer, "output_size");
    struct shape shape = shape_with_rank(importer, x, sides.rank, MAX_RANK);
    const int first = shape.rank - sides.rank;
    const struct shape flat =
        SHAPE(shape_span(&shape, 0, first), shape_span(&shape, first, shape.rank));

    argument(importer, "stride");
    argument(importer, "padding");
    memcpy(shape.extents + first, sides.extents, (size_t)sides.rank * sizeof(int64_t));
    const int zeros = graph_fill(graph, 0, shape);
    const int64_t pixels = graph_count(graph, zeros) / flat.extents[0];
    return graph_reshape(graph,
                         scattered(importer,
                                   graph_reshape(graph, zeros, SHAPE(flat.extents[0], pixels)), 1,
                                   graph_reshape(graph, value_argument(importer, "indices"), flat),
                                   graph_reshape(graph, x, flat), false),
                         shape);
}

const struct rule indexing_rules[] = {
    {"embedding", embedding},
    {"index_select", index_select},
    {"gather|take_along_dim", gather},
    {"scatter|scatter_add|scatter_reduce", scatter},
    {"index_add|index_copy|index_fill", index_write},
    {"index|_unsafe_index", index_read},
    {"index_put", index_put},
    {"unfold", unfold},
    {"im2col", im2col},
    {"col2im", col2im},
    {"max_unpool2d|max_unpool3d", max_unpool},
    {0},
};
