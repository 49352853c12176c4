/* Convolutions and pooling in one to three dimensions, with their channels last. A signal is an
 * image of one row. Where the kernel takes no volumes, the slices that a convolution's window
 * reaches along the depth become channels. */
#ifndef STINT_GRAPH_OPS_SPATIAL_H
#define STINT_GRAPH_OPS_SPATIAL_H

#include "graph/ops/kernels.h"

/* Along depth, height and width. What the convolution lacks of those has a window of 1. */
struct geometry {
    int64_t size[3];
    int64_t stride[3];
    int64_t padding[3];
    int64_t dilation[3];
    int64_t extra[3]; /* padding at the end alone; of the output, if it is transposed */
};

struct convolution {
    struct geometry geometry;
    int groups;
    bool transposed;
};

/* `weight` is PyTorch's [A, B, depth, height, width] as [A, height, width, B * depth]. `bias` may
 * be 0. The result has as many axes as `x`. */
int graph_convolve(struct graph *graph, int x, int weight, int bias,
                   const struct convolution *convolution);

/* PyTorch's max pool of size 2 with ceil_mode, of [N, D, H, W, C]. */
int graph_halve(struct graph *graph, int x);

#endif
