/* The transforms of winograd/transform.h. */
#include "backend/cpu/isa/vector.h"
#include "backend/cpu/winograd/transform.h"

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

/* A row or a column of a square, in a few channels. */
struct line {
    vector at[PATCH_SIDE];
};

/* The points' values, from the even and the odd terms at each pair of them. */
INLINE struct line paired(vector zero, vector near_even, vector near_odd, vector far_even,
                          vector far_odd, vector infinity)
{
    return (struct line){{zero, near_even + near_odd, near_even - near_odd, far_even + far_odd,
                          far_even - far_odd, infinity}};
}

INLINE struct line to_points(enum transform transform, const vector *v)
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

INLINE struct line from_points(enum transform transform, const vector *v)
{
    const vector near_even = v[1] + v[2];
    const vector near_odd = v[1] - v[2];
    const vector far_even = v[3] + v[4];
    const vector far_odd = v[3] - v[4];

    if (transform == TO_TILE)
        return (struct line){{v[0] + near_even + far_even, NEAR * near_odd + FAR * far_odd,
                              NEAR2 * near_even + FAR2 * far_even,
                              NEAR2 * NEAR * near_odd + FAR2 * FAR * far_odd + v[5]}};
    return (struct line){{AT_ZERO * v[0] + AT_NEAR * near_even + AT_FAR * far_even,
                          AT_NEAR * NEAR * near_odd + AT_FAR * FAR * far_odd,
                          AT_NEAR * NEAR2 * near_even + AT_FAR * FAR2 * far_even + v[5]}};
}

/* F(2, 3) at the same points but the far ones, scaled to suit the same transformed kernels. */
INLINE struct line to_near_points(enum transform transform, const vector *v)
{
    const vector none = {0};

    if (transform == FROM_PATCH)
        return paired(NEAR2 * FAR2 * v[0] - FAR2 * v[2], (NEAR2 - FAR2) * v[2],
                      (NEAR2 - FAR2) * NEAR * v[1], none, none, v[3] - NEAR2 * v[1]);
    return paired(v[0], v[0], NEAR * v[1], none, none, v[1]);
}

INLINE struct line from_near_points(const vector *v)
{
    return (struct line){{v[0] + v[1] + v[2], NEAR * (v[1] - v[2]) + v[5]}};
}

INLINE struct line across(const struct line *columns, int i)
{
    return (struct line){{columns[0].at[i], columns[1].at[i], columns[2].at[i], columns[3].at[i],
                          columns[4].at[i], columns[5].at[i]}};
}

/* All of it is constant, so that what a square does not need folds away. */
struct variant {
    enum transform transform;
    bool short_down;
    bool short_across;
};

INLINE int side_of(enum transform transform, bool is_short)
{
    if (transform == FROM_PATCH)
        return is_short ? KERNEL_SIDE + SHORT_SIDE - 1 : PATCH_SIDE;
    if (transform == FROM_TILE || transform == TO_TILE)
        return is_short ? SHORT_SIDE : TILE_SIDE;
    return KERNEL_SIDE;
}

INLINE bool has_point(struct variant variant, int i, int j)
{
    return !(variant.short_down && cell_is_far(i)) && !(variant.short_across && cell_is_far(j));
}

INLINE vector *place_at(struct variant variant, float *const *places, int i, int j, size_t at)
{
    return (vector *)(places[i * side_of(variant.transform, false) + j] + at);
}

/* Both go down each column, and then along each row. */
INLINE void there(struct variant variant, float *const *places, size_t at, float *point,
                  size_t step)
{
    const enum transform transform = variant.transform;
    struct line columns[PATCH_SIDE] = {0};

    UNROLLED
    for (int j = 0; j < side_of(transform, variant.short_across); j++) {
        struct line column = {0};

        UNROLLED
        for (int i = 0; i < side_of(transform, variant.short_down); i++)
            column.at[i] = *place_at(variant, places, i, j, at);
        columns[j] = variant.short_down ? to_near_points(transform, column.at)
                                        : to_points(transform, column.at);
    }

    UNROLLED
    for (int i = 0; i < CELL_SIDE; i++) {
        const struct line row = variant.short_across
                                    ? to_near_points(transform, across(columns, i).at)
                                    : to_points(transform, across(columns, i).at);

        UNROLLED
        for (int j = 0; j < CELL_SIDE; j++, point += step) {
            if (has_point(variant, i, j))
                *(vector *)point = row.at[j];
        }
    }
}

INLINE void back(struct variant variant, float *const *places, size_t at, const float *cell)
{
    const enum transform transform = variant.transform;
    struct line columns[CELL_SIDE];

    UNROLLED
    for (int j = 0; j < CELL_SIDE; j++) {
        struct line column = {0};

        UNROLLED
        for (int i = 0; i < CELL_SIDE; i++) {
            if (has_point(variant, i, j))
                column.at[i] = *(const vector *)(cell + (i * CELL_SIDE + j) * LINE);
        }
        columns[j] =
            variant.short_down ? from_near_points(column.at) : from_points(transform, column.at);
    }

    UNROLLED
    for (int i = 0; i < side_of(transform, variant.short_down); i++) {
        const struct line row = variant.short_across
                                    ? from_near_points(across(columns, i).at)
                                    : from_points(transform, across(columns, i).at);

        UNROLLED
        for (int j = 0; j < side_of(transform, variant.short_across); j++) {
            if (transform == ONTO_KERNEL)
                *place_at(variant, places, i, j, at) += row.at[j];
            else
                *place_at(variant, places, i, j, at) = row.at[j];
        }
    }
}

INLINE void transform_all(struct variant variant, const struct squares *squares)
{
    const int side = side_of(variant.transform, false);

    for (size_t n = 0; n < squares->count; n++) {
        float *points = squares->points + n * squares->line_step;
        const size_t first = n * squares->step;

        /* The processor does not foresee lines so far apart. */
        for (int i = 0; squares->ahead && i < side * side; i++)
            __builtin_prefetch(squares->places[i] + first + squares->ahead, 0, 2);

#pragma GCC unroll 1
        for (size_t c = 0; c < LINE; c += VECTOR_WIDTH) {
            if (variant.transform >= TO_TILE)
                back(variant, squares->places, first + c, points + c);
            else
                there(variant, squares->places, first + c, points + c, squares->point_step);
        }
    }
}

INLINE void transform_shaped(enum transform transform, const struct squares *squares)
{
    if (!squares->is_short[0] && !squares->is_short[1])
        transform_all((struct variant){transform, false, false}, squares);
    else if (!squares->is_short[0])
        transform_all((struct variant){transform, false, true}, squares);
    else if (!squares->is_short[1])
        transform_all((struct variant){transform, true, false}, squares);
    else
        transform_all((struct variant){transform, true, true}, squares);
}

void ISA_NAMED(winograd_transform)(enum transform transform, const struct squares *squares)
{
    if (transform == FROM_PATCH)
        transform_shaped(FROM_PATCH, squares);
    else if (transform == TO_TILE)
        transform_shaped(TO_TILE, squares);
    else if (transform == FROM_TILE)
        transform_shaped(FROM_TILE, squares);
    else if (transform == FROM_KERNEL)
        transform_all((struct variant){.transform = FROM_KERNEL}, squares);
    else if (transform == TO_KERNEL)
        transform_all((struct variant){.transform = TO_KERNEL}, squares);
    else
        transform_all((struct variant){.transform = ONTO_KERNEL}, squares);
}
