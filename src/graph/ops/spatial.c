#include "graph/ops/spatial.h"

#include "graph/ops/formula.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const int64_t no_padding[MAX_RANK];

/* The spatial axes of [N, ..., C], as three. */
static struct shape as_volume(struct shape shape)
{
    struct shape volume = SHAPE(shape.extents[0], 1, 1, 1, 1);

    for (int axis = 1; axis < shape.rank; axis++)
        volume.extents[axis + 5 - shape.rank] = shape.extents[axis];
    return volume;
}

static struct shape without_depth(struct shape volume, int64_t slices, int64_t taps)
{
    return SHAPE(volume.extents[0] * slices, volume.extents[2], volume.extents[3],
                 volume.extents[4] * taps);
}

static struct shape with_taps(struct shape volume, int64_t taps)
{
    volume.extents[volume.rank++] = taps;
    return volume;
}

/* Within [N, D, H, W, C]: the slices that one place of the window meets. */
static struct box tap_box(struct shape padded, const struct geometry *geometry, int64_t tap,
                          int64_t slices)
{
    struct box box = box_whole(padded);

    box.shape.extents[1] = slices;
    box.starts[1] = tap * geometry->dilation[0];
    box.steps[1] = geometry->stride[0];
    return box;
}

static int64_t slices_from(int64_t padded, const struct geometry *geometry)
{
    return (padded - geometry->dilation[0] * (geometry->size[0] - 1) - 1 + geometry->stride[0]) /
           geometry->stride[0];
}

/* Gives the node a depth, and its weight as op.h then has it, if the kernel takes volumes. */
static bool take_depth(struct graph *graph, struct node *node, const struct geometry *geometry,
                       int64_t in_slices, int64_t out_slices)
{
    const int64_t taps = geometry->size[0];
    const struct shape own = graph_shape(graph, node->at[ROLE_WEIGHT]);
    const int64_t *extents = own.extents;

    if (!graph->for_cpu || graph->activation != ELEMENT_F32 || node->groups != 1 || taps == 1 ||
        out_slices < 1 || MAX_OF(in_slices, out_slices) > INT32_MAX)
        return false;

    const int split =
        graph_reshape(graph, node->at[ROLE_WEIGHT],
                      SHAPE(extents[0], extents[1], extents[2], extents[3] / taps, taps));
    node->at[ROLE_WEIGHT] = graph_reshape(
        graph, graph_copy(graph, graph_permute(graph, split, ORDER(0, 4, 1, 2, 3)), ELEMENT_F32),
        SHAPE(extents[0], taps * extents[1], extents[2], extents[3] / taps));
    node->depth = (struct depth){(int)taps,
                                 (int)geometry->stride[0],
                                 (int)geometry->padding[0],
                                 (int)geometry->dilation[0],
                                 (int)in_slices,
                                 (int)out_slices};
    return true;
}

/* From [N, D, H, W, C] to [N * slices, H, W, C * taps]. */
static int unfold_depth(struct graph *graph, int x, const struct geometry *geometry)
{
    const int64_t ends[MAX_RANK] = {0, geometry->padding[0]};
    const int padded = graph_pad(graph, x, ends, ends, graph_scalar(graph, 0));
    const struct shape shape = graph_shape(graph, padded);
    const int64_t taps = geometry->size[0];
    const int64_t slices = slices_from(shape.extents[1], geometry);
    int *parts = graph->failed ? NULL : memory_allocate((size_t)taps, sizeof *parts, graph->error);

    graph->failed = !parts;
    if (!parts)
        return 0;

    for (int64_t tap = 0; tap < taps; tap++) {
        const struct box box = tap_box(shape, geometry, tap, slices);

        parts[tap] = graph_reshape(graph, graph_slice(graph, padded, box), with_taps(box.shape, 1));
    }

    const int joined = taps > 1 ? graph_concatenate(graph, parts, (int)taps, 5) : parts[0];
    free(parts);
    return graph_reshape(graph, joined, without_depth(shape, slices, taps));
}

/* Its transpose, which gives a volume of that shape. */
static int fold_depth(struct graph *graph, int y, const struct geometry *geometry,
                      struct shape shape, int64_t slices)
{
    const int64_t taps = geometry->size[0];
    const int64_t depth = shape.extents[1];
    struct shape split = with_taps(shape, taps);

    split.extents[1] = slices;
    y = graph_reshape(graph, y, split);
    shape.extents[1] += 2 * geometry->padding[0];

    int sum = graph_scalar(graph, 0);
    for (int64_t tap = 0; tap < taps && !graph->failed; tap++) {
        const struct box box = tap_box(shape, geometry, tap, slices);
        const int part = graph_reshape(graph, graph_narrow(graph, y, 5, tap, 1), box.shape);

        sum = FORMULA("a + b", graph_insert(graph, graph_fill(graph, 0, shape), part, box), sum);
    }
    return graph_narrow(graph, sum, 1, geometry->padding[0], depth);
}

static int convolve(struct graph *graph, struct node *node, int x, const struct geometry *geometry)
{
    const int rank = graph_shape(graph, x).rank;
    int64_t extra[MAX_RANK] = {0};

    memcpy(extra + 1, geometry->extra + (5 - rank), (size_t)(rank - 2) * sizeof *extra);
    x = graph_pad(graph, x, no_padding, extra, graph_scalar(graph, 0));

    const struct shape in = as_volume(graph_shape(graph, x));
    const int64_t slices = slices_from(in.extents[1] + 2 * geometry->padding[0], geometry);
    node->at[ROLE_X] = rank == 5 && !take_depth(graph, node, geometry, in.extents[1], slices)
                           ? unfold_depth(graph, x, geometry)
                           : graph_reshape(graph, x, without_depth(in, in.extents[1], 1));
    return graph_add(graph, node);
}

static int convolve_transposed(struct graph *graph, struct node *node, int x,
                               const struct geometry *geometry)
{
    const struct shape in = as_volume(graph_shape(graph, x));
    struct shape out = in;

    for (int i = 0; i < 3; i++)
        out.extents[1 + i] =
            (in.extents[1 + i] - 1) * geometry->stride[i] - 2 * geometry->padding[i] +
            geometry->dilation[i] * (geometry->size[i] - 1) + geometry->extra[i] + 1;
    out.extents[4] =
        graph_shape(graph, node->at[ROLE_WEIGHT]).extents[3] / geometry->size[0] * node->groups;

    /* This refuses a shape that is empty or too large. */
    if (!graph_fill(graph, 0, out))
        return 0;

    const bool folds = graph_shape(graph, x).rank == 5 &&
                       !take_depth(graph, node, geometry, out.extents[1], in.extents[1]);
    node->operation = &convolution_data_operation;
    node->shapes = ROLE_BIT(X);
    node->at[ROLE_X] = graph_fill(graph, 0,
                                  folds ? without_depth(out, in.extents[1], geometry->size[0])
                                        : without_depth(out, out.extents[1], 1));
    node->at[ROLE_DY] = graph_reshape(graph, x, without_depth(in, in.extents[1], 1));

    const int y = graph_add(graph, node);
    return folds ? fold_depth(graph, y, geometry, out, in.extents[1]) : y;
}

int graph_convolve(struct graph *graph, int x, int weight, int bias,
                   const struct convolution *convolution)
{
    const struct geometry *geometry = &convolution->geometry;
    const struct shape in = graph_shape(graph, x);
    struct node node = {&convolution_operation, .at[ROLE_WEIGHT] = weight,
                        .groups = convolution->groups};

    if (graph->failed)
        return 0;

    for (int i = 0; i < 2; i++) {
        node.window.size[i] = (int)geometry->size[1 + i];
        node.window.stride[i] = (int)geometry->stride[1 + i];
        node.window.padding[i] = (int)geometry->padding[1 + i];
        node.window.dilation[i] = (int)geometry->dilation[1 + i];
    }

    /* The bias comes before the last change of shape, where it can be fused. */
    int y = (convolution->transposed ? convolve_transposed : convolve)(graph, &node, x, geometry);
    y = bias ? FORMULA("a + b", y, bias) : y;

    const struct shape out = graph_shape(graph, y);
    const int64_t *extents = out.extents;
    if (out.rank == in.rank)
        return y;
    return graph_reshape(graph, y,
                         in.rank == 3 ? SHAPE(extents[0], extents[2], extents[3])
                                      : SHAPE(in.extents[0], extents[0] / in.extents[0], extents[1],
                                              extents[2], extents[3]));
}

static int pool_image(struct graph *graph, int x, struct shape shape, int height, int width)
{
    struct node node = {&max_pool_operation, .at[ROLE_X] = graph_reshape(graph, x, shape),
                        .window = {{height, width}, {height, width}, {0, 0}, {1, 1}}};

    return height * width > 1 ? graph_add(graph, &node) : x;
}

/* The slices are pooled first, so that of equal maxima the first wins, as in PyTorch. */
int graph_halve(struct graph *graph, int x)
{
    struct shape out = graph_shape(graph, x);
    int64_t padding[MAX_RANK] = {0};
    int sizes[4];

    for (int axis = 1; axis < 4; axis++) {
        sizes[axis] = out.extents[axis] > 1 ? 2 : 1;
        padding[axis] = out.extents[axis] % sizes[axis];
        out.extents[axis] = DIVIDE_UP(out.extents[axis], 2);
    }
    x = graph_pad(graph, x, no_padding, padding, graph_scalar(graph, -INFINITY));

    const struct shape in = graph_shape(graph, x);
    x = pool_image(graph, x, without_depth(in, in.extents[1], 1), sizes[2], sizes[3]);
    x = pool_image(graph, x,
                   SHAPE(in.extents[0], in.extents[1], shape_span(&out, 2, 4), in.extents[4]),
                   sizes[1], 1);
    return graph_reshape(graph, x, out);
}
