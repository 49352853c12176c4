/* The generic operations against the reference, on the back end that trial_backend() picks. */
#include "backend/loops.h"
#include "support/trial_generic.h"
#include "support/unit.h"

#include <math.h>
#include <stdio.h>

#define ARGUMENTS(count) (((UINT64_C(1) << (count)) - 1) << ROLE_ARGUMENT)
#define SHAPE(...)                                                                                 \
    ((struct shape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})

/* One precision's turn at a test. */
struct bench {
    struct backend *backend;
    enum element element; /* of activations */
    struct random_stream random;
};

static void in_each_precision(void (*body)(struct bench *bench), bool with_tf32)
{
    for (int precision = PRECISION_FP32; precision <= PRECISION_FP16; precision++) {
        struct bench bench = {.element = precision_element(precision),
                              .random = random_stream(1, RANDOM_TESTS, precision, 0)};

        if (precision == PRECISION_TF32 && !with_tf32)
            continue;
        bench.backend = trial_backend_for_own_kernels(precision);
        if (bench.backend)
            body(&bench);
        backend_destroy(bench.backend);
    }
}

/* Defines a test whose body has a `bench`. Only products compute otherwise in tf32 than in fp32. */
#define TEST_WITH(name, with_tf32)                                                                 \
    static void name##_on(struct bench *bench);                                                    \
    TEST(name)                                                                                     \
    {                                                                                              \
        in_each_precision(name##_on, with_tf32);                                                   \
    }                                                                                              \
    static void name##_on(struct bench *bench)
#define TEST_PRECISIONS(name) TEST_WITH(name, false)

static int below(struct bench *bench, int bound)
{
    return (int)random_below(&bench->random, bound);
}

/* The number goes into messages. */
static void run(struct bench *bench, struct generic_trial *trial, const char *name, size_t number)
{
    char text[64];

    snprintf(text, sizeof text, "%s %zu", name, number);
    trial->name = text;
    trial->aligned = below(bench, 2);
    generic_trial_run(bench->backend, trial, &bench->random);
    trial->name = NULL;
}

/* Of one function's value, with dense operands. */
static struct generic_trial map_of(enum function function, int arguments, enum element element,
                                   struct shape shape)
{
    struct generic_trial trial = {
        .op = {.kind = OP_MAP, .map = {.argument_count = arguments, .step_count = 1}},
        .inputs = ARGUMENTS(arguments),
        .result = ROLE_Y,
        .views[ROLE_Y] = view_dense(element, shape),
    };

    trial.op.map.steps[0].function = function;
    for (int i = 0; i < arguments; i++)
        trial.views[ROLE_ARGUMENT + i] = trial.views[ROLE_Y];
    for (int i = 0; i < MIN_OF(arguments, VARIABLE_COUNT); i++)
        trial.op.map.steps[0].registers[i] = (uint8_t)i;
    return trial;
}

TEST(loops_merge_the_axes_that_all_operands_allow)
{
    const struct view y = view_dense(ELEMENT_F32, SHAPE(2, 3, 1, 4, 5));
    const struct view scales = {ELEMENT_F32, y.shape, {5, 0, 99, 0, 1}};
    const struct view scalar = {ELEMENT_F32};
    struct op op = {.kind = OP_MAP, .map.argument_count = 1};

    op.operands[ROLE_Y].view = &y;
    op.operands[ROLE_ARGUMENT].view = &scales;
    struct map_loops loops = map_loops(&op);
    assert_int_equal(loops.rank, 3);
    assert_memory_equal(loops.extents, ((int64_t[]){2, 12, 5}), 3 * sizeof(int64_t));
    assert_memory_equal(loops.strides[0], ((int64_t[]){5, 0, 1}), 3 * sizeof(int64_t));
    assert_memory_equal(loops.strides[LOOPS_RESULT], ((int64_t[]){60, 5, 1}), 3 * sizeof(int64_t));

    op.operands[ROLE_Y].view = op.operands[ROLE_ARGUMENT].view = &scalar;
    loops = map_loops(&op);
    assert_int_equal(loops.rank, 1);
    assert_int_equal(loops.extents[0], 1);
}

/* Kinks, ties, whole exponents, and what overflows an exponential. */
static const double edges[] = {0, 1, -1, 2, 3, -3, 0.5, 100, -100, INFINITY, -INFINITY, NAN};

#define FUNCTION_ROW(name, arguments, ...) {#name, arguments},

static const struct {
    const char *name;
    int arguments;
} functions[] = {EACH_FUNCTION(FUNCTION_ROW)};

static int64_t edge_combinations(int arguments)
{
    return arguments > 0 ? (int64_t)COUNT_OF(edges) * edge_combinations(arguments - 1) : 1;
}

/* Every combination of edges for the function's own arguments, and then ordinary numbers. */
static double draw_edges(const struct generic_trial *trial, enum op_role role, int64_t index,
                         struct random_stream *random)
{
    const int arguments = functions[trial->op.map.steps[0].function].arguments;
    const int variable = (int)role - ROLE_ARGUMENT;

    if (variable >= arguments || index >= edge_combinations(arguments))
        return 2 * random_normal(random);
    return edges[index / edge_combinations(variable) % COUNT_OF(edges)];
}

TEST_PRECISIONS(every_expression_of_every_function_agrees)
{
    for (int function = 0; function < FUNCTION_COUNT; function++) {
        const int arguments = functions[function].arguments;
        struct generic_trial trial = map_of(function, VARIABLE_COUNT, bench->element,
                                            SHAPE(edge_combinations(arguments) + 101));

        trial.draw = draw_edges;
        trial.tolerance = 2e-5;
        trial.floor = 1;
        for (int expression = 0; expression <= arguments; expression++) {
            trial.op.map.steps[0].expression = (uint8_t)expression;
            run(bench, &trial, functions[function].name, expression);
        }
    }
}

/* Few ARGUMENTs, in whole and aligned vectors, take a GPU's other kernel. */
TEST_PRECISIONS(every_expression_agrees_in_whole_vectors)
{
    for (int function = 0; function < FUNCTION_COUNT; function++) {
        const int arguments = functions[function].arguments;
        struct generic_trial trial = map_of(function, 4, bench->element,
                                            SHAPE(ROUND_UP(edge_combinations(arguments) + 40, 8)));
        struct map_step *step = trial.op.map.steps;

        step->registers[VARIABLE_Y] = arguments < 3 ? 2 : 3;
        step->registers[VARIABLE_G] = 3;
        trial.name = functions[function].name;
        trial.aligned = true;
        trial.draw = draw_edges;
        trial.tolerance = 2e-5;
        trial.floor = 1;
        for (; step->expression <= arguments; step->expression++)
            generic_trial_run(bench->backend, &trial, &bench->random);
    }
}

/* Either sign and every size, but most often those at which functions bend. */
static double draw_any_size(const struct generic_trial *trial, enum op_role role, int64_t index,
                            struct random_stream *random)
{
    const double spread = 2 * random_uniform(random) - 1;

    (void)trial, (void)role;
    return (index % 2 ? -1 : 1) * exp2(index % 8 < 2 ? 140 * spread - 12 : 7 * spread);
}

TEST(functions_are_accurate_at_every_size)
{
    static const enum function tested[] = {
        FUNCTION_EXP,  FUNCTION_EXPM1, FUNCTION_LOG,   FUNCTION_LOG1P, FUNCTION_ERF,
        FUNCTION_MISH, FUNCTION_SQRT,  FUNCTION_FLOOR, FUNCTION_ROUND, FUNCTION_SOFTPLUS};
    struct bench bench = {trial_backend(PRECISION_FP32), ELEMENT_F32,
                          random_stream(1, RANDOM_TESTS, 0, 0)};

    for (size_t i = 0; i < COUNT_OF(tested); i++) {
        struct generic_trial trial = map_of(tested[i], 1, ELEMENT_F32, SHAPE(4001));

        trial.draw = draw_any_size;
        trial.tolerance = 6e-7;
        trial.floor = 1e-36;
        run(&bench, &trial, functions[tested[i]].name, 0);
    }
    backend_destroy(bench.backend);
}

static enum element any_element(struct bench *bench)
{
    return below(bench, 2) ? bench->element : (enum element)below(bench, ELEMENT_I32 + 1);
}

static struct shape any_shape(struct bench *bench)
{
    static const int extents[] = {1, 2, 2, 3, 3, 4, 5, 7, 16, 19, 33, 70, 300, 1100};
    struct shape shape = {below(bench, 4) ? below(bench, 5) : below(bench, MAX_RANK + 1)};

    do {
        for (int axis = 0; axis < shape.rank; axis++)
            shape.extents[axis] = extents[below(bench, shape.rank > 4 ? 6 : COUNT_OF(extents))];
    } while (shape_count(&shape) > 4000);
    return shape;
}

TEST_PRECISIONS(copies_sums_and_products_are_exact_for_any_strides_and_types)
{
    static const enum function exact[] = {FUNCTION_IDENTITY, FUNCTION_ADD, FUNCTION_MUL};

    for (size_t i = 0; i < 120; i++) {
        const struct shape shape = any_shape(bench);
        const int arguments = functions[exact[i % 3]].arguments;
        struct generic_trial trial = map_of(exact[i % 3], arguments, bench->element, shape);
        bool whole = true;

        for (int role = ROLE_ARGUMENT; role < ROLE_ARGUMENT + arguments; role++) {
            trial.views[role] = generic_trial_view(any_element(bench), shape, true, &bench->random);
            whole = whole && trial.views[role].element >= ELEMENT_U8;
        }
        trial.views[ROLE_Y].element =
            whole ? any_element(bench) : (enum element)below(bench, ELEMENT_U8);
        if (i % 2)
            trial.views[ROLE_Y] =
                generic_trial_view(trial.views[ROLE_Y].element, shape, false, &bench->random);
        if (i % 5 == 0) {
            trial.views[ROLE_ARGUMENT] = trial.views[ROLE_Y];
            trial.overwritten = OPERAND(ARGUMENT);
        }
        run(bench, &trial, "strides", i);
    }
}

TEST_PRECISIONS(maps_agree_in_the_layouts_of_real_models)
{
    static const struct view layouts[] = {
        {.shape = {3, {2, 49, 100}}, .strides = {100, 0, 1}},         /* a scale for each channel */
        {.shape = {3, {2, 45, 70}}, .strides = {3150, 1, 45}},        /* to channels last */
        {.shape = {3, {2, 3, 1030}}, .strides = {3090, 1, 3}},        /* an image to planes */
        {.shape = {3, {2, 1030, 3}}, .strides = {3090, 1, 1030}},     /* and back */
        {.shape = {2, {700, 3}}, .strides = {1, 0}},                  /* a scale for each row */
        {.shape = {4, {2, 3, 9, 32}}, .strides = {2592, 32, 288, 1}}, /* heads out of tokens */
        {.shape = {1, {20011}}, .strides = {1}},
    };

    for (size_t i = 0; i < 2 * COUNT_OF(layouts); i++) {
        struct generic_trial trial = map_of(i % 2 ? FUNCTION_MUL : FUNCTION_IDENTITY,
                                            1 + (int)(i % 2), bench->element, layouts[i / 2].shape);

        trial.views[ROLE_ARGUMENT] = layouts[i / 2];
        trial.views[ROLE_ARGUMENT].element = bench->element;
        run(bench, &trial, "layout", i);
    }
}

static uint8_t any_register(struct bench *bench, const struct op_map *map, int step)
{
    const int kind = below(bench, 4);

    if (kind >= 2 && step > 0)
        return (uint8_t)(MAP_FIRST_STEP + (kind == 2 ? step - 1 : below(bench, step)));
    if (kind == 0 || map->argument_count == 0)
        return (uint8_t)(MAP_FIRST_CONSTANT + below(bench, map->constant_count));
    return (uint8_t)below(bench, map->argument_count);
}

/* Gives the map so many constants and steps, of the first `kinds` of function. */
static void draw_chain(struct bench *bench, struct op_map *map, int constants, int steps, int kinds)
{
    /* None has a jump or grows fast, so that rounding errors stay small along a chain. */
    static const enum function gentle[] = {FUNCTION_ADD,   FUNCTION_SUB,  FUNCTION_MAXIMUM,
                                           FUNCTION_ERF,   FUNCTION_SILU, FUNCTION_IDENTITY,
                                           FUNCTION_CLAMP, FUNCTION_SIN};

    map->constant_count = constants;
    map->step_count = steps;
    for (int c = 0; c < constants; c++)
        map->constants[c] = (float)random_normal(&bench->random);
    for (int s = 0; s < steps; s++) {
        map->steps[s].function = gentle[below(bench, kinds)];
        map->steps[s].expression = map->steps[s].function == FUNCTION_ERF && below(bench, 2);
        for (int v = 0; v < VARIABLE_COUNT; v++)
            map->steps[s].registers[v] = any_register(bench, map, s);
    }
}

TEST_PRECISIONS(chains_agree)
{
    for (size_t i = 0; i < 36; i++) {
        const struct shape shape = any_shape(bench);
        const int arguments = (int)(i % (OP_MAX_ARGUMENTS + 1));
        struct generic_trial trial = map_of(FUNCTION_ADD, arguments, bench->element, shape);
        const int constants = i % 4 ? 1 + below(bench, MAP_MAX_CONSTANTS) : MAP_MAX_CONSTANTS;
        const int steps = i % 4 ? 1 + below(bench, MAP_MAX_STEPS) : MAP_MAX_STEPS;

        draw_chain(bench, &trial.op.map, constants, steps, 8);
        for (int a = 1; a < arguments && i % 2; a++)
            trial.views[ROLE_ARGUMENT + a] =
                generic_trial_view(any_element(bench), shape, true, &bench->random);
        trial.overwritten = arguments > 0 && below(bench, 2) ? OPERAND(ARGUMENT) : 0;
        trial.tolerance = 2e-5;
        trial.floor = 1;
        run(bench, &trial, "chain", i);
    }
}

TEST_PRECISIONS(chains_agree_over_dense_and_repeated_vectors)
{
    /* Dense; for each channel; for each sample and channel; for each row; one number; reversed. */
    static const int64_t strides[][3] = {{1680, 24, 1}, {0, 0, 1}, {24, 0, 1},
                                         {70, 1, 0},    {0, 0, 0}, {1680, -24, 1}};

    for (size_t i = 0; i < 80; i++) {
        const int arguments = (int)(i % 5);
        struct generic_trial trial =
            map_of(FUNCTION_ADD, arguments, i % 3 ? bench->element : ELEMENT_F32, SHAPE(2, 70, 24));

        draw_chain(bench, &trial.op.map, 3, 1 + below(bench, 10), 7);
        trial.overwritten = arguments > 0 && below(bench, 2) ? OPERAND(ARGUMENT) : 0;
        for (int a = trial.overwritten != 0; a < arguments; a++) {
            struct view *view = &trial.views[ROLE_ARGUMENT + a];

            view->element = below(bench, 2) ? bench->element : ELEMENT_F32;
            memcpy(view->strides, strides[below(bench, COUNT_OF(strides))], sizeof *strides);
        }
        trial.name = "a chain over vectors";
        trial.aligned = true;
        trial.tolerance = 2e-5;
        trial.floor = 1;
        generic_trial_run(bench->backend, &trial, &bench->random);
    }
}

/* Outer, length and inner. */
static const struct shape triples[] = {{3, {1, 1, 1}},   {3, {5, 1, 3}},    {3, {37, 3, 1}},
                                       {3, {9, 49, 1}},  {3, {2, 4500, 1}}, {3, {3, 700, 2}},
                                       {3, {2, 301, 7}}, {3, {2, 150, 40}}, {3, {1, 5, 1100}},
                                       {3, {7, 32, 16}}, {3, {1, 2100, 3}}};

/* Many ties, with a few infinities and NaNs. */
static double draw_ties(const struct generic_trial *trial, enum op_role role, int64_t index,
                        struct random_stream *random)
{
    static const double rare[] = {NAN, INFINITY, -INFINITY, -INFINITY};
    const int64_t *extents = trial->views[role].shape.extents;
    const uint64_t chance = random_below(random, 8 * extents[1]);

    if (extents[0] > 1 && index < extents[1] * extents[2])
        return -INFINITY;
    return chance < COUNT_OF(rare) ? rare[chance] : rint(3 * random_normal(random)) - 9;
}

static struct generic_trial reduction_of(enum op_reduction reduction, enum element element,
                                         struct shape shape)
{
    return (struct generic_trial){
        .op = {.kind = OP_REDUCE, .reduction = reduction},
        .inputs = OPERAND(X),
        .result = ROLE_Y,
        .views = {[ROLE_X] = view_dense(element, shape),
                  [ROLE_Y] = view_dense(ELEMENT_F32, SHAPE(shape.extents[0], shape.extents[2]))},
        .tolerance = reduction == REDUCE_SUM ? 2e-6 : 0,
        .floor = sqrt((double)shape.extents[1]),
    };
}

TEST_PRECISIONS(reductions_agree)
{
    for (size_t i = 0; i < 4 * COUNT_OF(triples); i++) {
        struct generic_trial trial = reduction_of(i % 4 % 3, any_element(bench), triples[i / 4]);

        trial.draw = i % 4 && trial.views[ROLE_X].element < ELEMENT_U8 ? draw_ties : NULL;
        run(bench, &trial, "case", i);
    }
}

TEST_PRECISIONS(cumulative_sums_agree)
{
    for (size_t i = 0; i < COUNT_OF(triples); i++) {
        struct generic_trial trial = reduction_of(REDUCE_SUM, any_element(bench), triples[i]);

        trial.op.kind = OP_CUMSUM;
        trial.views[ROLE_Y] = view_dense(ELEMENT_F32, triples[i]);
        run(bench, &trial, "case", i);
    }
}

static double draw_tenth(const struct generic_trial *trial, enum op_role role, int64_t index,
                         struct random_stream *random)
{
    (void)trial, (void)role, (void)index, (void)random;
    return 0.1;
}

/* A plain sum in fp32 would miss these by several parts in a thousand. */
TEST(long_sums_stay_accurate)
{
    struct bench bench = {trial_backend(PRECISION_FP32), ELEMENT_F32,
                          random_stream(1, RANDOM_TESTS, 0, 0)};

    for (int inner = 1; inner <= 3; inner += 2) {
        struct generic_trial trial =
            reduction_of(REDUCE_SUM, ELEMENT_F32, SHAPE(1, 1200000 / inner, inner));

        trial.draw = draw_tenth;
        run(&bench, &trial, "inner extent", inner);
    }
    backend_destroy(bench.backend);
}

/* Places along the middle axis, with repeats, and a few that are not there. */
static double draw_places(const struct generic_trial *trial, enum op_role role, int64_t index,
                          struct random_stream *random)
{
    static const double strays[] = {-1, -70000, 1e9, NAN, INFINITY};
    const enum op_role indexed = trial->op.kind == OP_GATHER ? ROLE_X : ROLE_Y;
    const enum element element = trial->views[role].element;

    (void)index;
    if (role != ROLE_INDEX)
        return random_normal(random);
    if (element != ELEMENT_U8 && random_below(random, 16) == 0)
        return strays[random_below(random, element == ELEMENT_I32 ? 3 : COUNT_OF(strays))];
    return (double)random_below(random, trial->views[indexed].shape.extents[1] + 1);
}

TEST_PRECISIONS(gathers_and_scatters_agree)
{
    for (size_t i = 0; i < 4 * COUNT_OF(triples); i++) {
        const struct shape picked = triples[i / 4];
        const struct shape table = SHAPE(picked.extents[0], 1 + below(bench, 9), picked.extents[2]);
        const enum element element = below(bench, 3) ? bench->element : ELEMENT_F32;
        const bool gathers = i % 2;
        struct generic_trial trial = {
            .op.kind = gathers ? OP_GATHER : OP_SCATTER,
            .inputs = OPERAND(X) | OPERAND(INDEX),
            .result = ROLE_Y,
            .views = {[ROLE_X] = view_dense(element, gathers ? table : picked),
                      [ROLE_Y] =
                          view_dense(gathers ? element : ELEMENT_F32, gathers ? picked : table),
                      [ROLE_INDEX] = generic_trial_view(below(bench, ELEMENT_I32 + 1), picked, true,
                                                        &bench->random)},
            .draw = draw_places,
            .tolerance = gathers ? 0 : 1e-5,
            .floor = sqrt((double)picked.extents[1]),
        };

        if (i % 4 < 2) /* whole rows, as in an embedding */
            trial.views[ROLE_INDEX].strides[2] = 0;
        run(bench, &trial, "case", i);
    }
}

/* Dense, or dense with each matrix transposed, or any. */
static struct view factor_of(struct bench *bench, struct shape shape, size_t layout)
{
    struct view view = view_dense(bench->element, shape);

    if (layout == 1) {
        view.strides[2] = 1;
        view.strides[3] = shape.extents[2];
    }
    return layout < 2 ? view : generic_trial_view(bench->element, shape, true, &bench->random);
}

TEST_WITH(matrix_products_agree, true)
{
    /* P, Q, M, K and N. */
    static const int sizes[][5] = {{1, 1, 1, 1, 1},    {2, 3, 5, 7, 3},    {1, 2, 49, 32, 49},
                                   {2, 1, 13, 49, 32}, {3, 2, 1, 70, 19},  {1, 3, 21, 40, 1},
                                   {2, 2, 9, 1, 17},   {1, 1, 7, 530, 70}, {1, 1, 100, 9, 130}};
    static const size_t layouts[][2] = {{0, 0}, {0, 1}, {1, 0}, {1, 1}, {2, 2}, {2, 2}};

    for (size_t i = 0; i < COUNT_OF(sizes) * COUNT_OF(layouts); i++) {
        const int *n = sizes[i / COUNT_OF(layouts)];
        const size_t *layout = layouts[i % COUNT_OF(layouts)];
        struct generic_trial trial = {
            .op.kind = OP_MATMUL,
            .inputs = ARGUMENTS(2),
            .result = ROLE_Y,
            .views[ROLE_Y] = view_dense(bench->element, SHAPE(n[0], n[1], n[2], n[4])),
            .tolerance = bench->backend->options.precision == PRECISION_TF32 ? 3e-3 : 1e-5,
            .floor = sqrt(n[3]),
        };

        trial.views[ROLE_ARGUMENT] = factor_of(bench, SHAPE(n[0], n[1], n[2], n[3]), layout[0]);
        trial.views[ROLE_ARGUMENT + 1] = factor_of(bench, SHAPE(n[0], n[1], n[3], n[4]), layout[1]);
        run(bench, &trial, "case", i);
    }
}

/* By row: ordinary, partly masked, wholly masked, far from 0, masked beside a NaN, infinite. */
static double draw_scores(const struct generic_trial *trial, enum op_role role, int64_t index,
                          struct random_stream *random)
{
    const int64_t length = trial->views[role].shape.extents[1];
    const double score = 3 * random_normal(random);
    const bool last = index % length == length - 1;
    const double rows[] = {score,
                           random_below(random, 2) ? score : -INFINITY,
                           -INFINITY,
                           score - 1000,
                           30 * score,
                           last ? NAN : -INFINITY,
                           last ? INFINITY : score};

    return rows[index / length % COUNT_OF(rows)];
}

TEST_PRECISIONS(softmaxes_and_their_gradients_agree)
{
    static const int shapes[][2] = {{7, 1}, {40, 3}, {9, 32}, {37, 49}, {8, 197}, {7, 2500}};

    for (size_t i = 0; i < 2 * COUNT_OF(shapes); i++) {
        const struct view view =
            view_dense(bench->element, SHAPE(shapes[i / 2][0], shapes[i / 2][1]));
        struct generic_trial trial = {
            .op = {.kind = OP_SOFTMAX, .clear = i % 2},
            .inputs = OPERAND(X),
            .result = ROLE_Y,
            .views = {[ROLE_X] = view, [ROLE_Y] = view, [ROLE_DX] = view, [ROLE_DY] = view},
            .overwritten = i % 3 ? 0 : OPERAND(X),
            .draw = draw_scores,
            .tolerance = 1e-5,
            .floor = 1e-4,
        };

        run(bench, &trial, "case", i);

        trial.op.kind = OP_SOFTMAX_BACK;
        trial.inputs = OPERAND(Y) | OPERAND(DY);
        trial.result = ROLE_DX;
        trial.overwritten = i % 2 ? 0 : OPERAND(DY);
        trial.draw = NULL;
        trial.floor = sqrt((double)view.shape.extents[1]);
        run(bench, &trial, "case", i);
    }
}

TEST_PRECISIONS(random_numbers_are_those_of_philox)
{
    const struct shape shapes[] = {{0}, SHAPE(3), SHAPE(4, 64), SHAPE(7, 11, 13)};

    for (size_t i = 0; i < 2 * COUNT_OF(shapes); i++) {
        struct generic_trial trial = {
            .op = {.kind = OP_RANDOM, .seed = random_word(&bench->random)},
            .result = ROLE_Y,
            .views[ROLE_Y] = view_dense(ELEMENT_F32, shapes[i / 2]),
            .evaluating = i % 2,
        };

        run(bench, &trial, "case", i);
    }
}

int main(int count, char **arguments)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(loops_merge_the_axes_that_all_operands_allow),
        cmocka_unit_test(every_expression_of_every_function_agrees),
        cmocka_unit_test(every_expression_agrees_in_whole_vectors),
        cmocka_unit_test(functions_are_accurate_at_every_size),
        cmocka_unit_test(copies_sums_and_products_are_exact_for_any_strides_and_types),
        cmocka_unit_test(maps_agree_in_the_layouts_of_real_models),
        cmocka_unit_test(chains_agree),
        cmocka_unit_test(chains_agree_over_dense_and_repeated_vectors),
        cmocka_unit_test(reductions_agree),
        cmocka_unit_test(cumulative_sums_agree),
        cmocka_unit_test(long_sums_stay_accurate),
        cmocka_unit_test(gathers_and_scatters_agree),
        cmocka_unit_test(matrix_products_agree),
        cmocka_unit_test(softmaxes_and_their_gradients_agree),
        cmocka_unit_test(random_numbers_are_those_of_philox),
    };

    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
