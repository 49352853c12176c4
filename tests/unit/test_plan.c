/* Whole plans: fusion, branches and the sharing of memory must leave the gradient right. */
#include "support/graph_trial.h"
#include "support/unit.h"

#include "base/random.h"
#include "base/text.h"
#include "model/create.h"
#include "model/network.h"
#include "model/plan.h"

#include <math.h>
#include <stdlib.h>

enum {
    SAMPLES = 4,
    CLASSES = 3
};

static struct sample_shape form;

static int add_plain(struct network *network, int input, enum layer_kind kind, int second)
{
    return network_add(network, input,
                       (struct layer){.kind = kind,
                                      .type = kind == LAYER_FUNCTION ? "relu" : NULL,
                                      .inputs[1] = second},
                       "n%d", network->model->layer_count);
}

static int add_convolution(struct network *network, int input, int outputs, int stride, bool bias)
{
    const struct layer layer = {.kind = LAYER_CONVOLUTION,
                                .outputs = outputs,
                                .window = window_square(3, stride, 1),
                                .bias = bias};

    return network_add(network, input, layer, "n%d", network->model->layer_count);
}

/* A residual block, one whose shortcut has layers of its own, and values with several users. */
static struct model *branching_model(struct error *error)
{
    struct network network = network_begin(&form, error);
    const int stem =
        add_plain(&network, add_convolution(&network, 0, 4, 1, true), LAYER_FUNCTION, NONE);

    int path =
        add_plain(&network, add_convolution(&network, stem, 4, 1, false), LAYER_BATCH_NORM, NONE);
    const int block =
        add_plain(&network, add_plain(&network, path, LAYER_ADD, stem), LAYER_FUNCTION, NONE);

    path =
        add_plain(&network, add_convolution(&network, block, 5, 2, false), LAYER_BATCH_NORM, NONE);
    const int shortcut =
        add_plain(&network, add_convolution(&network, block, 5, 2, false), LAYER_BATCH_NORM, NONE);
    int last =
        add_plain(&network, add_plain(&network, path, LAYER_ADD, shortcut), LAYER_FUNCTION, NONE);

    last = add_plain(&network, last, LAYER_ADD, last);
    last = add_plain(&network, last, LAYER_ADD, add_convolution(&network, last, 5, 1, true));
    last = network_add(&network, last,
                       (struct layer){.kind = LAYER_MAX_POOL, .window = window_square(2, 1, 0)},
                       "pool");
    last = add_plain(&network, last, LAYER_FLATTEN, NONE);
    network_add(&network, last,
                (struct layer){.kind = LAYER_LINEAR, .outputs = CLASSES, .bias = true}, "head");
    return network_end(&network);
}

/* Runs a plan on the reference, in memory of doubles that is laid out as the plan says. */
struct machine {
    const struct plan *plan;
    double *spaces[SPACE_COUNT];
};

static double run_plan(const struct machine *machine, const struct model *model)
{
    reference_run_all(machine->plan->ops, machine->plan->op_count, machine->plan->scratch_bytes,
                      machine->spaces);
    return machine->spaces[SPACE_RESULT][model->running_end];
}

/* Every seventh value of a dense target does not count. */
static void fill_targets(const struct sample_shape *shape, double *targets)
{
    const bool real = shape->target == TARGET_REAL;

    for (size_t i = 0; i < SAMPLES * sample_target_bytes(shape) / sizeof(float); i++) {
        targets[i] = (double)(i % CLASSES);
        if (sample_is_dense(shape) && i % 7 == 0)
            targets[i] = real ? NAN : TARGET_IGNORED;
    }
}

/* Destroys the model. */
static void check_gradient_under(struct model *model, struct loss_settings loss)
{
    static double spaces[SPACE_COUNT][1 << 16];
    static double gradient[1 << 16];
    static float first_state[1 << 16];
    const struct plan_options options = {.micro_batch = SAMPLES, .batch = SAMPLES, .loss = loss};
    struct random_stream random = random_stream(1, RANDOM_TESTS, 0, 0);
    struct error error;
    struct plan *plan = plan_create(model, &options, &error);
    struct machine machine = {.plan = plan};

    assert_succeeds(plan, error);
    assert_true(plan->scratch_bytes <= COUNT_OF(gradient));
    for (int space = 0; space < SPACE_COUNT; space++)
        machine.spaces[space] = spaces[space];

    assert_succeeds(model_initialise(model, 1, first_state, &error) == 0, error);
    for (size_t i = 0; i < model->state_count; i++)
        spaces[SPACE_STATE][i] = i >= model->input_std ? 1 : first_state[i];
    for (size_t i = 0; i < SAMPLES * sample_input_bytes(&model->form) / sizeof(float); i++)
        spaces[SPACE_INPUT][i] = random_normal(&random);
    fill_targets(&model->form, spaces[SPACE_TARGET]);

    run_plan(&machine, model);
    memcpy(gradient, spaces[SPACE_RESULT], sizeof gradient);

    for (int i = 0; i < 4 * model->tensor_count; i++) {
        const struct tensor *tensor = &model->tensors[i / 4];
        const size_t index = tensor->offset + random_below(&random, tensor->count);
        double *weight = &spaces[SPACE_STATE][index];

        if (tensor->kind != TENSOR_TRAINED)
            continue;
        *weight += 1e-6;
        const double above = run_plan(&machine, model);
        *weight -= 2e-6;
        const double slope = (above - run_plan(&machine, model)) / 2e-6;
        *weight += 1e-6;
        require(fabs(slope - gradient[index]) < 1e-7, "%s has gradient %g, and slope %g",
                tensor->name, gradient[index], slope);
    }

    plan_destroy(plan);
    model_destroy(model);
}

static void check_gradient_of(struct model *model)
{
    check_gradient_under(model, (struct loss_settings){LOSS_CROSS_ENTROPY});
}

TEST(a_unet_has_the_gradient_of_each_dense_loss)
{
    static config_schema schema = {model_keys, decoder_keys, NULL};
    static const struct loss_settings losses[] = {
        {LOSS_CROSS_ENTROPY, .smoothing = 0.1F, .adds_dice = true},
        {LOSS_MSE, .is_relative = true},
        {LOSS_HUBER, .delta = 0.5F},
    };
    struct error error;
    struct config *config =
        config_parse(schema, "the test", "model: {name: unet, widths: [2, 3]}", &error);

    assert_succeeds(config, error);
    for (int rank = 1; rank <= 3; rank++) {
        const struct loss_settings loss = losses[3 - rank];
        struct sample_shape shape = {0};

        sample_set_spatial_input(&shape, rank, (int64_t[]){3, 2, 5}, 1);
        sample_set_dense_target(&shape, loss.adds_dice ? TARGET_CLASS : TARGET_REAL, CLASSES);

        struct model *model = model_create(config, NULL, &shape, &error);
        assert_succeeds(model, error);
        check_gradient_under(model, loss);
    }
    config_destroy(config);
}

TEST(a_branching_plan_has_the_gradient_of_its_loss)
{
    struct error error;
    struct model *model = branching_model(&error);

    assert_succeeds(model, error);
    check_gradient_of(model);
}

TEST(what_leads_only_to_the_class_token_takes_that_token_alone)
{
    static config_schema schema = {model_keys, decoder_keys, NULL};
    const struct plan_options options = {.micro_batch = SAMPLES, .batch = SAMPLES};
    struct error error;
    struct config *config = config_parse(
        schema, "the test", "model: {name: vit_tiny, patch_size: 3, depth: 2}", &error);
    struct model *model = config ? model_create(config, NULL, &form, &error) : NULL;
    struct plan *plan = model ? plan_create(model, &options, &error) : NULL;
    int narrow = 0;

    assert_succeeds(plan, error);
    for (const struct op *op = plan->ops; op < plan->ops + plan->op_count; op++) {
        const bool late = text_starts_with(op->layer, "blocks.1.") && !strstr(op->layer, "qkv");

        if (op->kind != OP_LINEAR || !text_starts_with(op->layer, "blocks."))
            continue;
        assert_int_equal(extent_area(op->in), late ? 1 : 5);
        narrow += late;
    }
    assert_int_equal(narrow, 3);

    plan_destroy(plan);
    model_destroy(model);
    config_destroy(config);
}

/* One value is used both whole and for its first token, and that twice. */
TEST(a_narrowed_plan_has_the_gradient_of_its_loss)
{
    const struct layer linear = {.kind = LAYER_LINEAR, .outputs = 4, .bias = true};
    const struct layer patches = {
        .kind = LAYER_PATCH_EMBEDDING, .outputs = 4, .window = window_square(3, 3, 0)};
    struct error error;
    struct network network = network_begin(&form, &error);
    const int tokens =
        network_add(&network, network_add(&network, 0, patches, "patches"), linear, "mix");
    int last = network_add_attention(&network, tokens, (struct layer){.heads = 2}, "attention");

    last =
        add_plain(&network, add_plain(&network, last, LAYER_ADD, tokens), LAYER_LAYER_NORM, NONE);
    last = add_plain(&network, network_add(&network, last, linear, "late"), LAYER_FUNCTION, NONE);
    last =
        add_plain(&network, add_plain(&network, tokens, LAYER_ADD, last), LAYER_CLASS_TOKEN, NONE);
    network_add(&network, last, (struct layer){.kind = LAYER_LINEAR, .outputs = CLASSES}, "head");

    struct model *model = network_end(&network);
    assert_succeeds(model, error);
    check_gradient_of(model);
}

static bool overlaps_another(const struct plan *plan, size_t at, const struct op *op, int role)
{
    const size_t first = op->operands[role].offset;
    const size_t end = first + op_operand_bytes(op, role, PRECISION_FP32);

    for (int other = 0; other < ROLE_COUNT; other++) {
        const struct operand operand = plan->ops[at].operands[other];

        if (other != role && operand.space == SPACE_SCRATCH && operand.offset != first &&
            operand.offset < end &&
            first < operand.offset + op_operand_bytes(&plan->ops[at], other, PRECISION_FP32))
            return true;
    }
    return false;
}

TEST(buffers_share_memory_but_no_operands_overlap)
{
    const struct plan_options options = {.micro_batch = SAMPLES, .batch = SAMPLES};
    struct error error;
    struct model *model = branching_model(&error);
    struct plan *plan = model ? plan_create(model, &options, &error) : NULL;
    size_t unshared = 0;

    assert_succeeds(plan, error);
    for (size_t i = 0; i < plan->op_count; i++) {
        const struct op *op = &plan->ops[i];

        unshared +=
            op_operand_bytes(op, i < plan->forward_count ? ROLE_Y : ROLE_DX, PRECISION_FP32);
        for (int role = 0; role < ROLE_COUNT; role++)
            assert_false(op->operands[role].space == SPACE_SCRATCH &&
                         overlaps_another(plan, i, op, role));
    }
    assert_true(plan->scratch_bytes < unshared / 2);

    plan_destroy(plan);
    model_destroy(model);
}

static void run_seeded(const struct plan *plan, const struct model *model, double *result)
{
    const size_t count = MAX_OF(plan->scratch_bytes, model->state_count);
    struct random_stream random = random_stream(1, RANDOM_TESTS, 0, 0);
    struct machine machine = {.plan = plan};
    double *memory = calloc(SPACE_COUNT * count, sizeof *memory);

    assert_non_null(memory);
    for (int space = 0; space < SPACE_COUNT; space++)
        machine.spaces[space] = space == SPACE_RESULT ? result : memory + space * count;
    for (size_t i = 0; i < model->state_count; i++) {
        machine.spaces[SPACE_STATE][i] = random_normal(&random);
        machine.spaces[SPACE_INPUT][i] = random_normal(&random);
    }
    run_plan(&machine, model);
    free(memory);
}

TEST(recomputing_saves_memory_and_keeps_the_bits)
{
    static double results[2][1 << 14];
    struct error error;
    struct network network = network_begin(&form, &error);
    struct plan *plans[3];
    int last = add_convolution(&network, 0, 4, 1, true);

    /* Residual blocks, whose outputs can be made again only from each other. */
    for (int block = 0; block < 4; block++) {
        int path = add_plain(&network, add_convolution(&network, last, 4, 1, false),
                             LAYER_BATCH_NORM, NONE);

        path =
            add_convolution(&network, add_plain(&network, path, LAYER_FUNCTION, NONE), 4, 1, false);
        path =
            add_plain(&network, add_plain(&network, path, LAYER_BATCH_NORM, NONE), LAYER_ADD, last);
        last = add_plain(&network, path, LAYER_FUNCTION, NONE);
    }
    network_add(&network, add_plain(&network, last, LAYER_FLATTEN, NONE),
                (struct layer){.kind = LAYER_LINEAR, .outputs = CLASSES}, "head");

    struct model *model = network_end(&network);
    assert_succeeds(model, error);
    for (int i = 0; i < 3; i++) {
        const size_t saving =
            i < 2 ? (size_t)i : plans[0]->scratch_bytes - plans[1]->scratch_bytes + 1;
        const struct plan_options options = {
            .micro_batch = SAMPLES, .batch = SAMPLES, .least_saving = saving};

        plans[i] = plan_create(model, &options, &error);
        assert_succeeds(plans[i], error);
    }
    assert_true(plans[1]->scratch_bytes < plans[0]->scratch_bytes);
    assert_int_equal(plans[2]->op_count, plans[0]->op_count);

    assert_true(model->running_end + 2 <= COUNT_OF(results[0]));
    run_seeded(plans[0], model, results[0]);
    run_seeded(plans[1], model, results[1]);
    assert_true(fabs(results[0][0]) > 0);
    assert_memory_equal(results[0], results[1], sizeof results[0]);

    for (int i = 0; i < 3; i++)
        plan_destroy(plans[i]);
    model_destroy(model);
}

TEST(nothing_runs_backward_below_the_first_trained_layer)
{
    static config_schema schema = {model_keys, decoder_keys, NULL};
    const struct plan_options options = {.micro_batch = SAMPLES, .batch = SAMPLES};
    struct error error;
    struct config *config = config_parse(
        schema, "the test", "model: {name: resnet18, freeze: [conv1, bn1, layer*]}", &error);
    struct model *model = config ? model_create(config, NULL, &form, &error) : NULL;
    struct plan *plan = model ? plan_create(model, &options, &error) : NULL;

    assert_succeeds(plan, error);
    assert_true(plan->op_count > plan->forward_count);
    for (size_t i = plan->forward_count; i < plan->op_count; i++)
        assert_string_equal(plan->ops[i].layer, "fc");

    assert_int_equal(model->running_end, model->trained_end);
    for (int i = 0; i < model->tensor_count; i++) {
        assert_int_equal(model->tensors[i].in_head,
                         text_starts_with(model->tensors[i].name, "fc."));
        assert_int_equal(model->tensors[i].in_head, model->tensors[i].offset < model->trained_end);
    }

    plan_destroy(plan);
    model_destroy(model);
    config_destroy(config);
}

TEST(a_shape_error_names_the_layer_and_both_shapes)
{
    struct error error;
    struct network network = network_begin(&form, &error);

    add_plain(&network, add_convolution(&network, 0, 4, 2, false), LAYER_ADD, 0);
    assert_null(network_end(&network));
    assert_contains(error.message, "layer n2 (add): it adds 3x3x4 to 6x6x2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_branching_plan_has_the_gradient_of_its_loss),
        cmocka_unit_test(a_unet_has_the_gradient_of_each_dense_loss),
        cmocka_unit_test(what_leads_only_to_the_class_token_takes_that_token_alone),
        cmocka_unit_test(a_narrowed_plan_has_the_gradient_of_its_loss),
        cmocka_unit_test(buffers_share_memory_but_no_operands_overlap),
        cmocka_unit_test(recomputing_saves_memory_and_keeps_the_bits),
        cmocka_unit_test(nothing_runs_backward_below_the_first_trained_layer),
        cmocka_unit_test(a_shape_error_names_the_layer_and_both_shapes),
    };

    form = sample_shape_make(6, 6, 2, ELEMENT_F32, TARGET_CLASS, CLASSES);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
