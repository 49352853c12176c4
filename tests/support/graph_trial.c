#include "support/graph_trial.h"

#include "graph/ops/ports.h"
#include "support/trial.h"
#include "support/unit.h"

#include <math.h>

enum {
    FLOATS = 1 << 16, /* in each space */
    PROBES = 6
};

/* The state has the parameters and then the result's gradient. */
struct built {
    struct graph_trial trial;
    struct lowered lowered;
    size_t parameter_floats;
    size_t outputs;
};

static double spaces[SPACE_COUNT][FLOATS];

int trial_parameter(struct graph_trial *trial, struct shape shape)
{
    const size_t offset = trial->floats;

    trial->floats += ROUND_UP((size_t)shape_count(&shape), OP_ALIGNMENT / sizeof(float));
    return graph_parameter(trial->graph, floats_at(SPACE_STATE, offset),
                           floats_at(SPACE_RESULT, offset), shape);
}

void reference_run_all(const struct op *ops, size_t count, size_t scratch_bytes,
                       double *const given[SPACE_COUNT])
{
    /* Its floats, and then a double for each of its bytes. */
    double *scratch = calloc(2 * scratch_bytes + 1, sizeof *scratch);

    require(scratch, "out of memory");
    for (const struct op *op = ops; op < ops + count; op++) {
        struct reference_call call = {.op = op, .training = true};

        for (int role = 0; role < ROLE_COUNT; role++) {
            const struct operand operand = op->operands[role];

            if (role == ROLE_CHOICE && op_has(op, role))
                call.at[role] = scratch + scratch_bytes + operand.offset;
            else if (op_has(op, role))
                call.at[role] = (operand.space == SPACE_SCRATCH ? scratch : given[operand.space]) +
                                operand.offset / sizeof(float);
        }
        reference_run(&call);
    }
    free(scratch);
}

/* Without a back end, for the reference. */
static struct built build_case(graph_case *build, int variant, enum precision precision,
                               const struct backend *backend)
{
    static struct error error;
    struct built built = {{graph_create(precision, &error),
                           random_stream(1, RANDOM_TESTS, (uint64_t)variant, 0), variant}};
    struct graph *graph = built.trial.graph;

    assert_succeeds(graph, error);
    graph->for_cpu = backend && backend->on_host;
    graph->for_gpu = backend && !backend->on_host;

    const int result = build(&built.trial);
    built.parameter_floats = built.trial.floats;
    built.outputs = (size_t)graph_count(graph, result);
    assert_true(built.parameter_floats + built.outputs <= FLOATS);

    graph_store(graph, result, floats_at(SPACE_OUTPUT, 0));
    graph_seed(graph, result,
               graph_load(graph, floats_at(SPACE_STATE, built.parameter_floats), ELEMENT_F32,
                          graph_shape(graph, result)));
    assert_succeeds(
        graph_compile(graph, (struct compile_options){1, true, variant % 2}, &built.lowered) == 0,
        error);
    return built;
}

static void release(struct built *built)
{
    free(built->lowered.ops);
    graph_destroy(built->trial.graph);
}

/* The sum of the outputs times their gradients. */
static double objective(const struct built *built, size_t op_count)
{
    double *pointers[SPACE_COUNT];
    double total = 0;

    for (int space = 0; space < SPACE_COUNT; space++)
        pointers[space] = spaces[space];
    reference_run_all(built->lowered.ops, op_count, built->lowered.scratch_bytes, pointers);
    for (size_t i = 0; i < built->outputs; i++)
        total += spaces[SPACE_OUTPUT][i] * spaces[SPACE_STATE][built->parameter_floats + i];
    return total;
}

static bool run_reference(struct built *built, double least, double most)
{
    double total = 0;

    memset(spaces, 0, sizeof spaces);
    for (size_t i = 0; i < built->parameter_floats + built->outputs; i++)
        spaces[SPACE_STATE][i] =
            (float)(least + (most - least) * random_uniform(&built->trial.random));
    total = objective(built, built->lowered.op_count);
    for (size_t i = 0; i < built->parameter_floats; i++)
        total += spaces[SPACE_RESULT][i];
    return isfinite(total);
}

static void check_slopes(const char *name, struct built *built)
{
    const struct graph *graph = built->trial.graph;

    for (const struct node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        for (int probe = 0; probe < PROBES && node->gradient_place.space != SPACE_NONE; probe++) {
            const size_t i =
                node->place.offset / sizeof(float) +
                random_below(&built->trial.random, (uint64_t)shape_count(&node->shape));
            const double value = spaces[SPACE_STATE][i];

            spaces[SPACE_STATE][i] = value + 1e-6;
            const double above = objective(built, built->lowered.forward_count);
            spaces[SPACE_STATE][i] = value - 1e-6;
            const double slope = (above - objective(built, built->lowered.forward_count)) / 2e-6;
            spaces[SPACE_STATE][i] = value;

            require(fabs(slope - spaces[SPACE_RESULT][i]) <= 1e-4 * (1 + fabs(slope)),
                    "%s, variant %d: gradient %zu is %.9g, but finite differences give %.9g", name,
                    built->trial.variant, i, spaces[SPACE_RESULT][i], slope);
        }
    }
    objective(built, built->lowered.forward_count);
}

static void run_backend(struct backend *backend, const struct built *built, float (*copies)[FLOATS])
{
    const struct lowered *lowered = &built->lowered;
    const size_t bytes = sizeof(float[SPACE_COUNT][FLOATS]);
    struct bindings bindings = {.training = true};
    struct error error;
    struct program *program = backend->type->compile(
        backend, &(struct program_options){lowered->ops, lowered->op_count, 1}, &error);
    char *memory =
        program ? backend->type->allocate(backend, bytes + lowered->scratch_bytes, &error) : NULL;

    assert_succeeds(memory && backend_upload(backend, memory, copies, bytes, &error) == 0, error);
    for (int space = SPACE_NONE + 1; space < SPACE_COUNT; space++)
        bindings.spaces[space] = memory + (space == SPACE_SCRATCH ? bytes : space * sizeof *copies);

    backend->type->refresh(program, bindings.spaces[SPACE_STATE]);
    backend->type->run(program, STREAM_MAIN, 0, lowered->op_count, &bindings);
    assert_succeeds(backend_download(backend, copies, memory, bytes, &error) == 0, error);
    backend->type->release(backend, memory);
    backend->type->discard(program);
}

static double distance(const float *actual, const double *expected)
{
    double misses = 0;
    double squares = 1e-30;

    for (size_t i = 0; i < FLOATS; i++) {
        misses += (actual[i] - expected[i]) * (actual[i] - expected[i]);
        squares += expected[i] * expected[i];
    }
    return sqrt(misses / squares);
}

/* Below fp32, rounding moves a few values across a kink or a step, so only gross faults show. */
static void check_backend(const char *name, graph_case *build, int variant,
                          enum precision precision)
{
    static const double gross[] = {1e-5, 0.1, 0.2, 0.1};
    static const double fine[] = {1e-5, 3e-3, 2e-2, 3e-3};
    static float copies[SPACE_COUNT][FLOATS];
    struct backend *backend = trial_backend(precision);

    if (!backend)
        return;

    struct built built = build_case(build, variant, precision, backend);
    memset(copies, 0, sizeof copies);
    for (size_t i = 0; i < FLOATS; i++)
        copies[SPACE_STATE][i] = (float)spaces[SPACE_STATE][i];
    run_backend(backend, &built, copies);

    const double *tolerances = built.trial.is_smooth ? fine : gross;
    const double outputs = distance(copies[SPACE_OUTPUT], spaces[SPACE_OUTPUT]);
    const double gradients = distance(copies[SPACE_RESULT], spaces[SPACE_RESULT]);
    require(outputs <= tolerances[precision] && gradients <= tolerances[precision],
            "%s, variant %d, in %s: the outputs are off by %g, and the gradients by %g", name,
            variant, precision_name(precision), outputs, gradients);
    release(&built);
    backend_destroy(backend);
}

void graph_trial_run(const char *name, graph_case *build, int variant, bool ran[OP_KINDS])
{
    struct built built = build_case(build, variant, PRECISION_FP32, NULL);

    require(run_reference(&built, -4, 4) || run_reference(&built, 0.5, 2), "%s is not finite",
            name);
    check_slopes(name, &built);
    for (size_t i = 0; i < built.lowered.op_count; i++)
        ran[built.lowered.ops[i].kind] = true;
    release(&built);

    for (int precision = PRECISION_FP32; precision <= PRECISION_FP16; precision++)
        check_backend(name, build, variant, precision);
}
