/* Random numbers, and dropout, whose mask is drawn anew wherever it is needed. */
#include "backend/cpu/kernel.h"

#include <Random123/philox.h>

enum {
    WORDS = 4,     /* in a block of Philox */
    ELEMENTS = 256 /* that are drawn at a time */
};

INLINE void draw_block(uint32_t *words, uint64_t seed, uint32_t block, uint32_t sample,
                       uint64_t step)
{
    const philox4x32_key_t key = {{(uint32_t)seed, (uint32_t)(seed >> 32)}};
    const philox4x32_ctr_t counter = {{block, sample, (uint32_t)step, (uint32_t)(step >> 32)}};
    const philox4x32_ctr_t drawn = philox4x32(counter, key);

    for (int i = 0; i < WORDS; i++)
        words[i] = drawn.v[i];
}

static size_t sample_size(const struct op *op)
{
    return extent_area(op->in) * (size_t)op->in.channels;
}

/* A unit is what is drawn at a time. */
struct cut cpu_dropout_cut(const struct op *op)
{
    return (struct cut){(size_t)op->in.samples * DIVIDE_UP(sample_size(op), ELEMENTS), ELEMENTS};
}

INLINE void drop(const struct cpu_call *call, size_t sample, size_t first, size_t count, bool bf16)
{
    const struct op *op = call->op;
    const size_t start = sample * sample_size(op) + first;
    const uint64_t step = (uint64_t)((const struct step_controls *)call->at[ROLE_CONTROLS])->step;
    const uint32_t threshold = op_drop_threshold(op);
    const float scale = 1 / (1 - op->probability);
    const void *x = call->at[ROLE_X];
    void *y = call->at[ROLE_Y];
    uint32_t words[ELEMENTS];

    for (uint32_t block = 0; block < ELEMENTS / WORDS; block++)
        draw_block(words + (size_t)block * WORDS, op->seed, (uint32_t)(first / WORDS) + block,
                   (uint32_t)call->first_sample + (uint32_t)sample, step);
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        const float kept = load(x, start + i, bf16) * scale;

        store(y, start + i, words[i] < threshold ? 0 : kept, bf16);
    }
}

INLINE void dropout(const struct cpu_call *call, bool bf16)
{
    const size_t size = sample_size(call->op);
    const size_t each = DIVIDE_UP(size, ELEMENTS);

    for (size_t unit = call->first; unit < call->end; unit++) {
        const size_t first = unit % each * ELEMENTS;
        const size_t count = MIN_OF((size_t)ELEMENTS, size - first);
        const size_t offset = (unit / each * size + first) * activation_bytes(bf16);

        if (call->training)
            drop(call, unit / each, first, count, bf16);
        else if (call->at[ROLE_Y] != call->at[ROLE_X])
            memcpy((char *)call->at[ROLE_Y] + offset, (char *)call->at[ROLE_X] + offset,
                   count * activation_bytes(bf16));
    }
}

CPU_KERNEL(cpu_dropout, dropout)

struct cut cpu_random_cut(const struct op *op)
{
    return (struct cut){DIVIDE_UP((size_t)shape_count(&op->operands[ROLE_Y].view->shape), ELEMENTS),
                        ELEMENTS};
}

VECTORISED static void draw_uniform(const struct cpu_call *call)
{
    const struct step_controls *controls = call->at[ROLE_CONTROLS];
    const uint64_t step = call->training ? (uint64_t)controls->step : 0;
    const size_t size = (size_t)shape_count(&call->op->operands[ROLE_Y].view->shape);
    float *y = call->at[ROLE_Y];
    uint32_t words[ELEMENTS];

    for (size_t first = call->first * ELEMENTS; first < call->end * ELEMENTS; first += ELEMENTS) {
        const size_t count = MIN_OF((size_t)ELEMENTS, size - first);

        for (uint32_t block = 0; block < ELEMENTS / WORDS; block++)
            draw_block(words + (size_t)block * WORDS, call->op->seed,
                       (uint32_t)(first / WORDS) + block, (uint32_t)call->first_sample, step);
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            y[first + i] = (float)(int32_t)(words[i] >> 8) * 0x1p-24F;
    }
}

void cpu_random(const struct cpu_call *call)
{
    draw_uniform(call);
}
