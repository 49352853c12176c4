/* Programs on the CPU: what their operations share, and what compile() refuses. */
#include "support/trial.h"
#include "support/unit.h"

enum {
    CHANNELS = 8,
    GROUPS = 2, /* which leaves it to oneDNN */
    MEMBERS = CHANNELS / GROUPS,
    OPERATIONS = 50000,
    WEIGHTS = 2,
    SLOT = OP_ALIGNMENT / sizeof(float)
};

/* Each operation takes the result of the one before, and the weights in turn. */
static struct op *unrolled(size_t count)
{
    struct op *ops = calloc(count, sizeof *ops);

    require(ops, "out of memory");
    for (size_t i = 0; i < count; i++) {
        ops[i] = trial_of_convolution((struct extent){1, 1, 1, CHANNELS}, CHANNELS,
                                      (struct window){{1, 1}, {1, 1}, {0, 0}, {1, 1}}, GROUPS)
                     .op;
        ops[i].kind = OP_CONVOLUTION;
        ops[i].layer = "cell";
        ops[i].operands[ROLE_X] = (struct operand){SPACE_SCRATCH, i % 2 * OP_ALIGNMENT};
        ops[i].operands[ROLE_Y] = (struct operand){SPACE_SCRATCH, (i + 1) % 2 * OP_ALIGNMENT};
        ops[i].operands[ROLE_WEIGHT] = (struct operand){SPACE_STATE, i % WEIGHTS * OP_ALIGNMENT};
    }
    return ops;
}

TEST(operations_share_their_packed_weights)
{
    struct backend *backend = trial_backend(PRECISION_FP32);
    struct op *ops = unrolled(OPERATIONS);
    const struct program_options options = {ops, OPERATIONS, 1};
    _Alignas(OP_ALIGNMENT) float weights[WEIGHTS][SLOT];
    _Alignas(OP_ALIGNMENT) float scratch[2 * SLOT];
    const struct bindings bindings = {
        .spaces = {[SPACE_STATE] = weights, [SPACE_SCRATCH] = scratch}};
    struct error error;

    assert_int_equal(
        backend->type->program_bytes(backend, &options),
        backend->type->program_bytes(backend, &(struct program_options){ops, WEIGHTS, 1}));
    assert_true(backend->type->program_bytes(backend, &options) >
                backend->type->program_bytes(backend, &(struct program_options){ops, 1, 1}));

    struct program *program = backend->type->compile(backend, &options, &error);
    assert_succeeds(program, error);

    /* Each weight rotates the channels of a group, by another distance after each refresh. */
    for (int turn = 1; turn <= 2; turn++) {
        memset(weights, 0, sizeof weights);
        for (int c = 0; c < CHANNELS; c++) {
            weights[0][c * MEMBERS + (c + turn) % MEMBERS] = 1;
            weights[1][c * MEMBERS + (c + 3 * turn) % MEMBERS] = 1;
            scratch[c] = (float)c;
        }
        backend->type->refresh(program, weights);
        backend->type->run(program, STREAM_WORKERS, OPERATIONS - 4, OPERATIONS - 1, &bindings);
        for (int c = 0; c < CHANNELS; c++)
            assert_true(scratch[SLOT + c] == (float)(c - c % MEMBERS + (c + 5 * turn) % MEMBERS));
    }

    backend->type->discard(program);
    backend_destroy(backend);
    free(ops);
}

TEST(an_operation_without_a_kernel_is_refused)
{
    struct backend *backend = trial_backend(PRECISION_FP32);
    const struct view view = view_dense(ELEMENT_U8, (struct shape){2, {2, 3}});
    const struct op op = {
        .kind = OP_SOFTMAX,
        .layer = "head.softmax",
        .operands = {[ROLE_X] = {SPACE_SCRATCH, 0, &view}, [ROLE_Y] = {SPACE_SCRATCH, 0, &view}}};
    struct error error;

    assert_null(backend->type->compile(backend, &(struct program_options){&op, 1, 1}, &error));
    assert_contains(error.message, "no kernel for the softmax of head.softmax");
    backend_destroy(backend);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(operations_share_their_packed_weights),
        cmocka_unit_test(an_operation_without_a_kernel_is_refused),
    };

    unsetenv("STINT_TEST_DEVICE");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
