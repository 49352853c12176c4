/* A tile of a matrix product, without tensor cores: a block computes it, and each thread a patch.
 * Each sum runs in order, in fp32. */
#ifndef STINT_BACKEND_CUDA_KERNELS_TILE_CUH
#define STINT_BACKEND_CUDA_KERNELS_TILE_CUH

#include "backend/cuda/kernels/operand.cuh"

constexpr int TILE = 64;  /* rows and columns */
constexpr int DEPTH = 16; /* how many terms of the sums a block holds at a time */
constexpr int PATCH = 4;  /* rows and columns */
constexpr int LOADS = TILE * DEPTH / THREADS;

static_assert(TILE * TILE == PATCH * PATCH * THREADS, "the patches cover a tile");

using patch = values<floats<PATCH>, PATCH>;

/* The padding spreads a line over the banks, and keeps patches aligned. */
using panel = float[DEPTH][TILE + PATCH];

/* Rows of a left factor, or columns of a right one. */
template <class T> struct lines {
    const T *first;
    int64_t line_stride;
    int64_t depth_stride;
    size_t count; /* which may be more than a tile has */
};

/* Where this thread's patch begins in the tile. */
DEVICE unsigned patch_row()
{
    return threadIdx.x / (TILE / PATCH) * PATCH;
}

DEVICE unsigned patch_column()
{
    return threadIdx.x % (TILE / PATCH) * PATCH;
}

/* With the terms from `done` on. Neighbouring threads read along whichever way the factor is
 * denser. Past its edges it is 0. */
template <class T>
DEVICE void fill_panel(panel &to, const lines<T> &from, size_t done, size_t depth)
{
    const bool along_depth = llabs(from.depth_stride) < llabs(from.line_stride);

    FOR_EACH (turn, LOADS) {
        const unsigned slot = turn * THREADS + threadIdx.x;
        const unsigned line = along_depth ? slot / DEPTH : slot % TILE;
        const unsigned k = along_depth ? slot % DEPTH : slot / TILE;
        const int64_t offset = line * from.line_stride + int64_t(done + k) * from.depth_stride;

        to[k][line] = line < from.count && done + k < depth ? float(from.first[offset]) : 0;
    }
}

DEVICE void add_products(patch &sums, const panel &left, const panel &right)
{
#pragma unroll 4
    for (int k = 0; k < DEPTH; k++) {
        const floats<PATCH> down = load<PATCH>(&left[k][patch_row()]);
        const floats<PATCH> across = load<PATCH>(&right[k][patch_column()]);

        FOR_EACH (i, PATCH) {
            FOR_EACH (j, PATCH)
                sums[i][j] = fmaf(down[i], across[j], sums[i][j]);
        }
    }
}

/* All threads of the block call it. The panels are in shared memory, and are free afterwards. */
template <class T>
DEVICE patch multiply_tile(panel (&panels)[2], const lines<T> &left, const lines<T> &right,
                           size_t depth)
{
    patch sums = {};

    for (size_t done = 0; done < depth; done += DEPTH) {
        fill_panel(panels[0], left, done, depth);
        fill_panel(panels[1], right, done, depth);
        __syncthreads();
        if (patch_row() < left.count && patch_column() < right.count)
            add_products(sums, panels[0], panels[1]);
        __syncthreads();
    }
    return sums;
}

#endif
