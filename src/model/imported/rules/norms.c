/* The norms of torch.nn. Batch norm and layer norm have tuned kernels, and on the CPU group norm
 * has too. The rest are written out. */
#include "model/imported/rules/blocks.h"

static double epsilon_of(struct importer *importer)
{
    return number_argument(importer, "eps", 1e-5);
}

/* With the node's weight and bias, given that many axes. */
static int affine(struct importer *importer, int value, int rank)
{
    const int weight = value_argument(importer, "weight");
    const int bias = value_argument(importer, "bias");

    return COMPUTE("a * b + c", value, weight ? with_rank(importer, weight, rank) : NUMBER(1),
                   bias ? with_rank(importer, bias, rank) : NUMBER(0));
}

/* Gives a tuned kernel the node's weight and bias, or ones and zeros. */
static void set_affine(struct importer *importer, struct node *node, int64_t channels)
{
    const int weight = value_argument(importer, "weight");
    const int bias = value_argument(importer, "bias");
    struct graph *graph = importer->graph;

    node->at[ROLE_WEIGHT] = weight ? graph_reshape(graph, weight, SHAPE(channels))
                                   : graph_fill(graph, 1, SHAPE(channels));
    node->at[ROLE_BIAS] =
        bias ? graph_reshape(graph, bias, SHAPE(channels)) : graph_fill(graph, 0, SHAPE(channels));
    node->epsilon = (float)epsilon_of(importer);
}

static int normalise_groups(struct importer *importer, int x, int64_t groups)
{
    const struct shape shape = shape_of(importer, x);
    struct node node = {&norm_operation, .groups = (int)groups};

    if (!importer->graph->for_cpu || shape.rank < 3 || shape.extents[1] % groups != 0)
        return affine(importer,
                      graph_normalise_groups(importer->graph, x, groups, epsilon_of(importer)),
                      shape.rank - 1);

    node.at[ROLE_X] = move_axis(importer, x, 1, -1);
    set_affine(importer, &node, shape.extents[1]);
    return move_axis(importer, graph_add(importer->graph, &node), -1, 1);
}

/* The move is put off, so that it is the optimizer's if nothing reads the statistic again. */
static void track(struct importer *importer, const char *name, int statistic)
{
    const int variable = variable_in(importer, argument(importer, name));
    const double momentum = number_argument(importer, "momentum", 0.1);
    const int old = variable_read(importer, variable);

    statistic = graph_reshape(importer->graph, statistic, shape_of(importer, old));
    if (importer->graph->values[statistic].needs_gradient)
        statistic = COMPUTE("detach(a)", statistic);
    if (importer->variables[variable].kind != VARIABLE_ROOT) {
        variable_write(importer, variable,
                       COMPUTE("a + (b - a) * c", old, statistic, NUMBER(momentum)));
        return;
    }
    importer->variables[variable].statistic = statistic;
    importer->variables[variable].momentum = momentum;
}

static int batch_norm(struct importer *importer)
{
    const int x = input_of(importer);
    const struct shape shape = shape_with_rank(importer, x, 2, MAX_RANK);
    const bool by_instance = is_op(importer, "instance_norm");
    const int mean = variable_in(importer, argument(importer, "running_mean"));
    const bool asked = number_argument(importer, "training|use_input_stats", 0) != 0;
    const bool measures =
        !mean || (asked && !importer->derives && !importer->variables[mean].frozen);
    struct node node = {&norm_operation, .frozen = !measures};

    argument(importer, "momentum");
    node.at[ROLE_VARIANCE] = value_argument(importer, "running_var");
    node.at[ROLE_MEAN] = variable_read(importer, mean);
    if (by_instance && !mean && importer->graph->for_cpu &&
        count_over(shape, axes_from(2, shape.rank)) > 1)
        return normalise_groups(importer, x, shape.extents[1]);
    if (measures && (by_instance || !mean || !importer->training)) {
        const unsigned axes = axes_from(2, shape.rank) | !by_instance;
        const double count = (double)count_over(shape, axes);
        const struct moments moments =
            graph_normalise(importer->graph, x, axes, epsilon_of(importer));

        if (count == 1 && asked)
            import_refuse(importer, "one value for each channel%s",
                          by_instance ? "" : "; make train.micro_batch larger than 1");
        if (mean) {
            track(importer, "running_mean", graph_mean(importer->graph, moments.mean, 1));
            track(importer, "running_var",
                  COMPUTE("a * b", graph_mean(importer->graph, moments.variance, 1),
                          NUMBER(count / (count - 1))));
        }
        return affine(importer, moments.normalised, shape.rank - 1);
    }

    shape_of(importer, node.at[ROLE_VARIANCE]);
    node.at[ROLE_X] = move_axis(importer, x, 1, -1);
    set_affine(importer, &node, shape.extents[1]);
    const int y = graph_add(importer->graph, &node);
    if (measures) {
        track(importer, "running_mean", node.at[ROLE_BATCH_MEAN]);
        track(importer, "running_var", node.at[ROLE_BATCH_VARIANCE]);
    }
    return move_axis(importer, y, -1, 1);
}

/* It returns the running statistics as they become, and leaves its arguments alone. */
static int functional_batch_norm(struct importer *importer)
{
    static const char *const names[] = {"running_mean", "running_var"};
    struct variable before[2];
    int variables[2];

    for (int i = 0; i < 2; i++) {
        shape_of(importer, value_argument(importer, names[i]));
        variables[i] = variable_in(importer, argument(importer, names[i]));
        before[i] = importer->variables[variables[i]];
    }

    const int y = batch_norm(importer);
    for (int i = 0; i < 2; i++) {
        bind_value(importer, 3 + (size_t)i, variable_read(importer, variables[i]));
        if (importer->variables[variables[i]].value != before[i].value)
            variable_write(importer, variables[i], before[i].value);
    }
    return y;
}

static int group_norm(struct importer *importer)
{
    const int x = input_of(importer);
    const int64_t groups =
        each_axis_argument(importer, "num_groups|group", 1, 1, SHAPE(0)).extents[0];

    argument(importer, "N");
    argument(importer, "C");
    argument(importer, "HxW");
    shape_with_rank(importer, x, 2, MAX_RANK);
    return normalise_groups(importer, x, groups);
}

static int layer_norm(struct importer *importer)
{
    struct graph *graph = importer->graph;
    const int x = input_of(importer);
    const int count = integers_argument(importer, "normalized_shape").rank;
    const struct shape shape = shape_with_rank(importer, x, MAX_OF(count, 1), MAX_RANK);
    const int first = shape.rank - MAX_OF(count, 1);

    if (is_op(importer, "rms_norm")) {
        const int wide = graph_widen(importer->graph, x);
        const int squares =
            graph_mean(importer->graph, COMPUTE("a * a", wide), axes_from(first, shape.rank));

        return affine(importer,
                      COMPUTE("a * rsqrt(b + c)", x, squares,
                              NUMBER(number_argument(importer, "eps", 0x1p-23))),
                      0);
    }

    struct shape merged = shape;
    merged.extents[first] = shape_span(&shape, first, shape.rank);
    merged.rank = first + 1;

    const int rows = graph_reshape(graph, x, merged);
    const struct order order = order_of_rows(importer, rows);
    struct node node = {&layer_norm_operation, .at[ROLE_X] = graph_beneath(graph, rows, order)};
    set_affine(importer, &node, merged.extents[first]);
    return graph_reshape(graph, graph_permute(graph, graph_add(graph, &node), order), shape);
}

/* A dimension of -1 stands for a norm of the whole. */
static int weight_norm(struct importer *importer)
{
    const int v = input_of(importer);
    const int64_t given = integer_argument(importer, "dim", 0);
    const int rank = rank_of(importer, v);
    const unsigned axes =
        axes_from(0, rank) & ~(given == -1 ? 0 : 1U << axis_of(importer, given, rank));

    return COMPUTE("a * (b * rsqrt(c))", v, value_argument(importer, "g"),
                   sum_over(importer, COMPUTE("a * a", v), axes));
}

const struct rule norm_rules[] = {
    {"batch_norm|instance_norm|native_batch_norm|_native_batch_norm_legit|_native_batch_norm_legit_"
     "no_training",
     batch_norm},
    {"_native_batch_norm_legit_functional", functional_batch_norm},
    {"group_norm|native_group_norm", group_norm},
    {"layer_norm|native_layer_norm|rms_norm", layer_norm},
    {"_weight_norm", weight_norm},
    {0},
};
