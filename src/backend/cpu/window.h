/* Where the windows of a pooling layer lie. Private to src/backend/cpu/. */
#ifndef STINT_BACKEND_CPU_WINDOW_H
#define STINT_BACKEND_CPU_WINDOW_H

#include "backend/cpu/kernel.h"

struct pixel {
    size_t sample;
    int row;
    int column;
};

INLINE struct pixel pixel_at(struct extent extent, size_t index)
{
    const size_t rows = index / (size_t)extent.width;

    return (struct pixel){rows / (size_t)extent.height, (int)(rows % (size_t)extent.height),
                          (int)(index % (size_t)extent.width)};
}

/* Where the pixel's channels begin, or -1 if it lies outside. */
INLINE ptrdiff_t start_of(struct extent extent, size_t sample, int row, int column)
{
    if (row < 0 || row >= extent.height || column < 0 || column >= extent.width)
        return -1;
    return (((ptrdiff_t)sample * extent.height + row) * extent.width + column) * extent.channels;
}

/* The outputs along one axis whose windows span an input. */
struct span {
    int first;
    int last;
};

INLINE struct span span_of(const struct window *window, int axis, int input, int outputs)
{
    const int padded = input + window->padding[axis];
    const int beyond = padded - (window->size[axis] - 1) * window->dilation[axis];

    return (struct span){DIVIDE_UP(MAX_OF(beyond, 0), window->stride[axis]),
                         MIN_OF(padded / window->stride[axis], outputs - 1)};
}

/* The input's place along one axis in such an output's window; -1 in a gap of the dilation. */
INLINE int place_of(const struct window *window, int axis, int input, int output)
{
    const int reach = input + window->padding[axis] - output * window->stride[axis];

    if (window->dilation[axis] <= 1)
        return reach;
    return reach % window->dilation[axis] == 0 ? reach / window->dilation[axis] : -1;
}

#endif
