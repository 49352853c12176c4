/* Dropout, and the draws from which models make stochastic depth and noise. */
#include "model/imported/rules/blocks.h"

#include <math.h>

/* Of SELU, where alpha dropout leaves a dropped value. */
#define SATURATION (-1.7580993408473766)

static int uniform(struct importer *importer, struct shape shape)
{
    if (importer->derives)
        import_refuse(importer, "random numbers, of which stint cannot tell whether evaluation "
                                "draws them too; save the model with stint.save");
    return importer->derandomizes ? graph_fill(importer->graph, 0.5, shape)
                                  : graph_random(importer->graph, shape, importer->streams++);
}

static int drop(struct importer *importer)
{
    const int x = input_of(importer);
    const double p = number_argument(importer, "p", 0.5);
    struct shape shape = shape_of(importer, x);
    const bool is_off = number_argument(importer, "train", 1) == 0 || p == 0;

    /* Then PyTorch gives the very tensor. */
    if (is_off && !is_op(importer, "native_dropout")) {
        bind_variable(importer, 0, variable_in(importer, argument(importer, "self")));
        return 0;
    }
    if (is_off || importer->derives || importer->derandomizes)
        return x;
    if (is_op(importer, "dropout|native_dropout"))
        return dropout(importer, x, p);

    for (int axis = 2;
         is_op(importer, "feature_dropout|feature_alpha_dropout") && axis < shape.rank; axis++)
        shape.extents[axis] = 1;

    const int dropped = COMPUTE("a < b", uniform(importer, shape), NUMBER(p));
    if (is_op(importer, "feature_dropout") || p == 1)
        return COMPUTE("a * ((1 - b) * c)", x, dropped, NUMBER(p < 1 ? 1 / (1 - p) : 0));
    return COMPUTE("(where(b, c, a) - c * d) * e", x, dropped, NUMBER(SATURATION), NUMBER(p),
                   NUMBER(1 / sqrt((SATURATION * SATURATION * p + 1) * (1 - p))));
}

/* Evaluation that is derived from training takes the mean, which undoes stochastic depth. */
static int bernoulli(struct importer *importer)
{
    const int x = input_of(importer);
    const struct shape shape = shape_of(importer, x);
    const char *op = exported_text(importer->node, "op");
    const int given = value_argument(importer, "p");
    const int p = given ? given : op[sizeof "bernoulli" - 1] == '_' ? NUMBER(0.5) : x;

    if (importer->derives || importer->derandomizes)
        return graph_broadcast(importer->graph, importer->derandomizes ? NUMBER(1) : p, shape);
    return COMPUTE("a < b", uniform(importer, shape), p);
}

static struct shape shape_to_draw(struct importer *importer)
{
    return argument(importer, "size") ? integers_argument(importer, "size")
                                      : shape_of(importer, input_of(importer));
}

static int draw_uniform(struct importer *importer)
{
    const double least = number_argument(importer, "from", 0);

    return COMPUTE("a * b + c", uniform(importer, shape_to_draw(importer)),
                   NUMBER(number_argument(importer, "to", 1) - least), NUMBER(least));
}

/* By Box and Muller's transform. */
static int draw_normal(struct importer *importer)
{
    const int mean = argument(importer, "mean") ? value_argument(importer, "mean") : NUMBER(0);
    const int std = argument(importer, "std") ? value_argument(importer, "std") : NUMBER(1);
    const struct shape shape = argument(importer, "size|self")
                                   ? shape_to_draw(importer)
                                   : graph_common_shape(importer->graph, (int[]){mean, std}, 2);
    int normal = uniform(importer, shape);

    if (!importer->derandomizes)
        normal = COMPUTE("sqrt(-2 * log(1 - a)) * cos(b * 6.283185307179586)", normal,
                         uniform(importer, shape));
    return COMPUTE("a * detach(b) + detach(c)", normal, std, mean);
}

static int rrelu(struct importer *importer)
{
    const int x = input_of(importer);
    const double lower = number_argument(importer, "lower", 1.0 / 8);
    const bool draws = number_argument(importer, "training", 0) != 0 && !importer->derives;

    return COMPUTE("leaky_relu(a, b * c + d)", x,
                   draws ? uniform(importer, shape_of(importer, x)) : NUMBER(0.5),
                   NUMBER(number_argument(importer, "upper", 1.0 / 3) - lower), NUMBER(lower));
}

const struct rule random_rules[] = {
    {"dropout|native_dropout|feature_dropout|alpha_dropout|feature_alpha_dropout", drop},
    {"bernoulli", bernoulli},
    {"rand|rand_like|uniform", draw_uniform},
    {"randn|randn_like|normal", draw_normal},
    {"rrelu", rrelu},
    {0},
};
