/* What only the CPU has: convolutions of volumes, group norm, and threads that share an operation.
 * The sizes are large enough to be cut. A trial's two workers have teams of different sizes, and
 * must end with the same bits. */
#include "support/trial_generic.h"
#include "support/unit.h"

static struct random_stream numbers;

static int from_to(int least, int most)
{
    return least + (int)random_below(&numbers, (uint64_t)most - (uint64_t)least + 1);
}

/* On teams of 1 and 2, or of 4 and 5. */
static void run_on_teams(struct trial trial, size_t turn)
{
    trial_use_threads(turn % 2 ? 9 : 0);
    trial.prepare = trial.prepare ? trial.prepare : trial_leave_as_drawn;
    trial.looseness = 3;
    trial_run(&trial);
}

static int outputs_along(int inputs, int size, int stride, int padding, int dilation)
{
    return (inputs + 2 * padding - dilation * (size - 1) - 1 + stride) / stride;
}

/* `in` counts volumes, and the depth needs no `out_slices`. */
static struct trial trial_of_volumes(struct extent in, int outputs, struct window window,
                                     struct depth depth)
{
    struct trial trial = trial_of_convolution(in, outputs, window, 1);

    depth.out_slices =
        outputs_along(depth.in_slices, depth.size, depth.stride, depth.padding, depth.dilation);
    trial.op.depth = depth;
    trial.op.in.samples *= depth.in_slices;
    trial.op.out.samples *= depth.out_slices;
    return trial;
}

TEST(convolutions_of_any_geometry_agree)
{
    static const int channels[] = {1, 2, 3, 6, 8, 16, 20, 50};

    numbers = random_stream(1, RANDOM_TESTS, 0, 0);
    for (size_t i = 0; i < 120; i++) {
        int sizes[3], strides[3], paddings[3], dilations[3], sides[3];

        for (int axis = 0; axis < 3; axis++) {
            sizes[axis] = from_to(1, axis == 0 ? 3 : 4);
            strides[axis] = from_to(1, 3);
            paddings[axis] = from_to(0, 2);
            dilations[axis] = from_to(0, 2) ? 1 : from_to(2, 5);
            sides[axis] = dilations[axis] * (sizes[axis] - 1) + from_to(1, axis == 0 ? 4 : 12);
        }

        const struct extent in = {from_to(1, 2), sides[1], sides[2], channels[from_to(0, 7)]};
        const struct window window = {{sizes[1], sizes[2]},
                                      {strides[1], strides[2]},
                                      {paddings[1], paddings[2]},
                                      {dilations[1], dilations[2]}};
        const struct depth depth = {sizes[0], strides[0], paddings[0], dilations[0], sides[0]};
        run_on_teams(trial_of_volumes(in, channels[from_to(0, 7)], window, depth), i);
    }
}

/* Several bands and parts, half a vector of outputs, and each way of Winograd's method. */
TEST(large_convolutions_of_volumes_agree)
{
    static const struct {
        struct extent in;
        int outputs;
        struct depth depth;
    } cases[] = {
        {{1, 33, 34, 1}, 8, {3, 1, 1, 1, 5}},    {{2, 17, 20, 8}, 8, {3, 1, 1, 1, 7}},
        {{1, 2, 1100, 4}, 6, {2, 1, 0, 1, 3}},   {{1, 9, 10, 70}, 300, {3, 2, 1, 1, 2}},
        {{2, 9, 10, 32}, 48, {3, 1, 1, 1, 3}},   {{1, 6, 7, 80}, 96, {3, 1, 2, 2, 5}},
        {{1, 13, 13, 16}, 16, {2, 1, 0, 1, 50}},
    };
    const struct window window = {{3, 3}, {1, 1}, {1, 1}, {1, 1}};

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        run_on_teams(trial_of_volumes(cases[i].in, cases[i].outputs, window, cases[i].depth), i);
}

/* Windows as large as the input, and long strides: the data gradient folds. */
TEST(convolutions_with_few_results_agree)
{
    const struct trial trials[] = {
        trial_of_convolution((struct extent){2, 16, 30, 140}, 40,
                             (struct window){{16, 1}, {1, 1}, {0, 0}, {1, 1}}, 1),
        trial_of_convolution((struct extent){1, 1, 2100, 1}, 90,
                             (struct window){{1, 200}, {1, 50}, {0, 70}, {1, 1}}, 1),
        trial_of_convolution((struct extent){70, 8, 8, 260}, 8,
                             (struct window){{8, 8}, {1, 1}, {0, 0}, {1, 1}}, 1),
        trial_of_volumes((struct extent){2, 11, 12, 130}, 30,
                         (struct window){{5, 4}, {1, 2}, {1, 2}, {2, 4}},
                         (struct depth){3, 2, 1, 2, 5}),
    };

    for (size_t i = 0; i < COUNT_OF(trials); i++)
        run_on_teams(trials[i], i);
}

TEST(products_with_several_parts_agree)
{
    const struct window point = {{1, 1}, {1, 1}, {0, 0}, {1, 1}};
    const struct window small = {{3, 3}, {1, 1}, {1, 1}, {1, 1}};
    const struct window large = {{5, 5}, {2, 2}, {2, 2}, {1, 1}};
    const struct trial trials[] = {
        trial_of_convolution((struct extent){4, 25, 26, 40}, 70, point, 1),
        trial_of_convolution((struct extent){1, 7, 9, 310}, 330, point, 1),
        trial_of_convolution((struct extent){4, 30, 31, 40}, 40, small, 40),
        trial_of_convolution((struct extent){1, 90, 91, 70}, 70, large, 70),
        trial_of_convolution((struct extent){6, 20, 21, 16}, 24, small, 4),
    };

    for (size_t i = 0; i < 2 * COUNT_OF(trials); i++)
        run_on_teams(trials[i / 2], i);
}

static struct trial trial_of_groups(struct trial trial, int groups)
{
    const uint64_t statistics =
        OPERAND(MEAN) | OPERAND(VARIANCE) | OPERAND(BATCH_MEAN) | OPERAND(BATCH_VARIANCE);

    trial.op.groups = groups;
    trial.untouched &= groups ? ~statistics : UINT64_MAX;
    trial.passes[0].inputs &= groups ? ~statistics : UINT64_MAX;
    trial.passes[0].results &= groups ? ~statistics : UINT64_MAX;
    return trial;
}

/* Plain, and with ReLU, SiLU, a residual sum or a pool. */
static struct trial trial_of_ending(struct extent in, size_t ending, bool evaluating)
{
    struct trial trial = trial_of_norm(in, ending > 1, ending == 3, ending == 4, evaluating);

    trial.op.silu = ending == 1;
    if (ending == 1 && !evaluating)
        trial.passes[1].inputs |= OPERAND(BIAS);
    return trial;
}

TEST(group_norms_and_their_gradients_agree)
{
    static const int groups[] = {1, 4, 20, 0};

    trial_use_threads(0);
    for (size_t i = 0; i < 10 * COUNT_OF(groups); i++) {
        const struct trial trial = trial_of_groups(
            trial_of_ending((struct extent){3, 5, 4, 20}, i % 5, i / 5 % 2), groups[i / 10]);

        trial_run(&trial);
    }
}

/* Far from the ReLU's kink and from ties, where rounding would decide. */
static void keep_off_kinks(const struct op *op, double *const *at)
{
    for (size_t i = 0; i < extent_count(op->in); i++) {
        at[ROLE_X][i] = (double)(i / (size_t)op->in.channels * 7 % 16) + 3;
        if (at[ROLE_SKIP])
            at[ROLE_SKIP][i] = 0;
    }
    for (int c = 0; c < op->in.channels; c++) {
        at[ROLE_WEIGHT][c] = 1 + c % 3;
        at[ROLE_BIAS][c] = 0;
    }
}

TEST(norms_with_several_parts_agree)
{
    static const struct extent extents[] = {{1, 37, 41, 24}, {4, 19, 21, 72}};

    for (size_t i = 0; i < 20; i++) {
        struct trial trial =
            trial_of_groups(trial_of_ending(extents[i / 10], i % 5, false), i / 5 % 2 * 8);

        trial.prepare = trial.op.relu ? keep_off_kinks : NULL;
        run_on_teams(trial, i);
    }
}

TEST(passes_over_pixels_agree_in_pieces)
{
    const struct extent in = {3, 17, 19, 70};
    const struct window window = {{3, 3}, {2, 2}, {1, 1}, {1, 1}};
    const uint64_t parameters = OPERAND(DWEIGHT) | OPERAND(DBIAS);
    const struct op same = {
        .in = in, .out = in, .epsilon = 1e-5F, .gate = GATE_GELU_TANH, .probability = 0.3F};
    const struct op pool = {.in = in, .out = trial_windowed(in, window, 70), .window = window};
    const struct trial trials[] = {
        {same,
         {{OP_GATE, OPERAND(X) | OPERAND(BIAS), OPERAND(Y)},
          {OP_GATE_BACK, OPERAND(X) | OPERAND(BIAS) | OPERAND(DY), OPERAND(DX) | OPERAND(DBIAS)}}},
        {same,
         {{OP_ACTIVATE, OPERAND(X) | OPERAND(BIAS) | OPERAND(SKIP), OPERAND(Y)},
          {OP_ACTIVATE_BACK, OPERAND(DY), OPERAND(DX) | OPERAND(DBIAS)}}},
        {same,
         {{OP_LAYER_NORM, OPERAND(X) | OPERAND(WEIGHT) | OPERAND(BIAS),
           OPERAND(Y) | OPERAND(SAVED)},
          {OP_LAYER_NORM_BACK, OPERAND(X) | OPERAND(WEIGHT) | OPERAND(SAVED) | OPERAND(DY),
           OPERAND(DX) | parameters}}},
        {same, {{OP_DROPOUT, OPERAND(X) | OPERAND(CONTROLS), OPERAND(Y)}}},
        {pool,
         {{OP_MAX_POOL, OPERAND(X), OPERAND(Y) | OPERAND(CHOICE)},
          {OP_MAX_POOL_BACK, OPERAND(DY) | OPERAND(CHOICE), OPERAND(DX)}}},
        {pool,
         {{OP_AVERAGE_POOL, OPERAND(X), OPERAND(Y)},
          {OP_AVERAGE_POOL_BACK, OPERAND(DY), OPERAND(DX)}}},
    };

    for (size_t i = 0; i < 2 * COUNT_OF(trials); i++)
        run_on_teams(trials[i / 2], i);
}

TEST(long_reductions_agree_in_pieces)
{
    static const int64_t shapes[][3] = {{1, 70001, 1}, {2, 20011, 3}, {1, 999, 70},
                                        {3, 70, 1100}, {900, 37, 1},  {5, 5000, 1}};

    numbers = random_stream(2, RANDOM_TESTS, 0, 0);
    for (size_t i = 0; i < 4 * COUNT_OF(shapes); i++) {
        const int64_t *extents = shapes[i / 4];
        const bool sums = i / 2 % 2;

        trial_use_threads(i % 2 ? 9 : 0);
        struct backend *backend = trial_backend(PRECISION_FP32);
        generic_trial_run(
            backend,
            &(struct generic_trial){
                .name = "a long reduction",
                .op = {.kind = OP_REDUCE, .reduction = sums ? REDUCE_SUM : REDUCE_MAX},
                .inputs = OPERAND(X),
                .result = ROLE_Y,
                .views[ROLE_X] = view_dense(
                    ELEMENT_F32, (struct shape){3, {extents[0], extents[1], extents[2]}}),
                .views[ROLE_Y] =
                    view_dense(ELEMENT_F32, (struct shape){2, {extents[0], extents[2]}}),
                .tolerance = sums ? 1e-6 : 0,
                .floor = 300},
            &numbers);
        backend_destroy(backend);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(convolutions_of_any_geometry_agree),
        cmocka_unit_test(large_convolutions_of_volumes_agree),
        cmocka_unit_test(convolutions_with_few_results_agree),
        cmocka_unit_test(products_with_several_parts_agree),
        cmocka_unit_test(group_norms_and_their_gradients_agree),
        cmocka_unit_test(norms_with_several_parts_agree),
        cmocka_unit_test(passes_over_pixels_agree_in_pieces),
        cmocka_unit_test(long_reductions_agree_in_pieces),
    };

    unsetenv("STINT_TEST_DEVICE");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
