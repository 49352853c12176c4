/* Max and average pooling, adaptive or not, in one to three dimensions. The common cases have tuned
 * kernels. The rest gather the windows along one axis after another. */
#include "model/imported/rules/blocks.h"

#include <math.h>
#include <string.h>

enum {
    MAX_TUNED_WINDOW = 256
};

/* Along one axis. */
struct windows {
    int64_t in;
    int64_t out;
    int64_t size;
    int64_t stride; /* 0 if the windows are adaptive, and not all alike */
    int64_t padding;
    int64_t dilation;
};

struct pooling {
    int count; /* of axes, which are the last */
    struct windows axes[3];
    bool takes_max;
    bool counts_padding;
    double divisor;
};

static void read_adaptive(struct importer *importer, struct pooling *pooling)
{
    const struct shape out =
        each_axis_argument(importer, "output_size", pooling->count, 1, SHAPE(0));

    for (int i = 0; i < pooling->count; i++) {
        const int64_t in = pooling->axes[i].in;
        const int64_t step = in / out.extents[i];
        const bool even = in % out.extents[i] == 0;

        pooling->axes[i] =
            (struct windows){in, out.extents[i], even ? step : step + 2, even ? step : 0, 0, 1};
    }
}

static void read_windows(struct importer *importer, struct pooling *pooling)
{
    const int count = pooling->count;
    const struct shape size = each_axis_argument(importer, "kernel_size", count, 1, SHAPE(0));
    const struct shape stride = each_axis_argument(importer, "stride", count, 1, size);
    const struct shape padding = each_axis_argument(importer, "padding", count, 0, SHAPE(0));
    const struct shape dilation = each_axis_argument(importer, "dilation", count, 1, SHAPE(1));
    const bool rounds_up = number_argument(importer, "ceil_mode", 0) != 0;

    for (int i = 0; i < count; i++) {
        struct windows *own = &pooling->axes[i];

        *own = (struct windows){own->in,
                                0,
                                size.extents[i],
                                stride.extents[i],
                                padding.extents[i],
                                dilation.extents[i]};
        own->out = (own->in + 2 * own->padding - own->dilation * (own->size - 1) - 1 +
                    (rounds_up ? 2 * own->stride - 1 : own->stride)) /
                   own->stride;
        own->out -= rounds_up && (own->out - 1) * own->stride >= own->in + own->padding;
    }
    pooling->counts_padding = number_argument(importer, "count_include_pad", 1) != 0;
    pooling->divisor = number_argument(importer, "divisor_override", 0);
}

/* 0 if the kernels cannot do it. The axis before the pooled ones is the channels. */
static int pool_tuned(struct importer *importer, int x, const struct pooling *pooling)
{
    struct graph *graph = importer->graph;
    struct node node = {pooling->takes_max ? &max_pool_operation : &average_pool_operation,
                        .window = window_square(1, 1, 0)};
    const int rank = rank_of(importer, x);
    bool suits = pooling->count < 3 && rank == pooling->count + 2 && pooling->divisor == 0 &&
                 output_count(importer) == 1;

    for (int i = 0; suits && i < pooling->count; i++) {
        const struct windows *own = &pooling->axes[i];
        const int axis = i + 2 - pooling->count;

        node.window.size[axis] = (int)own->size;
        node.window.stride[axis] = (int)(own->out == 1 && own->size == own->in ? 1 : own->stride);
        node.window.padding[axis] = (int)own->padding;
        node.window.dilation[axis] = (int)own->dilation;
        suits = own->stride > 0 && window_places(&node.window, axis, own->in) == own->out &&
                2 * own->padding <= own->size &&
                (pooling->takes_max || pooling->counts_padding || own->padding == 0);
    }
    if (!suits || (pooling->takes_max &&
                   (int64_t)node.window.size[0] * node.window.size[1] > MAX_TUNED_WINDOW))
        return 0;

    x = move_axis(importer, x, 1, -1);
    node.at[ROLE_X] = rank == 3 ? unsqueezed(importer, x, 1) : x;
    x = graph_add(graph, &node);
    return move_axis(importer, rank == 3 ? squeezed(importer, x, 1) : x, -1, 1);
}

/* With `places`, which starts as each element's number, a max pool keeps that of each maximum. */
static int pool_axis(struct importer *importer, int x, int axis, const struct pooling *pooling,
                     const struct windows *own, int *places)
{
    const int rank = rank_of(importer, x) + 1 - axis;
    const int numbers[] = {count_up(importer, own->out, rank), NUMBER(own->in), NUMBER(own->out),
                           NUMBER(own->stride), NUMBER(own->padding)};
    const int start = formula(importer, own->stride ? "a * d - e" : "floor(a * b / c)", numbers);
    const int end = formula(importer, own->stride ? "b" : "-floor(-(a + 1) * b / c)", numbers);
    const int place =
        COMPUTE("a + b * c", start, count_up(importer, own->size, rank - 1), NUMBER(own->dilation));
    const int inside = COMPUTE("at_most(0, a) * (a < b)", place, end);
    const int index =
        graph_reshape(importer->graph, COMPUTE("clamp(a, 0, b - 1)", place, numbers[1]),
                      SHAPE(own->out, own->size));
    const unsigned window = 2U << axis;
    const int met = COMPUTE("where(b, a, c)", take(importer, x, axis, index), inside,
                            NUMBER(pooling->takes_max ? -INFINITY : 0));

    if (!pooling->takes_max) {
        const int counted = own->stride && pooling->counts_padding
                                ? COMPUTE("a < b", place, NUMBER(own->in + own->padding))
                                : inside;

        x = COMPUTE("a / b", sum_over(importer, met, window),
                    pooling->divisor != 0 ? NUMBER(1) : sum_over(importer, counted, 2));
        return squeezed(importer, x, axis + 1);
    }

    const int first = own->size > 1 ? graph_reduce(importer->graph, met, window, REDUCE_ARGMAX)
                                    : graph_fill(importer->graph, 0, shape_of(importer, met));
    *places = squeezed(
        importer, gather_along(importer, take(importer, *places, axis, index), axis + 1, first),
        axis + 1);
    return squeezed(importer, gather_along(importer, met, axis + 1, first), axis + 1);
}

static int pool(struct importer *importer)
{
    const char *op = exported_text(importer->node, "op");
    struct pooling pooling = {.count = strpbrk(op, "123")[0] - '0', .takes_max = strstr(op, "max")};
    int x = input_of(importer);
    const struct shape shape = shape_with_rank(importer, x, pooling.count + 1, pooling.count + 2);
    const int first = shape.rank - pooling.count;
    struct shape sides = {pooling.count};

    for (int i = 0; i < pooling.count; i++)
        sides.extents[i] = pooling.axes[i].in = shape.extents[first + i];
    (strstr(op, "adaptive") ? read_adaptive : read_windows)(importer, &pooling);

    const int tuned = pool_tuned(importer, x, &pooling);
    if (tuned)
        return tuned;

    int places =
        pooling.takes_max
            ? graph_broadcast(
                  importer->graph,
                  graph_reshape(importer->graph, count_up(importer, shape_count(&sides), 1), sides),
                  shape)
            : 0;
    for (int i = pooling.count - 1; i >= 0; i--)
        x = pool_axis(importer, x, first + i, &pooling, &pooling.axes[i], &places);
    if (pooling.takes_max)
        bind_value(importer, 1, places);
    return COMPUTE("a / b", x, NUMBER(pooling.divisor != 0 ? pooling.divisor : 1));
}

const struct rule pooling_rules[] = {
    {"max_pool1d|max_pool2d|max_pool3d|avg_pool1d|avg_pool2d|avg_pool3d|"
     "max_pool1d_with_indices|max_pool2d_with_indices|max_pool3d_with_indices|"
     "adaptive_avg_pool1d|adaptive_avg_pool2d|adaptive_avg_pool3d|_adaptive_avg_pool2d|"
     "adaptive_max_pool1d|adaptive_max_pool2d|adaptive_max_pool3d",
     pool},
    {0},
};
