#include "support/trial.h"

#include "base/random.h"
#include "support/unit.h"
#include "support/values.h"

#include <math.h>

enum {
    WORKERS = 2,
    THREADS = 3, /* so that on the CPU one worker has one, and the other shares its work */
    PROBES = 12  /* elements of each gradient that are held against finite differences */
};

struct bench {
    const struct trial *trial;
    struct backend *backend;
    enum precision precision;
    struct random_stream random;
    double *expected[ROLE_COUNT]; /* the inputs, and the reference's results */
    double *actual[ROLE_COUNT];   /* the back end's results */
};

static bool among(uint64_t roles, int role)
{
    return (roles >> role & 1) != 0;
}

static void *checked(void *memory)
{
    require(memory, "out of memory");
    return memory;
}

static int threads = THREADS;

void trial_use_threads(int count)
{
    threads = count > 0 ? count : THREADS;
}

struct backend *trial_backend(enum precision precision)
{
    static struct cluster cluster;
    const char *device = getenv("STINT_TEST_DEVICE");
    const bool cuda = device && strcmp(device, "cuda") == 0;
    const struct backend_options options = {.cluster = &cluster,
                                            .device = cuda ? DEVICE_CUDA : DEVICE_CPU,
                                            .precision = precision,
                                            .exact = true,
                                            .threads = cuda ? WORKERS : threads};
    struct error error;

    cluster = cluster_alone();
    struct backend *backend = backend_create(&options, &error);
    assert_succeeds(backend || (!cuda && precision != PRECISION_FP32), error);
    return backend;
}

struct backend *trial_backend_for_own_kernels(enum precision precision)
{
    struct backend *backend = trial_backend(precision);

    if (!backend && precision == PRECISION_BF16) {
        backend = checked(trial_backend(PRECISION_FP32));
        backend->options.precision = PRECISION_BF16;
    }
    return backend;
}

struct extent trial_windowed(struct extent in, struct window window, int channels)
{
    int sides[2] = {in.height, in.width};

    for (int axis = 0; axis < 2; axis++) {
        const int reach = window.dilation[axis] * (window.size[axis] - 1) + 1;

        sides[axis] = (sides[axis] + 2 * window.padding[axis] - reach) / window.stride[axis] + 1;
    }
    return (struct extent){in.samples, sides[0], sides[1], channels};
}

static double draw(struct bench *bench, enum op_role role, size_t index)
{
    static const double controls[] = {7, 0.1};
    static const double scaler[] = {64, 5, 0};
    const struct op *op = &bench->trial->op;
    const enum element element = op_operand_form(op, role, bench->precision).element;

    if (role == ROLE_CONTROLS)
        return controls[index % COUNT_OF(controls)];
    if (role == ROLE_SCALER)
        return scaler[index % COUNT_OF(scaler)];
    if (role == ROLE_PROGRESS || role == ROLE_PIECES)
        return 2;
    if (element == ELEMENT_U8 || element == ELEMENT_I32)
        return (double)random_below(&bench->random, element == ELEMENT_U8 ? 256 : op->in.channels);
    if (role == ROLE_VARIANCE || role == ROLE_STD || role == ROLE_SQUARE ||
        role == ROLE_CLASS_WEIGHTS)
        return 0.5 + random_uniform(&bench->random);
    return role == ROLE_TARGET ? random_uniform(&bench->random) : random_normal(&bench->random);
}

static enum op_space space_of(const struct op *op, enum op_role role)
{
    static const enum op_space spaces[ROLE_COUNT] = {
        [ROLE_WEIGHT] = SPACE_STATE,       [ROLE_BIAS] = SPACE_STATE,
        [ROLE_MEAN] = SPACE_STATE,         [ROLE_VARIANCE] = SPACE_STATE,
        [ROLE_STD] = SPACE_STATE,          [ROLE_DWEIGHT] = SPACE_RESULT,
        [ROLE_DBIAS] = SPACE_RESULT,       [ROLE_BATCH_MEAN] = SPACE_RESULT,
        [ROLE_LOSS] = SPACE_RESULT,        [ROLE_BATCH_VARIANCE] = SPACE_RESULT,
        [ROLE_TARGET] = SPACE_TARGET,      [ROLE_OUTPUT] = SPACE_OUTPUT,
        [ROLE_SAMPLE_LOSS] = SPACE_OUTPUT, [ROLE_VELOCITY] = SPACE_OPTIMIZER,
        [ROLE_CONTROLS] = SPACE_CONTROLS,  [ROLE_SCALER] = SPACE_SCALER,
    };

    if (op->kind == OP_INPUT && role == ROLE_X)
        return SPACE_INPUT;
    return spaces[role] != SPACE_NONE ? spaces[role] : SPACE_SCRATCH;
}

/* Lays all operands out in one block, with gaps, as poorly aligned as op.h allows. */
static size_t place_operands(const struct bench *bench, struct op *op, uint64_t roles)
{
    size_t bytes = OP_ALIGNMENT;

    for (int role = 0; role < ROLE_COUNT; role++) {
        if (!among(roles, role))
            continue;

        const bool computed =
            bench->trial->computed_weights && (role == ROLE_WEIGHT || role == ROLE_BIAS);
        const enum op_space space = computed ? SPACE_SCRATCH : space_of(op, role);
        const bool loose = space == SPACE_INPUT || space == SPACE_TARGET || space == SPACE_OUTPUT;
        const size_t shift = element_bytes(op_operand_form(op, role, bench->precision).element);

        op->operands[role] = (struct operand){space, bytes + (loose ? shift : 0)};
        bytes += ROUND_UP(op_operand_bytes(op, role, bench->precision), OP_ALIGNMENT);
        bytes += OP_ALIGNMENT;
    }

    if (bench->trial->in_place && op_has(op, ROLE_X))
        op->operands[ROLE_Y] = op->operands[ROLE_X];
    if (bench->trial->in_place && op_has(op, ROLE_DY))
        op->operands[ROLE_DX] = op->operands[ROLE_DY];
    return bytes;
}

struct launch_plan {
    struct program *program;
    struct bindings bindings[WORKERS];
};

static void run_worker(void *context, int worker)
{
    const struct launch_plan *plan = context;
    struct backend *backend = plan->program->backend;

    /* Some GPUs must not run two products at once. */
    if (worker >= backend->max_workers)
        backend->type->await(backend, STREAM_WORKERS + worker,
                             DEVICE_EVENT_FIRST_FREE + worker - 1);
    backend->type->run(plan->program, STREAM_WORKERS + worker, 0, 1, &plan->bindings[worker]);
    backend->type->record_event(backend, STREAM_WORKERS + worker, DEVICE_EVENT_FIRST_FREE + worker);
}

/* A computed weight is not there yet when a program is refreshed. */
static void refresh(struct program *program, const char *block, size_t bytes)
{
    struct backend *backend = program->backend;
    struct error error;

    if (program->ops->operands[ROLE_WEIGHT].space != SPACE_SCRATCH) {
        backend->type->refresh(program, block);
        return;
    }

    void *zeros = checked(backend->type->allocate(backend, bytes, &error));
    backend->type->refresh(program, zeros);
    backend->type->release(backend, zeros);
}

void trial_run_block(struct backend *backend, const struct op *op, bool training, char *block,
                     size_t bytes)
{
    const bool on_main = op->count > 0;
    const struct program_options options = {op, 1, on_main ? 0 : WORKERS, NULL};
    struct error error;
    struct launch_plan plan = {.program = backend->type->compile(backend, &options, &error)};
    char *copies[WORKERS];
    char *other = checked(malloc(bytes));

    assert_succeeds(plan.program, error);
    for (int worker = 0; worker < WORKERS; worker++) {
        copies[worker] = checked(backend->type->allocate(backend, bytes, &error));
        assert_succeeds(backend_upload(backend, copies[worker], block, bytes, &error) == 0, error);
        plan.bindings[worker].first_sample = TRIAL_FIRST_SAMPLE;
        plan.bindings[worker].training = training;
        for (int space = SPACE_NONE + 1; space < SPACE_COUNT; space++)
            plan.bindings[worker].spaces[space] = copies[worker];
    }

    refresh(plan.program, copies[0], bytes);
    if (!on_main)
        backend->type->each_worker(backend, WORKERS, run_worker, &plan);
    for (int worker = 0; worker < WORKERS; worker++) {
        if (on_main)
            backend->type->run(plan.program, STREAM_MAIN, 0, 1, &plan.bindings[worker]);
        else
            backend->type->await(backend, STREAM_MAIN, DEVICE_EVENT_FIRST_FREE + worker);
    }

    assert_succeeds(backend_download(backend, block, copies[0], bytes, &error) == 0, error);
    assert_succeeds(backend_download(backend, other, copies[1], bytes, &error) == 0, error);
    if (op->heads > 0 && op_has(op, ROLE_WORK))
        memcpy(other + op->operands[ROLE_WORK].offset, block + op->operands[ROLE_WORK].offset,
               op_operand_bytes(op, ROLE_WORK, backend->options.precision));
    require(memcmp(block, other, bytes) == 0, "%s: two workers disagree", op_name(op->kind));

    for (int worker = 0; worker < WORKERS; worker++)
        backend->type->release(backend, copies[worker]);
    backend->type->discard(plan.program);
    free(other);
}

static double root_mean_square(const double *values, size_t count)
{
    double squares = 0;

    for (size_t i = 0; i < count; i++)
        squares += isnan(values[i]) ? 0 : values[i] * values[i];
    return sqrt(squares / (double)count);
}

/* Of an element's size plus the tensor's root mean square. */
static double tolerance_of(const struct bench *bench, enum op_role role)
{
    static const double tolerances[] = {
        [PRECISION_FP32] = 1e-5,
        [PRECISION_TF32] = 3e-3,
        [PRECISION_BF16] = 2e-2,
        [PRECISION_FP16] = 3e-3,
    };

    if (role == ROLE_CHOICE || role == ROLE_SCALER)
        return 0;
    return tolerances[bench->precision] * MAX_OF(bench->trial->looseness, 1);
}

static void compare_result(const struct bench *bench, const struct op *op, enum op_role role)
{
    const size_t count = values_count(op, role);
    const double *expected = bench->expected[role];
    const double typical = role == ROLE_PROGRESS ? 0 : root_mean_square(expected, count);

    for (size_t i = 0; i < count; i++) {
        const double difference = fabs(bench->actual[role][i] - expected[i]);
        const bool moot = role == ROLE_CHOICE && op->relu && bench->expected[ROLE_Y][i] == 0;

        require(moot || (isnan(expected[i]) && isnan(bench->actual[role][i])) ||
                    difference <= tolerance_of(bench, role) * (fabs(expected[i]) + typical),
                "%s of %dx%dx%dx%d in %s: element %zu of role %d is %.9g, not %.9g",
                op_name(op->kind), op->in.samples, op->in.height, op->in.width, op->in.channels,
                precision_name(bench->precision), i, role, bench->actual[role][i], expected[i]);
    }
}

static void run_reference(const struct bench *bench, const struct pass *pass)
{
    struct op op = bench->trial->op;
    struct reference_call call = {
        .op = &op, .training = !bench->trial->evaluating, .first_sample = TRIAL_FIRST_SAMPLE};

    op.kind = pass->kind;
    for (int role = 0; role < ROLE_COUNT; role++) {
        if (among(pass->inputs | pass->results | bench->trial->untouched, role))
            call.at[role] = bench->expected[role];
    }
    reference_run(&call);
}

static void run_pass(struct bench *bench, const struct pass *pass)
{
    struct op op = bench->trial->op;

    op.kind = pass->kind;
    const uint64_t untouched = pass == bench->trial->passes ? bench->trial->untouched : 0;
    const size_t bytes = place_operands(bench, &op, pass->inputs | pass->results | untouched);
    char *before = memset(checked(malloc(bytes)), TRIAL_FILLER, bytes);

    /* Through the back end's type and back, so that both sides start from the same numbers. */
    for (int role = 0; role < ROLE_COUNT; role++) {
        char *place = before + op.operands[role].offset;

        if (among(pass->inputs, role)) {
            values_encode(&op, role, bench->precision, bench->expected[role], place);
            values_decode(&op, role, bench->precision, place, bench->expected[role]);
        }
    }

    char *after = memcpy(checked(malloc(bytes)), before, bytes);
    trial_run_block(bench->backend, &op, !bench->trial->evaluating, after, bytes);
    run_reference(bench, pass);

    for (int role = 0; role < ROLE_COUNT; role++) {
        const size_t offset = op.operands[role].offset;

        if (!among(pass->results, role))
            continue;
        values_decode(&op, role, bench->precision, after + offset, bench->actual[role]);
        if (role != ROLE_WORK)
            compare_result(bench, &op, role);
        memcpy(before + offset, after + offset, op_operand_bytes(&op, role, bench->precision));
    }
    require(memcmp(before, after, bytes) == 0, "%s wrote outside its results", op_name(op.kind));
    free(after);
    free(before);
}

/* The number whose gradients the later passes claim to compute. */
static double objective(const struct bench *bench)
{
    const struct pass *forward = bench->trial->passes;
    double *const *at = bench->expected;
    double total = 0;

    run_reference(bench, forward);
    if (among(forward->results, ROLE_LOSS))
        return at[ROLE_LOSS][0] * (at[ROLE_SCALER] ? at[ROLE_SCALER][SCALER_SCALE] : 1);
    for (size_t i = 0; i < extent_count(bench->trial->op.out); i++)
        total += at[ROLE_Y][i] * at[ROLE_DY][i];
    return total;
}

static void check_gradient(struct bench *bench, enum op_role role, enum op_role gradient_role)
{
    const size_t count = values_count(&bench->trial->op, role);
    const double *gradient = bench->actual[gradient_role];
    const double typical = root_mean_square(gradient, count);
    const double nudge = 1e-6;

    for (int probe = 0; probe < PROBES; probe++) {
        const size_t i = random_below(&bench->random, count);
        const double value = bench->expected[role][i];

        bench->expected[role][i] = value + nudge;
        const double above = objective(bench);
        bench->expected[role][i] = value - nudge;
        const double slope = (above - objective(bench)) / (2 * nudge);
        bench->expected[role][i] = value;

        require(fabs(slope - gradient[i]) <=
                    10 * tolerance_of(bench, role) * (fabs(slope) + typical),
                "%s: gradient %zu of role %d is %.9g, but finite differences give %.9g",
                op_name(bench->trial->op.kind), i, role, gradient[i], slope);
    }
}

static void run_passes(struct bench *bench)
{
    static const enum op_role gradients[][2] = {{ROLE_X, ROLE_DX},
                                                {ROLE_SKIP, ROLE_DSKIP},
                                                {ROLE_WEIGHT, ROLE_DWEIGHT},
                                                {ROLE_BIAS, ROLE_DBIAS}};
    const struct trial *trial = bench->trial;
    uint64_t roles = trial->untouched;
    uint64_t results = 0;

    for (size_t i = 0; i < COUNT_OF(trial->passes); i++) {
        roles |= trial->passes[i].inputs | trial->passes[i].results;
        results |= trial->passes[i].results;
    }
    for (int role = 0; role < ROLE_COUNT; role++) {
        const size_t count = among(roles, role) ? values_count(&trial->op, role) : 0;

        bench->expected[role] = count ? checked(calloc(count, sizeof(double))) : NULL;
        bench->actual[role] = count ? checked(calloc(count, sizeof(double))) : NULL;
        for (size_t i = 0; i < count; i++)
            bench->expected[role][i] = draw(bench, role, i);
    }
    if (trial->prepare)
        trial->prepare(&trial->op, bench->expected);

    for (size_t i = 0; i < COUNT_OF(trial->passes) && trial->passes[i].results; i++)
        run_pass(bench, &trial->passes[i]);

    /* Prepared inputs may sit on a kink. */
    for (size_t i = 0; i < COUNT_OF(gradients); i++) {
        if (bench->precision == PRECISION_FP32 && !trial->prepare &&
            among(results, gradients[i][1]))
            check_gradient(bench, gradients[i][0], gradients[i][1]);
    }

    for (int role = 0; role < ROLE_COUNT; role++) {
        free(bench->expected[role]);
        free(bench->actual[role]);
    }
}

void trial_run(const struct trial *given)
{
    struct trial trial = *given;

    trial.op.kind = trial.passes[0].kind;
    trial.op.layer = "the layer under test";
    const bool own_kernel = trial.op.kind != OP_CONVOLUTION && trial.op.kind != OP_LINEAR &&
                            trial.op.kind != OP_ATTENTION;

    for (int precision = PRECISION_FP32; precision <= PRECISION_FP16; precision++) {
        struct bench bench = {.trial = &trial,
                              .precision = precision,
                              .random = random_stream(1, RANDOM_TESTS, trial.op.kind, 0)};

        if ((own_kernel && precision == PRECISION_TF32) ||
            (trial.op.depth.size > 0 && precision != PRECISION_FP32))
            continue;
        bench.backend =
            own_kernel ? trial_backend_for_own_kernels(precision) : trial_backend(precision);
        if (bench.backend)
            run_passes(&bench);
        backend_destroy(bench.backend);
    }
}
