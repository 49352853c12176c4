#include "backend/cpu/winograd_tile.h"

#include "backend/cpu/kernel.h"

/* Polynomials are evaluated at 0, at plus and minus these two, and at infinity. The textbook's 1
 * and 2 round several times worse. */
#define NEAR 0.625F
#define FAR 1.5F
#define NEAR2 (NEAR * NEAR)
#define FAR2 (FAR * FAR)

/* The denominators of Lagrange's polynomials for those points, inverted. */
#define AT_ZERO (1 / (NEAR2 * FAR2))
#define AT_NEAR (1 / (2 * NEAR2 * (NEAR2 - FAR2)))
#define AT_FAR (1 / (2 * FAR2 * (FAR2 - NEAR2)))

enum {
    RUN = 128 /* channels at a time, so that a square of them stays in the nearest cache */
};

/* A row or a column of a square, in one channel. */
struct line {
    float at[PATCH_SIDE];
};

/* The points' values, from the even and the odd terms at each pair of them. */
INLINE struct line paired(float zero, float near_even, float near_odd, float far_even,
                          float far_odd, float infinity)
{
    return (struct line){{zero, near_even + near_odd, near_even - near_odd, far_even + far_odd,
                          far_even - far_odd, infinity}};
}

INLINE struct line to_points(enum transform transform, const float *v)
{
    if (transform == FROM_PATCH)
        return paired(NEAR2 * FAR2 * v[0] - (NEAR2 + FAR2) * v[2] + v[4], v[4] - FAR2 * v[2],
                      NEAR * (v[3] - FAR2 * v[1]), v[4] - NEAR2 * v[2], FAR * (v[3] - NEAR2 * v[1]),
                      NEAR2 * FAR2 * v[1] - (NEAR2 + FAR2) * v[3] + v[5]);
    if (transform == FROM_KERNEL)
        return paired(AT_ZERO * v[0], AT_NEAR * (v[0] + NEAR2 * v[2]), AT_NEAR * NEAR * v[1],
                      AT_FAR * (v[0] + FAR2 * v[2]), AT_FAR * FAR * v[1], v[2]);
    return paired(v[0], v[0] + NEAR2 * v[2], NEAR * (v[1] + NEAR2 * v[3]), v[0] + FAR2 * v[2],
                  FAR * (v[1] + FAR2 * v[3]), v[3]);
}

INLINE struct line from_points(enum transform transform, const float *v)
{
    const float near_even = v[1] + v[2];
    const float near_odd = v[1] - v[2];
    const float far_even = v[3] + v[4];
    const float far_odd = v[3] - v[4];

    if (transform == TO_TILE)
        return (struct line){{v[0] + near_even + far_even, NEAR * near_odd + FAR * far_odd,
                              NEAR2 * near_even + FAR2 * far_even,
                              NEAR2 * NEAR * near_odd + FAR2 * FAR * far_odd + v[5]}};
    return (struct line){{AT_ZERO * v[0] + AT_NEAR * near_even + AT_FAR * far_even,
                          AT_NEAR * NEAR * near_odd + AT_FAR * FAR * far_odd,
                          AT_NEAR * NEAR2 * near_even + AT_FAR * FAR2 * far_even + v[5]}};
}

static const struct {
    int from;
    int to;
} sides[] = {
    [FROM_PATCH] = {PATCH_SIDE, PATCH_SIDE}, [FROM_KERNEL] = {KERNEL_SIDE, PATCH_SIDE},
    [TO_TILE] = {PATCH_SIDE, TILE_SIDE},     [FROM_TILE] = {TILE_SIDE, PATCH_SIDE},
    [TO_KERNEL] = {PATCH_SIDE, KERNEL_SIDE}, [ONTO_KERNEL] = {PATCH_SIDE, KERNEL_SIDE},
};

INLINE void transform_channel(enum transform transform, const float *const *from, float *const *to,
                              int c, bool add)
{
    float values[PATCH_SIDE] = {0};

    for (int i = 0; i < sides[transform].from; i++)
        values[i] = from[i][c];

    const struct line line = sides[transform].to == PATCH_SIDE ? to_points(transform, values)
                                                               : from_points(transform, values);
    for (int i = 0; i < sides[transform].to; i++)
        to[i][c] = add ? to[i][c] + line.at[i] : line.at[i];
}

INLINE void transform_line(enum transform transform, const float *const *from, float *const *to,
                           int width, bool add)
{
#pragma omp simd
    for (int c = 0; c < width; c++)
        transform_channel(transform, from, to, c, add);
}

INLINE bool has_place(const struct grid *grid, int i, int j)
{
    return i >= grid->first[0] && i < grid->end[0] && j >= grid->first[1] && j < grid->end[1];
}

INLINE float *place_at(const struct grid *grid, int i, int j, int channel)
{
    return grid->values + (grid->origin + i * grid->down + j * grid->across + channel);
}

/* The processor does not foresee runs so short and so far apart. */
INLINE void fetch_ahead(const struct grid *grid, const float *place, int width)
{
    for (int c = 0; grid->ahead && c < width; c += CACHE_LINE)
        __builtin_prefetch(place + grid->ahead + c, 0, 2);
}

/* Down each column, and then along each row. */
INLINE void transform_run(enum transform transform, const struct grid *from, const struct grid *to,
                          int first, int width)
{
    static const float zeros[RUN];
    _Alignas(64) float halfway[PATCH_SIDE][PATCH_SIDE][RUN];
    _Alignas(64) float unwanted[PATCH_SIDE][RUN];
    const float *sources[PATCH_SIDE];
    float *targets[PATCH_SIDE];

    for (int j = 0; j < sides[transform].from; j++) {
        for (int i = 0; i < PATCH_SIDE; i++) {
            sources[i] = has_place(from, i, j) ? place_at(from, i, j, first) : zeros;
            targets[i] = halfway[i][j];
            if (has_place(from, i, j))
                fetch_ahead(from, sources[i], width);
        }
        transform_line(transform, sources, targets, width, false);
    }

    for (int i = 0; i < sides[transform].to; i++) {
        for (int j = 0; j < PATCH_SIDE; j++) {
            sources[j] = halfway[i][j];
            targets[j] = has_place(to, i, j) ? place_at(to, i, j, first) : unwanted[j];
            if (has_place(to, i, j))
                fetch_ahead(to, targets[j], width);
        }
        transform_line(transform, sources, targets, width, transform == ONTO_KERNEL);
    }
}

VECTORISED static void transform_runs(enum transform transform, const struct grid *from,
                                      const struct grid *to, int channels)
{
    for (int first = 0; first < channels; first += RUN) {
        const int width = MIN_OF(RUN, channels - first);

        if (transform == FROM_PATCH)
            transform_run(FROM_PATCH, from, to, first, width);
        else if (transform == FROM_KERNEL)
            transform_run(FROM_KERNEL, from, to, first, width);
        else if (transform == TO_TILE)
            transform_run(TO_TILE, from, to, first, width);
        else if (transform == FROM_TILE)
            transform_run(FROM_TILE, from, to, first, width);
        else if (transform == TO_KERNEL)
            transform_run(TO_KERNEL, from, to, first, width);
        else
            transform_run(ONTO_KERNEL, from, to, first, width);
    }
}

void winograd_transform(enum transform transform, const struct grid *from, const struct grid *to,
                        int channels)
{
    transform_runs(transform, from, to, channels);
}
