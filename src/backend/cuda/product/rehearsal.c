#include "backend/cuda/product/rehearsal.h"

#include "backend/cuda/kernels/kernels.h"
#include "backend/cuda/product/parts.h"
#include "backend/cuda/product/runtime.h"
#include "base/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Queueing a product costs the host tens of microseconds, which a recorded step does not pay. One
 * that takes less than this is therefore timed again, several times over in a graph. */
#define SHORT_MILLISECONDS 2.0f

enum {
    RUNS_IN_GRAPH = 4,
    GRAPH_LAUNCHES = 4,
    REPEATS = 4
};

struct rehearsal {
    char *memory; /* a product's tensors, the digests of each repeat, then its workspace */
    const struct op *filled; /* whose inputs it holds, or NULL */
    cudaStream_t stream;
    cudaEvent_t start;
    cudaEvent_t end;
};

static size_t tensors_bytes(const struct op *op, enum precision precision)
{
    size_t bytes = 0;

    for (enum product_tensor tensor = 0; tensor < TENSOR_COUNT; tensor++)
        bytes += shape_bytes(op, tensor, precision);
    return bytes;
}

/* Of one run's tensors, of which several may be results. */
static size_t digest_bytes(const struct op *op, enum precision precision)
{
    return kernel_digest_count(tensors_bytes(op, precision)) * sizeof(uint64_t);
}

static size_t workspace_offset(const struct op *op, enum precision precision)
{
    return tensors_bytes(op, precision) + REPEATS * digest_bytes(op, precision);
}

size_t rehearsal_bytes(const struct product_options *options)
{
    size_t most = 0;

    for (const struct op *op = options->ops; op < options->ops + options->op_count; op++) {
        struct op parts[MAX_PARTS];
        const int count = product_parts(op, parts);

        for (const struct op *part = parts; part < parts + count; part++)
            most = MAX_OF(most, workspace_offset(part, options->precision) +
                                    shape_workspace_limit(part, options->precision));
    }
    return most;
}

struct rehearsal *rehearsal_create(const struct product_options *options, struct error *error)
{
    struct rehearsal *rehearsal = memory_allocate(1, sizeof *rehearsal, error);

    if (!rehearsal)
        return NULL;

    cudaError_t status = cudaMalloc((void **)&rehearsal->memory, rehearsal_bytes(options));

    if (status == cudaSuccess)
        status = cudaStreamCreateWithFlags(&rehearsal->stream, cudaStreamNonBlocking);
    if (status == cudaSuccess)
        status = cudaEventCreate(&rehearsal->start);
    if (status == cudaSuccess)
        status = cudaEventCreate(&rehearsal->end);
    if (runtime_check(status, "prepare to try plans", error) == 0)
        return rehearsal;

    rehearsal_destroy(rehearsal);
    return NULL;
}

void rehearsal_destroy(struct rehearsal *rehearsal)
{
    if (!rehearsal)
        return;

    if (rehearsal->end)
        cudaEventDestroy(rehearsal->end);
    if (rehearsal->start)
        cudaEventDestroy(rehearsal->start);
    if (rehearsal->stream)
        cudaStreamDestroy(rehearsal->stream);
    cudaFree(rehearsal->memory);
    free(rehearsal);
}

static struct call call_for(const struct rehearsal *rehearsal, const struct product_plan *plan,
                            int worker)
{
    const enum precision precision = plan->provider->precision;
    struct call call = {.worker = worker,
                        .stream = rehearsal->stream,
                        .workspace = rehearsal->memory + workspace_offset(plan->op, precision),
                        .scale = plan->op->scale};
    char *next = rehearsal->memory;

    for (enum product_tensor tensor = 0; tensor < TENSOR_COUNT; tensor++) {
        call.tensors[tensor] = next;
        next += shape_bytes(plan->op, tensor, precision);
    }
    return call;
}

static enum outcome queue(const struct rehearsal *rehearsal, const struct product_plan *plan,
                          int worker, struct error *error)
{
    const struct call call = call_for(rehearsal, plan, worker);

    return plan_run(plan, &call, error);
}

/* Zeros would hide the order of a sum. The padding is filled too, since the digest covers it. */
static int fill(struct rehearsal *rehearsal, const struct product_plan *plan, struct error *error)
{
    const enum precision precision = plan->provider->precision;
    const struct call call = call_for(rehearsal, plan, 0);
    cudaError_t status = cudaSuccess;

    if (rehearsal->filled == plan->op)
        return 0;

    for (enum product_tensor tensor = 0; tensor < TENSOR_COUNT && status == cudaSuccess; tensor++) {
        const enum element element = shape_tensor(plan->op, tensor, precision).element;
        const size_t count = shape_bytes(plan->op, tensor, precision) / element_bytes(element);

        if (count > 0)
            status =
                kernel_fill_randomly(call.stream, call.tensors[tensor], element, count, tensor, 1);
    }
    rehearsal->filled = plan->op;
    return runtime_check(status, "make data to try a plan on", error);
}

static enum outcome finish(const struct rehearsal *rehearsal, enum outcome outcome,
                           struct error *error)
{
    if (runtime_check(cudaStreamSynchronize(rehearsal->stream), "finish a plan's rehearsal",
                      error) != 0)
        return OUTCOME_FAILED;
    return outcome;
}

enum outcome rehearsal_run(struct rehearsal *rehearsal, const struct product_plan *plan, int worker,
                           struct error *error)
{
    enum outcome outcome = fill(rehearsal, plan, error);

    if (outcome == OUTCOME_DONE)
        outcome = queue(rehearsal, plan, worker, error);
    return finish(rehearsal, outcome, error);
}

enum outcome rehearsal_repeat(struct rehearsal *rehearsal, const struct product_plan *plan,
                              bool *repeats, struct error *error)
{
    const enum precision precision = plan->provider->precision;
    const struct call call = call_for(rehearsal, plan, 0);
    const size_t bytes = digest_bytes(plan->op, precision);
    char *digests = rehearsal->memory + tensors_bytes(plan->op, precision);
    char *copy = memory_allocate(REPEATS, bytes, error);
    enum outcome outcome = copy ? fill(rehearsal, plan, error) : OUTCOME_FAILED;

    for (size_t run = 0; run < REPEATS && outcome == OUTCOME_DONE; run++) {
        outcome = plan_run(plan, &call, error);
        if (outcome == OUTCOME_DONE)
            outcome =
                runtime_check(kernel_digest(call.stream, (uint64_t *)(digests + run * bytes),
                                            rehearsal->memory, tensors_bytes(plan->op, precision)),
                              "hash a plan's result", error);
    }
    if (outcome == OUTCOME_DONE)
        outcome = runtime_check(
            cudaMemcpyAsync(copy, digests, REPEATS * bytes, cudaMemcpyDeviceToHost, call.stream),
            "read a plan's result", error);

    outcome = finish(rehearsal, outcome, error);
    *repeats = copy && memcmp(copy, copy + bytes, (REPEATS - 1) * bytes) == 0;
    free(copy);
    return outcome;
}

static int start_clock(const struct rehearsal *rehearsal, struct error *error)
{
    return runtime_check(cudaEventRecord(rehearsal->start, rehearsal->stream), "time a plan",
                         error);
}

static int stop_clock(const struct rehearsal *rehearsal, float *milliseconds, struct error *error)
{
    cudaError_t status = cudaEventRecord(rehearsal->end, rehearsal->stream);

    if (status == cudaSuccess)
        status = cudaEventSynchronize(rehearsal->end);
    if (status == cudaSuccess)
        status = cudaEventElapsedTime(milliseconds, rehearsal->start, rehearsal->end);
    return runtime_check(status, "time a plan", error);
}

static enum outcome record(const struct rehearsal *rehearsal, const struct product_plan *plan,
                           cudaGraphExec_t *runs, struct error *error)
{
    cudaGraph_t graph = NULL;
    cudaError_t status =
        cudaStreamBeginCapture(rehearsal->stream, cudaStreamCaptureModeThreadLocal);
    enum outcome outcome = OUTCOME_DONE;

    if (status == cudaSuccess) {
        for (int run = 0; run < RUNS_IN_GRAPH && outcome == OUTCOME_DONE; run++)
            outcome = queue(rehearsal, plan, 0, error);
        status = cudaStreamEndCapture(rehearsal->stream, &graph);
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

static int time_graph(const struct rehearsal *rehearsal, cudaGraphExec_t runs, float *milliseconds,
                      struct error *error)
{
    *milliseconds = INFINITY;
    for (int launch = 0; launch < GRAPH_LAUNCHES; launch++) {
        float elapsed = 0;

        if (start_clock(rehearsal, error) != 0 ||
            runtime_check(cudaGraphLaunch(runs, rehearsal->stream), "time a plan", error) != 0 ||
            stop_clock(rehearsal, &elapsed, error) != 0)
            return -1;
        *milliseconds = fminf(*milliseconds, elapsed / RUNS_IN_GRAPH);
    }
    return 0;
}

enum outcome rehearsal_time(struct rehearsal *rehearsal, const struct product_plan *plan,
                            float *milliseconds, struct error *error)
{
    cudaGraphExec_t runs = NULL;
    enum outcome outcome = start_clock(rehearsal, error);

    if (outcome == OUTCOME_DONE)
        outcome = queue(rehearsal, plan, 0, error);
    if (outcome == OUTCOME_DONE)
        outcome = stop_clock(rehearsal, milliseconds, error);
    if (outcome != OUTCOME_DONE || *milliseconds >= SHORT_MILLISECONDS)
        return outcome;

    outcome = record(rehearsal, plan, &runs, error);
    if (outcome != OUTCOME_DONE)
        return outcome;

    outcome = time_graph(rehearsal, runs, milliseconds, error);
    cudaGraphExecDestroy(runs);
    return outcome;
}
