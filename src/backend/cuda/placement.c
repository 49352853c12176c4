/* Which GPU a rank takes.
 *
 * A launcher may show a rank all of its node's GPUs, its own alone, or those nearest to it, and
 * numbers them from 0 in each case. So a GPU is known by its UUID: the ranks that see the same GPUs
 * take them in turn, and then all compare what they took. */
#include "backend/cuda/gpu.h"

#include "backend/cuda/cuda.h"
#include "backend/cuda/kernels/kernels.h"
#include "base/log.h"
#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What the ranks tell each other of a GPU. */
struct card {
    cudaUUID_t uuid;
    int capability;
    char processor[sizeof((struct backend *)NULL)->processor];
};

int cuda_count(const char **why)
{
    int count = 0;
    int driver = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);

    if (status == cudaSuccess && count > 0)
        return count;

    cudaDriverGetVersion(&driver);
    if (driver == 0)
        *why = "there is no NVIDIA driver";
    else if (status == cudaErrorInsufficientDriver)
        *why = "the NVIDIA driver is older than the CUDA that stint was built with";
    else if (status == cudaSuccess || status == cudaErrorNoDevice)
        *why = getenv("CUDA_VISIBLE_DEVICES") ? "CUDA_VISIBLE_DEVICES names no GPU that is here"
                                              : "the NVIDIA driver finds no GPU";
    else
        *why = cudaGetErrorString(status);
    return 0;
}

/* Collective. Every rank describes one of its GPUs, and learns of the others'. */
static int gather_cards(struct gpu *gpu, int device, struct card *cards, struct error *error)
{
    const struct cluster *cluster = gpu->backend.options.cluster;
    struct card *mine = &cards[cluster->rank];
    struct cudaDeviceProp properties = {0};

    if (GPU_CALL(gpu, cudaGetDeviceProperties, &properties, device)) {
        mine->uuid = properties.uuid;
        mine->capability = properties.major;
        snprintf(mine->processor, sizeof mine->processor, "%.80s (sm_%d%d, %d SMs)",
                 properties.name, properties.major, properties.minor,
                 properties.multiProcessorCount);
    }
    cluster_gather(cluster, cards, sizeof *cards);
    return cluster_agree(cluster, gpu_report(gpu, error), error);
}

/* How many of the first `count` cards are this one. */
static int count_same(const struct card *cards, int count, const struct card *card)
{
    int same = 0;

    for (int rank = 0; rank < count; rank++)
        same += memcmp(&cards[rank].uuid, &card->uuid, sizeof card->uuid) == 0;
    return same;
}

static int take(struct gpu *gpu, int device, struct error *error)
{
    if (!GPU_CALL(gpu, cudaSetDevice, device))
        return gpu_report(gpu, error);

    const cudaError_t status = kernel_probe();

    if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorInvalidDeviceFunction)
        return error_input(error,
                           "this stint has no code for the %s; build it with that number in "
                           "CMAKE_CUDA_ARCHITECTURES",
                           gpu->backend.processor);
    gpu_check(gpu, "loading stint's kernels", status);
    return gpu_report(gpu, error);
}

static void warn_of_mixture(const struct backend_options *options, const struct card *cards)
{
    for (int rank = 1; options->exact && rank < options->cluster->size; rank++) {
        if (strcmp(cards[rank].processor, cards[0].processor) != 0) {
            log_warning("rank 0 has an %s, but rank %d an %s, so the bits may depend on the ranks",
                        cards[0].processor, rank, cards[rank].processor);
            return;
        }
    }
}

/* The instances of a partitioned GPU have UUIDs of their own, but are one GPU to NCCL. */
static bool is_partition(const struct card *card)
{
    return strstr(card->processor, " MIG ") != NULL;
}

static void write_uuid(char *text, const struct card *card)
{
    text += sprintf(text, is_partition(card) ? "MIG" : "GPU");
    for (size_t i = 0; i < sizeof card->uuid.bytes; i++)
        text += sprintf(text, i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-%02x" : "%02x",
                        (unsigned char)card->uuid.bytes[i]);
}

static int place(struct gpu *gpu, struct card *cards, struct placement *placement,
                 struct error *error)
{
    struct backend *backend = &gpu->backend;
    const struct cluster *cluster = backend->options.cluster;
    const struct card *mine = &cards[cluster->rank];
    int visible = 1;

    GPU_CALL(gpu, cudaGetDeviceCount, &visible);
    if (gather_cards(gpu, 0, cards, error) < 0)
        return -1;

    const int device = count_same(cards, cluster->rank, mine) % visible;
    const bool some_are_idle = count_same(cards, cluster->size, mine) < visible;

    if (gather_cards(gpu, device, cards, error) < 0)
        return -1;
    memcpy(backend->processor, mine->processor, sizeof backend->processor);
    write_uuid(backend->uuid, mine);
    warn_of_mixture(&backend->options, cards);

    placement->capability = mine->capability;
    placement->sharers = count_same(cards, cluster->size, mine);
    placement->whole = !cluster_any(cluster, placement->sharers > 1 || is_partition(mine));

    snprintf(backend->reason, sizeof backend->reason, "took GPU %d of %d visible%s%s", device,
             visible, some_are_idle ? "; a rank for each would use them all" : "",
             placement->whole || cluster->size == 1
                 ? ""
                 : "; ranks share a GPU, and exchange through MPI");
    return cluster_agree(cluster, take(gpu, device, error), error);
}

int gpu_place(struct gpu *gpu, struct placement *placement, struct error *error)
{
    const struct cluster *cluster = gpu->backend.options.cluster;
    struct card *cards = memory_allocate((size_t)cluster->size, sizeof *cards, error);
    int result = cluster_agree(cluster, cards ? 0 : -1, error);

    if (result == 0 && cards)
        result = place(gpu, cards, placement, error);
    free(cards);
    return result;
}
