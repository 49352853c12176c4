/* The CPU's own kernels, and what they share. Private to src/backend/cpu/.
 *
 * Kernels are vectorised across channels or elements, and never along a sum. So their bits do not
 * depend on how wide the vectors are. */
#ifndef STINT_BACKEND_CPU_KERNEL_H
#define STINT_BACKEND_CPU_KERNEL_H

#include "backend/cpu/isa.h"
#include "backend/custom.h"
#include "base/memory.h"
#include "base/thread_pool.h"
#include "base/vectorised.h"

#include <string.h>

struct range {
    size_t first;
    size_t count;
};

/* One run of an operation, or of a piece of it. Work spaces are aligned as operands are, and keep
 * nothing from one operation to the next. */
struct cpu_call {
    const struct op *op;
    int first_sample;
    void *at[ROLE_COUNT]; /* NULL where an operand is absent */
    bool training;
    bool bf16;               /* the type of activations, else fp32 */
    size_t first, end;       /* the units to do, of a kernel that has a cut */
    struct thread_team team; /* that the calling thread leads */
    void *work;              /* that thread's own */
    void *shared;            /* the team's */
    char *const *works;      /* of each member of the pool */
    struct custom_failure *failure;
};

typedef void cpu_kernel(const struct cpu_call *call);

/* The bytes that a kernel needs of a call's `work` and `shared`. */
struct room {
    size_t own;
    size_t shared;
};

/* An operation as units that can be done in any order, such as its pixels. DWEIGHT and DBIAS are
 * sums over all of them, of which a kernel gives that over its own. */
struct cut {
    size_t units;
    size_t unit_size; /* about how many elements one has */
};

typedef struct room room_rule(const struct op *op);
typedef struct cut cut_rule(const struct op *op);

/* The units of these are X's pixels. */
cpu_kernel cpu_input, cpu_activate, cpu_activate_back, cpu_gate, cpu_gate_back, cpu_layer_norm,
    cpu_layer_norm_back, cpu_average_pool_back, cpu_cross_entropy;

/* Of these, Y's pixels; X's rows of pixels; and X's rows. */
cpu_kernel cpu_average_pool;
ISA_DECLARE(cpu_kernel, cpu_max_pool);
ISA_DECLARE(cpu_kernel, cpu_max_pool_back);
cpu_kernel cpu_softmax;

cut_rule cpu_map_cut, cpu_gather_cut, cpu_dropout_cut, cpu_random_cut;
cpu_kernel cpu_dropout, cpu_map, cpu_gather, cpu_random;

/* These share their work among the team by themselves, or have little. */
cpu_kernel cpu_embed, cpu_embed_back, cpu_scatter, cpu_loss, cpu_overflow, cpu_accumulate,
    cpu_advance, cpu_sgd, cpu_adam, cpu_blend, cpu_rescale;

room_rule cpu_norm_room, cpu_reduce_room, cpu_causal_attention_room, cpu_custom_room;
cpu_kernel cpu_norm, cpu_norm_back, cpu_reduce, cpu_causal_attention, cpu_custom;

/* A sum whole, or one of its pieces on the calling thread. */
void cpu_sum(const struct sum *sum, struct thread_team team);
size_t cpu_sum_pieces(const struct sum *sum);
void cpu_sum_piece(const struct sum *sum, size_t piece);

/* Work on a long vector is cut into blocks of this many floats, whatever the threads. */
enum {
    VECTOR_BLOCK = 16384
};

/* Calls the task for each block of `count` floats, with the call for its context. */
static inline void each_block(const struct cpu_call *call, size_t count, thread_pool_task *task)
{
    thread_team_run(call->team, DIVIDE_UP(count, VECTOR_BLOCK), task, (void *)call);
}

/* For what a VECTORISED function calls, and so that a constant `bf16` folds away. */
#define INLINE static inline __attribute__((always_inline))

/* For what runs only where the processor has been found to have it. */
#define AVX2 __attribute__((target("avx2,fma")))

/* For a loop of a few turns, so that what it indexes can stay in registers. */
#define UNROLLED _Pragma("GCC unroll 16")

/* Defines a kernel from a body that takes the call and a constant `bf16`. */
#define CPU_KERNEL(name, body)                                                                     \
    VECTORISED static void name##_copies(const struct cpu_call *call)                              \
    {                                                                                              \
        if (call->bf16)                                                                            \
            body(call, true);                                                                      \
        else                                                                                       \
            body(call, false);                                                                     \
    }                                                                                              \
    void name(const struct cpu_call *call)                                                         \
    {                                                                                              \
        name##_copies(call);                                                                       \
    }

/* Kernels that keep something for each channel take this many at a time, on the stack. */
enum {
    CHANNEL_BLOCK = 512
};

/* Sums run in fp32 over this many pixels, and in fp64 over those runs. */
enum {
    PIXEL_RUN = 128
};

INLINE size_t activation_bytes(bool bf16)
{
    return element_bytes(bf16 ? ELEMENT_BF16 : ELEMENT_F32);
}

INLINE float load(const void *tensor, size_t index, bool bf16)
{
    if (!bf16)
        return ((const float *)tensor)[index];

    const uint32_t bits = (uint32_t)((const uint16_t *)tensor)[index] << 16;
    float value;

    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Rounds to nearest even. Arithmetic yields only NaNs whose payload cannot carry out. */
INLINE void store(void *tensor, size_t index, float value, bool bf16)
{
    uint32_t bits;

    memcpy(&bits, &value, sizeof bits);
    if (bf16)
        ((uint16_t *)tensor)[index] = (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
    else
        ((float *)tensor)[index] = value;
}

/* `condition ? yes : no`, in bits. Given a branch, compilers move the loads into it, and vectorise
 * them as masked loads, which are slow. */
INLINE float pick(bool condition, float yes, float no)
{
    const uint32_t mask = -(uint32_t)condition;
    uint32_t yes_bits;
    uint32_t no_bits;

    memcpy(&yes_bits, &yes, sizeof yes);
    memcpy(&no_bits, &no, sizeof no);
    yes_bits = (yes_bits & mask) | (no_bits & ~mask);
    memcpy(&yes, &yes_bits, sizeof yes);
    return yes;
}

/* ReLU for a floor of 0, nothing for one of -INFINITY. A NaN stays. */
INLINE float at_least(float value, float floor)
{
    return value < floor ? floor : value;
}

/* A sum for each channel of a block. */
struct channel_sums {
    float run[CHANNEL_BLOCK];
    double total[CHANNEL_BLOCK];
};

INLINE void end_run(float *run, double *total, int width)
{
#pragma omp simd
    for (int c = 0; c < width; c++) {
        total[c] += run[c];
        run[c] = 0;
    }
}

/* Call it after adding each pixel to `run`. */
INLINE void close_run(struct channel_sums *sums, int width, size_t pixel, size_t pixels)
{
    if ((pixel + 1) % PIXEL_RUN == 0 || pixel + 1 == pixels)
        end_run(sums->run, sums->total, width);
}

/* To the block of an operand that begins at channel `first`, unless the operand is absent. */
INLINE void store_sums(float *operand, int first, int width, const struct channel_sums *sums)
{
    for (int c = 0; operand && c < width; c++)
        operand[first + c] = (float)sums->total[c];
}

#endif
