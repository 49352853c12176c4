/* What stint.h refuses to register, a layer in bf16, and the layout that programs rely on. */
#include "support/unit.h"

#include "backend/cpu/kernel.h"
#include "config/part.h"
#include "model/create.h"
#include "model/trunk.h"

#include <stdio.h>

#define OPTIONS(...) ((const struct stint_option[]){__VA_ARGS__, {0}})

static enum stint_status pass(const struct stint_layer_call *call)
{
    (void)call;
    return STINT_OK;
}

static enum stint_status compute(const struct stint_sample *sample, double *loss, float *gradient)
{
    *loss = gradient[0] = sample->outputs[0];
    return STINT_OK;
}

static void assert_refused(enum stint_status status, const char *message)
{
    assert_int_equal(status, STINT_BAD_INPUT);
    assert_contains(stint_error(), message);
}

static enum stint_status add_layer(int version, const char *name,
                                   const struct stint_option *options)
{
    return stint_register_layer(
        &(struct stint_layer){version, name, options, .forward = pass, .backward = pass});
}

static enum stint_status add_loss(const char *name, const struct stint_option *options)
{
    return stint_register_loss(&(struct stint_loss){STINT_API_VERSION, name, options,
                                                    .targets = STINT_VALUES, .compute = compute});
}

TEST(a_wrong_layer_is_refused_and_leaves_its_name_free)
{
    const struct {
        int version;
        const char *name;
        const struct stint_option *options;
        const char *message;
    } cases[] = {
        {0, "own", NULL, "cannot register the layer 'own': set its version"},
        {STINT_API_VERSION + 1, "own", NULL, "load a later stint"},
        {1, NULL, NULL, "'' is no name"},
        {1, "My Layer", NULL, "'My Layer' is no name"},
        {1, "a_name_of_thirty_two_characters_", NULL, "is no name"},
        {1, "relu", NULL, "that name is taken"},
        {1, "own", OPTIONS({.name = "a.b"}), "'a.b' is no name"},
        {1, "own", OPTIONS({.name = "from"}), "it has a key from already"},
        {1, "own", OPTIONS({.name = "size"}, {.name = "size"}), "it has a key size already"},
        {1, "own", OPTIONS({.name = "size", .type = 99}), "a stint_option_type"},
        {1, "own", OPTIONS({.name = "size", .least = 1}), "not below its `least`"},
        {1, "own", OPTIONS({.name = "size", .fallback = "big"}), "size must be a number"},
        {1, "own", OPTIONS({.name = "size", .fallback = "2", .most = 1}), "must be at most 1"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(add_layer(cases[i].version, cases[i].name, cases[i].options),
                       cases[i].message);
    assert_int_equal(add_layer(1, "own", OPTIONS({.name = "size"})), STINT_OK);
    assert_refused(add_layer(1, "own", NULL), "that name is taken");
}

TEST(there_are_limits)
{
    char names[17][16];
    struct stint_option options[18] = {0};
    enum stint_status status = STINT_OK;

    for (int i = 0; i < 17; i++) {
        snprintf(names[i], sizeof names[i], "key%d", i);
        options[i].name = names[i];
    }
    assert_refused(add_layer(1, "many", options), "the limit of 16 options");

    for (int i = 0; i <= 64 && status == STINT_OK; i++) {
        snprintf(names[0], sizeof names[0], "own%d", i);
        status = add_layer(1, names[0], options + 1);
    }
    assert_refused(status, "the limit of 64");
}

TEST(losses_share_only_keys_that_are_alike)
{
    assert_refused(add_loss("own", OPTIONS({.name = "delta"})), "loss.delta means something else");
    assert_int_equal(add_loss("own", OPTIONS({.name = "gamma", .fallback = "2"})), STINT_OK);
    assert_refused(add_loss("other", OPTIONS({.name = "gamma", .fallback = "3"})), "rename");
    assert_int_equal(add_loss("other", OPTIONS({.name = "gamma", .fallback = "2"})), STINT_OK);
}

TEST(each_sort_needs_its_functions)
{
    assert_refused(stint_register_layer(&(struct stint_layer){1, "bare", .forward = pass}),
                   "backward()");
    assert_refused(stint_register_loss(&(struct stint_loss){1, "bare", .compute = compute}),
                   "targets");
    assert_refused(stint_register_metric(&(struct stint_metric){1, .name = "bare"}), "add()");
    assert_refused(stint_register_source(&(struct stint_source){1, .name = "bare"}), "read()");
    assert_refused(stint_register_hook(&(struct stint_hook){1, .name = "bare"}), "call()");
}

static enum stint_status take_one_for_each_channel(struct stint_layer_setup *setup)
{
    for (int i = 0; i < setup->in.channels; i++)
        stint_layer_add_parameter(setup, (char[]){(char)('a' + i), 0}, 1, &(int){1},
                                  STINT_INIT_CONSTANT, 1);
    return STINT_OK;
}

/* Of two tasks with 2 and 3 channels and outputs. */
static struct model *joined(const char *yaml, struct error *error)
{
    static const char *const tasks[] = {"two", "three"};
    static config_schema schema = {model_keys, NULL};
    struct config *config = config_parse(schema, "test", yaml, error);
    struct model *models[2];

    assert_non_null(config);
    for (int i = 0; i < 2; i++) {
        const struct sample_shape form =
            sample_shape_make(1, 1, 2 + i, ELEMENT_F32, TARGET_REAL, 2 + i);

        models[i] = model_create(config, tasks[i], &form, error);
        assert_non_null(models[i]);
    }

    struct model *whole = trunk_join(models, tasks, 2, config, error);
    model_destroy(models[1]);
    model_destroy(models[0]);
    config_destroy(config);
    return whole;
}

TEST(tasks_may_differ_in_the_number_of_their_own_tensors_alone)
{
    const struct stint_layer layer = {1, "each", .setup = take_one_for_each_channel,
                                      .forward = pass, .backward = pass};
    struct error error;

    assert_int_equal(stint_register_layer(&layer), STINT_OK);
    assert_null(joined("model.layers: [each, linear]", &error));
    assert_contains(error.message, "the tasks cannot share 0.c");

    struct model *whole = joined("model.layers: [linear, each]", &error);
    assert_non_null(whole);
    assert_int_equal(whole->tensor_count, (2 + 2) + (2 + 3));
    model_destroy(whole);
}

static enum stint_status triple(const struct stint_layer_call *call)
{
    for (int i = 0; i < call->samples * call->in.channels; i++)
        call->output[i] = call->input[i] * call->parameters[0][0];
    return STINT_OK;
}

/* The kernel alone, since few processors can train in bf16. */
TEST(a_layer_sees_bf16_activations_as_floats)
{
    const struct user_part part = {.layer.forward = triple};
    const struct op op = {
        .kind = OP_CUSTOM,
        .in = {2, 1, 1, 2},
        .out = {2, 1, 1, 2},
        .custom.part = &part,
        .operands = {[ROLE_X] = {SPACE_SCRATCH, 0},
                     [ROLE_Y] = {SPACE_SCRATCH, 0},
                     [ROLE_ARGUMENT] = {SPACE_STATE, 0, &(struct view){0}}},
    };
    uint16_t input[] = {0x3f80, 0xc000, 0x3f00, 0}; /* 1, -2, 0.5, 0 */
    uint16_t output[] = {1, 1, 1, 1, 1};
    const uint16_t expected[] = {0x4040, 0xc0c0, 0x3fc0, 0, 1};
    const struct cpu_call call = {
        .op = &op,
        .bf16 = true,
        .shared = test_malloc(cpu_custom_room(&op).shared),
        .failure = &(struct custom_failure){0},
        .at = {[ROLE_X] = input, [ROLE_Y] = output, [ROLE_ARGUMENT] = &(float){3}}};

    cpu_custom(&call);
    test_free(call.shared);
    assert_memory_equal(output, expected, sizeof expected);
}

/* Version 1, on a machine of 64 bits. A later one may only add members after these. */
TEST(the_last_members_stay_where_they_are)
{
    assert_int_equal(offsetof(struct stint_hook, call), 32);
    assert_int_equal(offsetof(struct stint_option, help), 40);
    assert_int_equal(offsetof(struct stint_layer, backward), 48);
    assert_int_equal(offsetof(struct stint_layer_setup, out), 32);
    assert_int_equal(offsetof(struct stint_layer_call, parameter_gradients), 104);
    assert_int_equal(offsetof(struct stint_sample, label), 40);
    assert_int_equal(offsetof(struct stint_loss, compute), 40);
    assert_int_equal(offsetof(struct stint_tally, state), 40);
    assert_int_equal(offsetof(struct stint_metric, release), 64);
    assert_int_equal(offsetof(struct stint_set, state), 72);
    assert_int_equal(offsetof(struct stint_source, close), 48);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wrong_layer_is_refused_and_leaves_its_name_free),
        cmocka_unit_test(each_sort_needs_its_functions),
        cmocka_unit_test(tasks_may_differ_in_the_number_of_their_own_tensors_alone),
        cmocka_unit_test(there_are_limits),
        cmocka_unit_test(losses_share_only_keys_that_are_alike),
        cmocka_unit_test(a_layer_sees_bf16_activations_as_floats),
        cmocka_unit_test(the_last_members_stay_where_they_are),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
