/* Convolutions in one to three dimensions, transposed or not. */
#include "graph/ops/spatial.h"
#include "model/imported/rules/blocks.h"

#include <string.h>

static void read_axes(struct importer *importer, const char *name, int count, int64_t least,
                      int64_t *axes)
{
    const struct shape given = each_axis_argument(importer, name, count, least, SHAPE(least));

    for (int i = 0; i < 3; i++)
        axes[i] = i < 3 - count ? least : given.extents[i - (3 - count)];
}

static struct geometry geometry_of(struct importer *importer, struct shape weight)
{
    const int count = weight.rank - 2;
    const char *padding = text_argument(importer, "padding", NULL);
    struct geometry geometry = {0};

    read_axes(importer, "stride", count, 1, geometry.stride);
    read_axes(importer, "dilation", count, 1, geometry.dilation);
    read_axes(importer, "output_padding", count, 0, geometry.extra);
    if (!padding)
        read_axes(importer, "padding", count, 0, geometry.padding);

    for (int i = 0; i < 3; i++) {
        geometry.size[i] = i < 3 - count ? 1 : weight.extents[i + count - 1];
        if (geometry.dilation[i] * geometry.size[i] > 1 << 24)
            import_refuse(importer, "a window that is wider than the limit of 2^24");
        if (padding && strcmp(padding, "same") == 0) {
            geometry.padding[i] = geometry.dilation[i] * (geometry.size[i] - 1) / 2;
            geometry.extra[i] = geometry.dilation[i] * (geometry.size[i] - 1) % 2;
        }
    }
    return geometry;
}

static int convolution(struct importer *importer)
{
    struct graph *graph = importer->graph;
    const int weight = value_argument(importer, "weight");
    const int bias = value_argument(importer, "bias");
    const struct shape own = shape_with_rank(importer, weight, 3, 5);
    const struct geometry geometry = geometry_of(importer, own);
    const bool transposed =
        number_argument(importer, "transposed",
                        !is_op(importer, "conv1d|conv2d|conv3d|convolution")) != 0;
    int x = input_of(importer);
    const bool batched = shape_with_rank(importer, x, own.rank - 1, own.rank).rank == own.rank;
    const struct convolution settings = {
        geometry, (int)each_axis_argument(importer, "groups", 1, 1, SHAPE(1)).extents[0],
        transposed};
    const int kernel =
        move_axis(importer,
                  graph_reshape(graph, weight,
                                SHAPE(own.extents[0], own.extents[1] * geometry.size[0],
                                      geometry.size[1], geometry.size[2])),
                  1, 3);

    x = move_axis(importer, batched ? x : unsqueezed(importer, x, 0), 1, -1);
    const int y = move_axis(importer, graph_convolve(graph, x, kernel, bias, &settings), -1, 1);
    return batched ? y : squeezed(importer, y, 0);
}

const struct rule convolution_rules[] = {
    {"conv1d|conv2d|conv3d|conv_transpose1d|conv_transpose2d|conv_transpose3d|convolution",
     convolution},
    {0},
};
