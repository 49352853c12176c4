/* stint's own kernels, as the host side in C launches them. Each function only queues work on a
 * stream, which may be capturing. No kernel uses atomics, and the order of every sum follows from
 * the shapes alone, so a result has the same bits on any stream and any GPU.
 *
 * A new operation is a .cu file here, a line below, and a row in kernel_table.c. */
#ifndef STINT_BACKEND_CUDA_KERNELS_KERNELS_H
#define STINT_BACKEND_CUDA_KERNELS_KERNELS_H

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "backend/backend.h"

/* Kernels count pixels in 32 bits, and elements in 64. */
#define KERNEL_MAX_PIXELS ((size_t)INT32_MAX)

struct kernel_call {
    const struct op *op;
    const struct bindings *bindings;
    enum element element; /* of the activations */
    float *workspace;     /* the stream's own, of the size that the operation asked for */
    cudaStream_t stream;
};

typedef cudaError_t kernel_launcher(const struct kernel_call *call);

kernel_launcher kernel_input;
kernel_launcher kernel_activate, kernel_activate_back;
kernel_launcher kernel_gate, kernel_gate_back;
kernel_launcher kernel_norm, kernel_norm_back;
kernel_launcher kernel_layer_norm, kernel_layer_norm_back;
kernel_launcher kernel_max_pool, kernel_max_pool_back;
kernel_launcher kernel_average_pool, kernel_average_pool_back;
kernel_launcher kernel_dropout;
kernel_launcher kernel_embed, kernel_embed_back;
kernel_launcher kernel_loss;
kernel_launcher kernel_advance, kernel_sgd, kernel_adam;
kernel_launcher kernel_overflow, kernel_accumulate, kernel_blend, kernel_rescale;

kernel_launcher kernel_map, kernel_map_copy;
kernel_launcher kernel_reduce, kernel_cumsum;
kernel_launcher kernel_gather, kernel_scatter, kernel_sorted_scatter;
kernel_launcher kernel_matmul, kernel_small_matmul;
kernel_launcher kernel_softmax, kernel_softmax_back;
kernel_launcher kernel_causal_attention, kernel_causal_attention_back;
kernel_launcher kernel_cross_entropy;
kernel_launcher kernel_random;

/* Whether a kernel can compute an operation of its kind, and is meant to. */
typedef bool kernel_supports(const struct op *op, enum precision precision);

kernel_supports map_is_copy;
kernel_supports reduce_supports;
kernel_supports gather_supports;
kernel_supports sorted_scatter_supports;
kernel_supports matmul_is_small;

/* How many floats of workspace an operation needs. */
typedef size_t kernel_workspace(const struct op *op, enum element element);

kernel_workspace columns_workspace; /* for up to two sums by channel */
kernel_workspace loss_workspace, causal_attention_back_workspace;
kernel_workspace reduce_workspace, cumsum_workspace, sorted_scatter_workspace;

cudaError_t kernel_sum(cudaStream_t stream, const struct sum *sum);

/* Between fp32 and bf16 or fp16, either way. Both pointers are aligned to 16 bytes. */
cudaError_t kernel_convert(cudaStream_t stream, void *to, enum element to_element, const void *from,
                           enum element from_element, size_t count);

/* Values from -`amplitude` to `amplitude`, which depend on the key and their index alone. */
cudaError_t kernel_fill_randomly(cudaStream_t stream, void *x, enum element type, size_t count,
                                 uint64_t key, float amplitude);

/* Hashes whole 32-bit words into kernel_digest_count() digests, in device memory. */
size_t kernel_digest_count(size_t bytes);
cudaError_t kernel_digest(cudaStream_t stream, uint64_t *digests, const void *memory, size_t bytes);

/* Sums of squares over some elements: of one array minus another, and of that other. */
struct distance {
    float misses;
    float squares;
};

enum {
    MAX_DISTANCES = 1 << 16
};

/* Gives kernel_distance_count() of those, in device memory, which between them cover the arrays. */
size_t kernel_distance_count(size_t count);
cudaError_t kernel_distance(cudaStream_t stream, struct distance *distances, const void *actual,
                            const void *expected, enum element type, size_t count);

/* Fails if this build has no code that the current GPU can run. */
cudaError_t kernel_probe(void);

#ifdef __cplusplus
}
#endif

#endif
