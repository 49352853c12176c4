#include "jobs/train/shard_figures.h"

#include "train/exchange/route.h"

#include <math.h>

/* For CUDA's context, NCCL's buffers and the workspaces of cuDNN and cuBLASLt; of a small GPU, the
 * share. */
#define GPU_RESERVE_BYTES 4e9
#define GPU_RESERVE_SHARE 0.125

enum {
    NODE_GPUS = 8,
    BUCKET_BYTES = 32 << 20
};

/* In bf16 and fp16, products read a copy of all weights, or if those are sharded, of their own. */
static size_t copy_bytes(const struct resolved_run *resolved, enum shard_mode mode)
{
    const struct model *model = resolved->model;
    const enum element element = precision_element(resolved->plan_options.precision);
    size_t floats = mode == SHARD_NONE ? model->state_count : 0;

    for (int i = 0; i < model->tensor_count; i++)
        floats = MAX_OF(floats, model->tensors[i].count);
    return element == ELEMENT_F32 ? 0 : floats * element_bytes(element);
}

static double received_floats(const struct layout *layout, const struct resolved_run *resolved)
{
    const double summed = (double)resolved->model->running_end;
    const double others = 1 - 1.0 / route_parts(layout->exchange.cluster);
    const int gathers = layout->shard == SHARD_ALL ? exchange_rounds(&layout->exchange) : 1;

    return summed * exchange_incoming_share(&layout->exchange) +
           others * (layout->shard == SHARD_NONE ? summed : (double)layout->round_floats * gathers);
}

struct shard_figures shard_figures(const struct resolved_run *resolved, enum shard_mode mode,
                                   int ranks)
{
    struct shard_figures most = {0};

    /* The first rank has as many slots as any, and the last gets the most from others. */
    for (int end = 0; end < 2; end++) {
        const int rank = end * (ranks - 1);
        const struct cluster one = {
            .rank = rank, .position = rank, .size = ranks, .local_size = ranks, .nodes = 1};
        const struct layout layout = layout_plan(resolved, &one, mode, 1, BUCKET_BYTES);
        const size_t memory = layout.bytes + copy_bytes(resolved, mode);
        const size_t received = (size_t)received_floats(&layout, resolved) * sizeof(float);

        most.memory = MAX_OF(most.memory, memory);
        most.received = MAX_OF(most.received, received);
    }
    return most;
}

int shard_figures_fewest_gpus(const struct resolved_run *resolved, enum shard_mode mode,
                              double gpu_bytes)
{
    const double room = gpu_bytes - fmin(GPU_RESERVE_SHARE * gpu_bytes, GPU_RESERVE_BYTES);

    if ((double)shard_figures(resolved, mode, 1).memory <= room)
        return 1;
    if ((double)shard_figures(resolved, mode, SHARD_FIGURES_MAX_GPUS).memory > room)
        return 0;

    int gpus = 2;
    while ((double)shard_figures(resolved, mode, gpus).memory > room)
        gpus += gpus < NODE_GPUS ? 1 : NODE_GPUS;
    return gpus;
}
