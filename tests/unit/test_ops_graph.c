/* Every operation of the graph, with shapes drawn from a seed. A new element-wise function is found
 * by itself, and a new kernel fails this test until it has a case. */
#include "support/graph_trial.h"
#include "support/unit.h"

#include "graph/functions.h"
#include "graph/ops/language.h"

#define DRAW(least, most) trial_draw(trial, least, most)
#define PARAMETER(...) trial_parameter(trial, SHAPE(__VA_ARGS__))

static bool ran[OP_KINDS];

/* C leaves the order of a call's arguments open, but it is the same each time. */
static int image(struct graph_trial *trial, int64_t channels)
{
    const int x = PARAMETER(DRAW(2, 3), DRAW(4, 7), DRAW(4, 7), channels);

    return graph_copy(trial->graph, x, trial->graph->activation);
}

static struct window any_window(struct graph_trial *trial)
{
    struct window window = window_square(1, 1, 0);

    for (int axis = 0; axis < 2; axis++) {
        window.size[axis] = (int)DRAW(2, 3);
        window.stride[axis] = (int)DRAW(1, 2);
        window.padding[axis] = (int)DRAW(0, 1);
    }
    return window;
}

/* What the table gives no gradient on purpose is no parameter. */
static int function(struct graph_trial *trial)
{
    const enum function which = (enum function)trial->variant;
    struct graph *graph = trial->graph;
    const int64_t channels = DRAW(3, 40);
    const int a = graph_permute(graph, PARAMETER(DRAW(2, 5), channels, 3), ORDER(2, 0, 1));

    if (which == FUNCTION_DETACH)
        return graph_map(graph, which, graph_random(graph, SHAPE(channels), 0), 0, 0);
    if (which == FUNCTION_HARDTANH)
        return graph_map(graph, which, a, graph_scalar(graph, -1), graph_scalar(graph, 2));
    return graph_map(graph, which, a, PARAMETER(channels), PARAMETER(3, 1, 1));
}

static int ending(struct graph_trial *trial, int value)
{
    static const enum function functions[] = {FUNCTION_RELU, FUNCTION_GELU, FUNCTION_SILU};
    struct graph *graph = trial->graph;
    const struct shape shape = graph_shape(graph, value);

    if (trial->variant % 2)
        value = graph_map(graph, FUNCTION_ADD, value, PARAMETER(shape.extents[shape.rank - 1]), 0);
    if (trial->variant % 3 == 0)
        value = graph_map(graph, FUNCTION_ADD, value,
                          graph_copy(graph, trial_parameter(trial, shape), graph->activation), 0);
    return graph_map(graph, functions[trial->variant % 3], value, 0, 0);
}

/* One weight serves a convolution, and a computed one its transpose. */
static int convolutions(struct graph_trial *trial)
{
    struct graph *graph = trial->graph;
    struct node node = {&convolution_operation, .window = any_window(trial),
                        .groups = (int)DRAW(1, 2)};
    const int x = image(trial, 4);
    const int weight = PARAMETER(6, node.window.size[0], node.window.size[1], 4 / node.groups);
    struct node back = node;

    node.at[ROLE_X] = back.at[ROLE_X] = x;
    node.at[ROLE_WEIGHT] = weight;
    back.operation = &convolution_data_operation;
    back.shapes = ROLE_BIT(X);
    back.at[ROLE_DY] = ending(trial, graph_add(graph, &node));
    back.at[ROLE_WEIGHT] = graph_map(graph, FUNCTION_SIN, weight, 0, 0);
    return graph_add(graph, &back);
}

static int linears(struct graph_trial *trial)
{
    struct graph *graph = trial->graph;
    const int64_t inputs = DRAW(2, 9);
    const int weight = PARAMETER(DRAW(2, 9), inputs);
    const int x = image(trial, inputs);
    const int y = graph_add(
        graph, &(struct node){&linear_operation, .at = {[ROLE_X] = x, [ROLE_WEIGHT] = weight}});

    return graph_add(
        graph,
        &(struct node){&linear_data_operation, .shapes = ROLE_BIT(X),
                       .at = {[ROLE_X] = x, [ROLE_DY] = ending(trial, y), [ROLE_WEIGHT] = weight}});
}

static int norms(struct graph_trial *trial)
{
    struct graph *graph = trial->graph;
    const int64_t channels = DRAW(4, 20);
    struct node node = {&norm_operation, .at[ROLE_X] = image(trial, channels), .epsilon = 1e-3F};

    node.at[ROLE_WEIGHT] = PARAMETER(channels);
    node.at[ROLE_BIAS] = PARAMETER(channels);
    struct node second = node;
    node.at[ROLE_MEAN] = node.at[ROLE_VARIANCE] = graph_fill(graph, 1, SHAPE(channels));

    second.operation = &layer_norm_operation;
    second.uncentred = trial->variant >= 3;
    second.at[ROLE_X] = ending(trial, graph_add(graph, &node));
    return graph_add(graph, &second);
}

static int pools(struct graph_trial *trial)
{
    return graph_add(
        trial->graph,
        &(struct node){trial->variant % 2 ? &max_pool_operation : &average_pool_operation,
                       .at[ROLE_X] = image(trial, DRAW(1, 9)), .window = any_window(trial)});
}

static int tokens(struct graph_trial *trial)
{
    struct graph *graph = trial->graph;
    const int heads = (int)DRAW(1, 3);
    const int64_t count = DRAW(2, 9);
    const int64_t width = DRAW(2, 5) * 3 * heads;
    int last = graph_add(
        graph, &(struct node){&embed_operation, .at = {[ROLE_X] = PARAMETER(2, count, width),
                                                       [ROLE_WEIGHT] = PARAMETER(count + 1, width),
                                                       [ROLE_BIAS] = PARAMETER(width)}});

    last = graph_map(graph, FUNCTION_SIN, last, 0, 0);
    last =
        graph_add(graph, &(struct node){&attention_operation, .at[ROLE_X] = last, .heads = heads});
    last = graph_add(
        graph, &(struct node){&dropout_operation,
                              .at = {[ROLE_X] = last, [ROLE_CONTROLS] = graph_controls(graph)},
                              .probability = 0.25F});
    return trial->variant % 2 ? graph_narrow(graph, last, 1, 0, 1) : last;
}

/* Less than a tile of tokens and more, and heads of up to three tiles of channels. The keys lie
 * with their heads outermost. */
static int causal_attention(struct graph_trial *trial)
{
    static const int64_t sizes[][5] = {{2, 5, 2, 3, 7},  {1, 1, 1, 1, 1},   {1, 131, 1, 2, 4},
                                       {2, 66, 2, 1, 3}, {1, 9, 1, 2, 133}, {1, 64, 1, 1, 16}};
    const int64_t *size = sizes[trial->variant]; /* N, T, G, H / G and D */
    struct graph *graph = trial->graph;
    struct causal_attention attention = {.scale = 0.5F / (float)size[4],
                                         .dropout = trial->variant % 3 ? 0 : 0.25F};

    attention.queries = PARAMETER(size[0], size[1], size[2] * size[3], size[4]);
    attention.keys =
        graph_permute(graph, PARAMETER(size[0], size[2], size[1], size[4]), ORDER(0, 2, 1, 3));
    attention.values = PARAMETER(size[0], size[1], size[2], size[4]);
    return graph_causal_attention(graph, attention);
}

static int views(struct graph_trial *trial)
{
    struct graph *graph = trial->graph;
    const int64_t side = 2 * DRAW(1, 3);
    const int x = graph_permute(graph, PARAMETER(3, side, 4), ORDER(2, 0, 1));
    struct box box = {SHAPE(2, 3, side), {3}, {-2, 1, 1}};
    const int parts[] = {graph_slice(graph, x, box), x,
                         graph_broadcast(graph, PARAMETER(side), box.shape)};
    const int joined = graph_concatenate(graph, parts, 3, 0);
    const int changed =
        graph_insert(graph, joined, graph_map(graph, FUNCTION_COS, parts[0], 0, 0), box);

    return graph_reshape(graph, graph_map(graph, FUNCTION_MUL, changed, joined, 0),
                         trial->variant % 2 ? SHAPE(12, 2, side) : SHAPE(2, 4, 3 * side));
}

static int reductions(struct graph_trial *trial)
{
    const int x = graph_cumsum(trial->graph, image(trial, DRAW(1, 9)), (int)DRAW(0, 3));

    return graph_reduce(trial->graph, graph_permute(trial->graph, x, ORDER(0, 3, 1, 2)),
                        (unsigned)DRAW(1, 15), trial->variant % 2 ? REDUCE_MAX : REDUCE_SUM);
}

static int indexing(struct graph_trial *trial)
{
    struct graph *graph = trial->graph;
    const int64_t rows = DRAW(2, 6);
    const int64_t count = DRAW(1, 9);
    const int x = PARAMETER(2, rows, 5);
    const int drawn =
        graph_reduce(graph, graph_random(graph, SHAPE(2, count, rows), 1), 4, REDUCE_ARGMAX);
    const int index = graph_broadcast(graph, drawn, SHAPE(2, count, 5));

    return graph_scatter(graph, graph_map(graph, FUNCTION_SIN, graph_gather(graph, x, index), 0, 0),
                         index, rows);
}

static int matrices(struct graph_trial *trial)
{
    struct graph *graph = trial->graph;
    const int64_t depth = DRAW(1, 9);
    const int left = graph_map(graph, FUNCTION_SIN, PARAMETER(2, 3, DRAW(1, 9), depth), 0, 0);
    const int right = trial->variant % 2
                          ? PARAMETER(3, depth, DRAW(2, 9))
                          : graph_permute(graph, PARAMETER(DRAW(2, 9), depth), ORDER(1, 0));

    return graph_softmax(graph, graph_matmul(graph, left, right), false);
}

TEST(every_function_has_its_gradient)
{
    for (int which = 0; which < FUNCTION_COUNT; which++)
        graph_trial_run(function_text(which, EXPRESSION_VALUE), function, which, ran);
}

TEST(every_kernel_is_reached_and_has_its_gradient)
{
    static const struct {
        const char *name;
        graph_case *build;
    } cases[] = {{"convolutions", convolutions},
                 {"linears", linears},
                 {"norms", norms},
                 {"pools", pools},
                 {"tokens", tokens},
                 {"causal attention", causal_attention},
                 {"views", views},
                 {"reductions", reductions},
                 {"indexing", indexing},
                 {"matrices", matrices}};

    for (size_t i = 0; i < 6 * COUNT_OF(cases); i++)
        graph_trial_run(cases[i / 6].name, cases[i / 6].build, (int)(i % 6), ran);

    /* A model's two ends are in test_plan.c and test_ops_language.c, and users' layers in
     * test_parts.c. */
    ran[OP_CROSS_ENTROPY] = ran[OP_INPUT] = ran[OP_LOSS] = ran[OP_CUSTOM] = ran[OP_CUSTOM_BACK] =
        true;
    for (int kind = 0; kind < OP_OVERFLOW; kind++)
        require(ran[kind], "no case runs the %s", op_name(kind));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_function_has_its_gradient),
        cmocka_unit_test(every_kernel_is_reached_and_has_its_gradient),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
