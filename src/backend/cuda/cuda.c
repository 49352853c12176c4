/* Makes and destroys the GPU back end. */
#include "backend/cuda/cuda.h"

#include "backend/cuda/exchange.h"
#include "backend/cuda/kernels/kernels.h"
#include "backend/cuda/product/libraries.h"
#include "base/memory.h"
#include "base/text.h"

#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_PATIENCE 600 /* seconds */

/* Enough to fill the network, and few enough for ResNet-50 to exchange four fifths of its gradients
 * behind the backward pass. */
#define BUCKET_BYTES ((size_t)24 << 20)

/* For what is allocated behind stint's back: libraries' code, graphs, and NCCL's connections. */
#define MAX_RESERVE ((size_t)2 << 30)

static void gpu_sum(struct backend *backend, int stream, const struct sum *sum)
{
    struct gpu *gpu = gpu_of(backend);

    GPU_CALL(gpu, kernel_sum, gpu->streams[stream], sum);
}

static void gpu_transfer(struct backend *backend, const struct transfer *transfers, size_t count)
{
    struct gpu *gpu = gpu_of(backend);

    if (gpu->exchange)
        gpu->exchange->type->transfer(gpu, transfers, count);
}

static void gpu_gather(struct backend *backend, float *parts, size_t count)
{
    struct gpu *gpu = gpu_of(backend);

    if (gpu->exchange && count > 0)
        gpu->exchange->type->gather(gpu, parts, count);
}

static void gpu_all_reduce(struct backend *backend, float *values, size_t count)
{
    struct gpu *gpu = gpu_of(backend);

    if (gpu->exchange && count > 0)
        gpu->exchange->type->all_reduce(gpu, values, count);
}

static void gpu_destroy(struct backend *backend)
{
    struct gpu *gpu = gpu_of(backend);

    if (gpu->lending)
        gpu_drain(gpu);
    gpu_forget_recordings(gpu);
    if (gpu->exchange)
        gpu->exchange->type->destroy(gpu);
    gpu_close_streams(gpu);
    free(gpu);
}

static void gpu_label(const char *name)
{
    if (name)
        nvtxRangePushA(name);
    else
        nvtxRangePop();
}

static const struct backend_type gpu_type = {
    .name = "cuda",
    .destroy = gpu_destroy,
    .allocate = gpu_allocate,
    .release = gpu_release,
    .allocate_host = gpu_allocate_host,
    .release_host = gpu_release_host,
    .copy_in = gpu_copy_in,
    .copy_out = gpu_copy_out,
    .program_bytes = gpu_program_bytes,
    .compile = gpu_compile,
    .discard = gpu_discard,
    .plans = gpu_plans,
    .refresh = gpu_refresh,
    .run = gpu_run,
    .sum = gpu_sum,
    .each_worker = gpu_each_worker,
    .record_event = gpu_record_event,
    .await = gpu_await,
    .wait = gpu_wait,
    .replay = gpu_replay,
    .transfer = gpu_transfer,
    .gather = gpu_gather,
    .all_reduce = gpu_all_reduce,
    .label = gpu_label,
};

static struct gpu *create_empty(const struct backend_options *options, struct error *error)
{
    const char *timeout = getenv("STINT_GPU_TIMEOUT");
    int64_t patience = DEFAULT_PATIENCE;

    if (timeout && (!text_to_integer(timeout, &patience) || patience < 1)) {
        error_describe(error, STINT_BAD_INPUT,
                       "STINT_GPU_TIMEOUT is '%s'; set it to a whole number of seconds, such as %d",
                       timeout, DEFAULT_PATIENCE);
        return NULL;
    }

    struct gpu *gpu = memory_allocate(1, sizeof *gpu, error);
    if (!gpu)
        return NULL;

    gpu->patience = (double)patience;
    gpu->backend = (struct backend){
        .type = &gpu_type,
        .options = *options,
        .max_workers = GPU_MAX_WORKERS,
        .lag = 1,
        .bucket_bytes = BUCKET_BYTES,
    };
    return gpu;
}

static int open_device(struct gpu *gpu, int capability, struct error *error)
{
    struct backend *backend = &gpu->backend;
    const size_t used = strlen(backend->reason);

    gpu->capability = capability;
    gpu_open_streams(gpu);
    if (gpu_report(gpu, error) < 0 ||
        products_libraries(backend->libraries, sizeof backend->libraries, error) < 0)
        return -1;

    if (!products_may_overlap(capability)) {
        backend->max_workers = 1;
        snprintf(backend->reason + used, sizeof backend->reason - used,
                 "; one stream, as this cuBLAS is unsafe on several here");
    }
    return 0;
}

static int measure_memory(struct gpu *gpu, int sharers, struct error *error)
{
    size_t available = 0;
    size_t total = 0;

    GPU_CALL(gpu, cudaMemGetInfo, &available, &total);
    available /= (size_t)sharers;
    gpu->backend.free_bytes = available - MIN_OF(available / 8, MAX_RESERVE);
    return gpu_report(gpu, error);
}

/* Collective. */
static int start(struct gpu *gpu, struct error *error)
{
    const struct cluster *cluster = gpu->backend.options.cluster;
    struct placement placement = {.sharers = 1};

    if (gpu_place(gpu, &placement, error) < 0 ||
        cluster_agree(cluster, open_device(gpu, placement.capability, error), error) < 0)
        return -1;
    if ((cluster->size > 1 || gpu->backend.options.exchanges_alone) &&
        (placement.whole ? nccl_start : staged_start)(gpu, error) < 0)
        return -1;
    return cluster_agree(cluster, measure_memory(gpu, placement.sharers, error), error);
}

struct backend *cuda_create(const struct backend_options *options, struct error *error)
{
    struct gpu *gpu = create_empty(options, error);

    if (cluster_agree(options->cluster, gpu ? 0 : -1, error) < 0 || !gpu) {
        free(gpu);
        return NULL;
    }
    if (start(gpu, error) < 0) {
        /* Another rank's failure is this one's too: it must abort NCCL, and not wait for peers. */
        gpu_keep(gpu, error);
        gpu_destroy(&gpu->backend);
        return NULL;
    }
    return &gpu->backend;
}

int cuda_missing_libraries(const char *files[BACKEND_MAX_LIBRARIES])
{
    int count = products_missing_libraries(files);

    if (!nccl_can_load())
        files[count++] = NCCL_FILE;
    return count;
}
