/* The library's version and errors, its handles, and the executing of plans. */
#include "cuda/cudnn/stand_in.h"

#include <stdio.h>

#define WORKSPACE_ALIGNMENT 16

struct cudnnContext {
    cudaStream_t stream;
    bool has_run;
};

static const char *last_reason = "";

size_t cudnnGetVersion(void)
{
    const char *version = getenv("STAND_IN_CUDNN_VERSION");

    return version ? strtoul(version, NULL, 10) : CUDNN_VERSION;
}

cudnnStatus_t decline(cudnnStatus_t status, const char *reason)
{
    if (status != CUDNN_STATUS_SUCCESS)
        last_reason = reason;
    return status;
}

const char *cudnnGetErrorString(cudnnStatus_t status)
{
    switch (CUDNN_STATUS_CATEGORY(status)) {
    case CUDNN_STATUS_BAD_PARAM:
        return "CUDNN_STATUS_BAD_PARAM";
    case CUDNN_STATUS_NOT_SUPPORTED:
        return "CUDNN_STATUS_NOT_SUPPORTED";
    default:
        return "CUDNN_STATUS_EXECUTION_FAILED";
    }
}

void cudnnGetLastErrorString(char *message, size_t max_size)
{
    snprintf(message, max_size, "%s", last_reason);
    last_reason = "";
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle)
{
    expect(!emulator_is_capturing(), "a handle is created during a capture");
    *handle = stand_in_allocate(1, sizeof **handle);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle)
{
    expect(handle && !emulator_is_capturing(), "a handle is null, or destroyed during a capture");
    free(handle);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId)
{
    handle->stream = streamId;
    return CUDNN_STATUS_SUCCESS;
}

static void *bind_tensor(const struct descriptor *pack, const struct tensor *tensor)
{
    const struct setting *ids = setting_of(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    void *memory = NULL;

    for (int64_t index = 0; index < ids->count; index++)
        if (ids->integers[index] == tensor->id)
            memory = setting_of(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)->pointers[index];

    if (tensor->is_by_value) {
        expect(memory && !emulator_is_device(memory, 1), "scalar %d is not on the host",
               (int)tensor->id);
        return memory;
    }
    expect(emulator_is_device(memory, tensor_span(tensor) * element_bytes(tensor->element)),
           "tensor %d is not bound to enough device memory", (int)tensor->id);
    expect((uintptr_t)memory % tensor->alignment == 0, "tensor %d is not aligned as promised",
           (int)tensor->id);
    return memory;
}

/* Scalars are read now. */
static void bind_steps(struct job *job, const struct descriptor *pack)
{
    const struct steps *steps = job->problem.steps;

    for (int index = 0; index < steps->count; index++) {
        for (enum port port = 0; port < PORTS; port++) {
            const struct tensor *tensor = &steps->list[index].tensors[port];

            if (tensor->is_by_value)
                job->step_scalars[index][port] = *(float *)bind_tensor(pack, tensor);
            else if (tensor->alignment > 0 && !tensor->is_virtual)
                job->step_memory[index][port] = bind_tensor(pack, tensor);
        }
    }
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t executionPlan,
                                  cudnnBackendDescriptor_t variantPack)
{
    struct descriptor *plan = executionPlan;
    const struct descriptor *pack = variantPack;

    expect(plan->finalized && plan->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR &&
               pack->finalized && pack->type == CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
           "executing needs a finalized plan and variant pack");
    expect(!emulator_is_capturing() || (handle->has_run && plan->has_run),
           "the first use of a plan or a handle may allocate, but is during a capture");

    const struct engine *engine = &engines[plan->engine];
    struct job job = {
        .problem = plan->problem,
        .workspace = {.memory = setting_of(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE)->pointers[0],
                      .bytes = plan_workspace_bytes(plan)},
        .engine = engine,
        .turn = plan->turn,
    };

    if (engine->executing != CUDNN_STATUS_SUCCESS)
        return decline(engine->executing, "this engine never runs");

    expect((uintptr_t)job.workspace.memory % WORKSPACE_ALIGNMENT == 0, "a workspace is misaligned");
    if (job.problem.steps)
        bind_steps(&job, pack);
    for (enum role role = 0; role < ROLES && !job.problem.steps; role++)
        job.memory[role] = bind_tensor(pack, &job.problem.tensors[role]);
    handle->has_run = true;
    plan->has_run = true;

    if (emulator_count(job.problem.steps ? "attention calls" : "convolutions") ||
        workspace_claim(&job.workspace, handle->stream) != cudaSuccess ||
        emulator_enqueue(handle->stream, "cudnnBackendExecute", job_compute, &job, sizeof job) !=
            cudaSuccess)
        return decline(CUDNN_STATUS_EXECUTION_FAILED_CUDART, "the launch failed");
    return CUDNN_STATUS_SUCCESS;
}
