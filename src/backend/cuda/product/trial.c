#include "backend/cuda/product/trial.h"

#include "backend/cuda/product/runtime.h"
#include "base/memory.h"

#include <math.h>
#include <stdlib.h>

/* Queueing a product costs the host tens of microseconds, which a recorded step does not pay. One
 * that takes less than this is therefore timed again, several times over in a graph. */
#define SHORT_MILLISECONDS 2.0f

enum {
    RUNS_IN_GRAPH = 4,
    GRAPH_LAUNCHES = 4
};

struct trial {
    char *memory; /* a product's tensors, then its workspace */
    cudaStream_t stream;
    cudaEvent_t start;
    cudaEvent_t end;
};

static size_t tensors_bytes(const struct op *op, enum precision precision)
{
    size_t bytes = 0;

    for (enum tensor tensor = 0; tensor < TENSOR_COUNT; tensor++)
        bytes += shape_bytes(op, tensor, precision);
    return bytes;
}

size_t trial_bytes(const struct product_options *options)
{
    size_t most = 0;

    for (const struct op *op = options->ops; op < options->ops + options->op_count; op++)
        if (op_is_product(op))
            most = MAX_OF(most, tensors_bytes(op, options->precision) +
                                    shape_workspace_limit(op, options->precision));
    return most;
}

struct trial *trial_create(const struct product_options *options, struct error *error)
{
    struct trial *trial = memory_allocate(1, sizeof *trial, error);

    if (!trial)
        return NULL;

    cudaError_t status = cudaMalloc((void **)&trial->memory, trial_bytes(options));

    if (status == cudaSuccess)
        status = cudaStreamCreateWithFlags(&trial->stream, cudaStreamNonBlocking);
    if (status == cudaSuccess)
        status = cudaEventCreate(&trial->start);
    if (status == cudaSuccess)
        status = cudaEventCreate(&trial->end);
    if (runtime_check(status, "prepare to try plans", error) == 0)
        return trial;

    trial_destroy(trial);
    return NULL;
}

void trial_destroy(struct trial *trial)
{
    if (!trial)
        return;

    if (trial->end)
        cudaEventDestroy(trial->end);
    if (trial->start)
        cudaEventDestroy(trial->start);
    if (trial->stream)
        cudaStreamDestroy(trial->stream);
    cudaFree(trial->memory);
    free(trial);
}

static enum outcome queue(const struct trial *trial, const struct plan *plan, int worker,
                          struct error *error)
{
    struct call call = {.worker = worker, .stream = trial->stream};
    char *next = trial->memory;

    for (enum tensor tensor = 0; tensor < TENSOR_COUNT; tensor++) {
        call.tensors[tensor] = next;
        next += shape_bytes(plan->op, tensor, plan->provider->precision);
    }
    call.workspace = next;
    return plan_run(plan, &call, error);
}

enum outcome trial_run(struct trial *trial, const struct plan *plan, int worker,
                       struct error *error)
{
    const size_t bytes = tensors_bytes(plan->op, plan->provider->precision);
    enum outcome outcome = runtime_check(cudaMemsetAsync(trial->memory, 0, bytes, trial->stream),
                                         "clear memory", error);

    if (outcome == OUTCOME_DONE)
        outcome = queue(trial, plan, worker, error);
    if (runtime_check(cudaStreamSynchronize(trial->stream), "finish a plan's trial", error) != 0)
        return OUTCOME_FAILED;
    return outcome;
}

static int start_clock(const struct trial *trial, struct error *error)
{
    return runtime_check(cudaEventRecord(trial->start, trial->stream), "time a plan", error);
}

static int stop_clock(const struct trial *trial, float *milliseconds, struct error *error)
{
    cudaError_t status = cudaEventRecord(trial->end, trial->stream);

    if (status == cudaSuccess)
        status = cudaEventSynchronize(trial->end);
    if (status == cudaSuccess)
        status = cudaEventElapsedTime(milliseconds, trial->start, trial->end);
    return runtime_check(status, "time a plan", error);
}

static enum outcome record(const struct trial *trial, const struct plan *plan,
                           cudaGraphExec_t *runs, struct error *error)
{
    cudaGraph_t graph = NULL;
    cudaError_t status = cudaStreamBeginCapture(trial->stream, cudaStreamCaptureModeThreadLocal);
    enum outcome outcome = OUTCOME_DONE;

    if (status == cudaSuccess) {
        for (int run = 0; run < RUNS_IN_GRAPH && outcome == OUTCOME_DONE; run++)
            outcome = queue(trial, plan, 0, error);
        status = cudaStreamEndCapture(trial->stream, &graph);
    }
    if (outcome == OUTCOME_DONE && status == cudaSuccess)
        status = cudaGraphInstantiate(runs, graph, 0);
    if (graph)
        cudaGraphDestroy(graph);

    if (outcome == OUTCOME_DONE)
        return runtime_check(status, "record a plan", error);

    /* A refusal may have broken the capture; the next kernel launch must not be blamed for it. */
    cudaGetLastError();
    return outcome;
}

static int time_graph(const struct trial *trial, cudaGraphExec_t runs, float *milliseconds,
                      struct error *error)
{
    *milliseconds = INFINITY;
    for (int launch = 0; launch < GRAPH_LAUNCHES; launch++) {
        float elapsed = 0;

        if (start_clock(trial, error) != 0 ||
            runtime_check(cudaGraphLaunch(runs, trial->stream), "time a plan", error) != 0 ||
            stop_clock(trial, &elapsed, error) != 0)
            return -1;
        *milliseconds = fminf(*milliseconds, elapsed / RUNS_IN_GRAPH);
    }
    return 0;
}

enum outcome trial_time(struct trial *trial, const struct plan *plan, float *milliseconds,
                        struct error *error)
{
    cudaGraphExec_t runs = NULL;
    enum outcome outcome = start_clock(trial, error);

    if (outcome == OUTCOME_DONE)
        outcome = queue(trial, plan, 0, error);
    if (outcome == OUTCOME_DONE)
        outcome = stop_clock(trial, milliseconds, error);
    if (outcome != OUTCOME_DONE || *milliseconds >= SHORT_MILLISECONDS)
        return outcome;

    outcome = record(trial, plan, &runs, error);
    if (outcome != OUTCOME_DONE)
        return outcome;

    outcome = time_graph(trial, runs, milliseconds, error);
    cudaGraphExecDestroy(runs);
    return outcome;
}
