/* Interpolation, along one axis after another. */
#include "model/imported/rules/blocks.h"

#include <math.h>
#include <string.h>

/* Keys' cubic with PyTorch's -0.75, of the distance a. */
#define CUBIC "where(a < 1, (1.25 * a - 2.25) * a * a + 1, ((-0.75 * a + 3.75) * a - 6) * a + 3)"

/* The same with Pillow's -0.5, which antialiasing takes. */
#define SOFT_CUBIC                                                                                 \
    "where(a < 1, (1.5 * a - 2.5) * a * a + 1, (((-0.5 * a + 2.5) * a - 4) * a + 2) * (a < 2))"

/* The filter widens with the scale, and its weights within the input sum to 1. */
static int antialias(struct importer *importer, int x, int axis, int64_t out, double scale)
{
    const struct shape shape = shape_of(importer, x);
    const int64_t in = shape.extents[axis];

    if (number_argument(importer, "align_corners", 0) != 0)
        scale = out > 1 ? (double)(in - 1) / (double)(out - 1) : 0;

    const int distance = COMPUTE("abs(a + 0.5 - (b + 0.5) * c) / d", count_up(importer, in, 1),
                                 count_up(importer, out, 2), NUMBER(scale), NUMBER(fmax(scale, 1)));
    const int taps = COMPUTE(
        is_op(importer, "_upsample_bicubic2d_aa") ? SOFT_CUBIC : "maximum(1 - a, 0)", distance);
    const int weights = COMPUTE("a / b", taps, sum_over(importer, taps, axes_from(1, 2)));
    const int rows = move_axis(importer, x, axis, shape.rank - 1);

    return move_axis(importer, linear(importer, rows, weights, 0), shape.rank - 1, axis);
}

/* `scale` is the input's step for one of the output. */
static int resample(struct importer *importer, int x, int axis, int64_t out, double scale)
{
    const char *op = exported_text(importer->node, "op");
    const struct shape shape = shape_of(importer, x);
    const int last = NUMBER(shape.extents[axis] - 1);
    const int steps = count_up(importer, out, 1);
    const bool cubic = strstr(op, "cubic");

    if (strstr(op, "_aa"))
        return antialias(importer, x, axis, out, scale);
    if (strstr(op, "nearest"))
        return take(importer, x, axis,
                    COMPUTE("minimum(floor((a + b) * c), d)", steps,
                            NUMBER(strstr(op, "exact") ? 0.5 : 0), NUMBER(scale), last));

    int place = number_argument(importer, "align_corners", 0) != 0
                    ? COMPUTE("a * b / c", steps, last, NUMBER(MAX_OF(out - 1, 1)))
                    : COMPUTE("(a + 0.5) * b - 0.5", steps, NUMBER(scale));
    place = cubic ? place : COMPUTE("maximum(a, 0)", place);

    int sum = NUMBER(0);
    for (int tap = -cubic; tap <= 1 + cubic; tap++) {
        const int source = COMPUTE("floor(a) + b", place, NUMBER(tap));
        const int weight = COMPUTE(cubic ? CUBIC : "1 - a", COMPUTE("abs(a - b)", place, source));

        sum = COMPUTE("a * b + c", take(importer, x, axis, COMPUTE("clamp(a, 0, b)", source, last)),
                      with_rank(importer, weight, shape.rank - axis), sum);
    }
    return sum;
}

static int interpolate(struct importer *importer)
{
    static const char *const factor_names[] = {"scales_d", "scales_h", "scales_w|scales"};
    const json_t *factors = argument(importer, "scale_factors");
    const struct shape sizes = integers_argument(importer, "output_size");
    int x = input_of(importer);
    const struct shape shape = shape_with_rank(importer, x, 3, 5);

    argument(importer, "align_corners");
    for (int axis = shape.rank - 1; axis >= 2; axis--) {
        const double in = (double)shape.extents[axis];
        const double factor =
            factors ? number_in(importer, json_array_get(factors, (size_t)axis - 2))
                    : number_argument(importer, factor_names[axis + 3 - shape.rank], 0);
        const double out = sizes.rank > 0 ? (double)sizes.extents[axis - 2]
                                          : fmin(fmax(floor(in * factor), 0), INT32_MAX);

        if (out != in)
            x = resample(importer, x, axis, (int64_t)out, factor > 0 ? 1 / factor : in / out);
    }
    return x;
}

const struct rule resampling_rules[] = {
    {"upsample_nearest1d|upsample_nearest2d|upsample_nearest3d|_upsample_nearest_exact1d|"
     "_upsample_nearest_exact2d|_upsample_nearest_exact3d|upsample_linear1d|upsample_bilinear2d|"
     "upsample_trilinear3d|upsample_bicubic2d|_upsample_bilinear2d_aa|_upsample_bicubic2d_aa",
     interpolate},
    {0},
};
