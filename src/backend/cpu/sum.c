/* The tree's sums, a cache-sized block at a time, so that each term is read once. */
#include "backend/cpu/kernel.h"

enum {
    BLOCK = 1024
};

VECTORISED static void sum_block(const struct sum *sum, size_t first, size_t count)
{
    float partial[SUM_MOST_DEPTH][BLOCK];
    const float *stack[SUM_MOST_DEPTH];
    int depth = 0;

    for (int term = 0; term < sum->term_count; term++) {
        stack[depth++] = sum->terms[term] + first;

        for (int fold = 0; fold < sum->folds[term] && depth > 1; fold++) {
            const float *upper = stack[--depth];
            const float *lower = stack[depth - 1];
            const bool last = term + 1 == sum->term_count && depth == 1;
            float *out = last ? sum->out + first : partial[depth - 1];

#pragma omp simd
            for (size_t i = 0; i < count; i++)
                out[i] = lower[i] + upper[i];
            stack[depth - 1] = out;
        }
    }

    if (sum->term_count == 1 && sum->out != sum->terms[0])
        memcpy(sum->out + first, sum->terms[0] + first, count * sizeof(float));
}

void cpu_sum(const struct sum *sum, int threads)
{
#pragma omp parallel for num_threads(threads) schedule(static) if (sum->count > 16 * BLOCK)
    for (size_t first = 0; first < sum->count; first += BLOCK)
        sum_block(sum, first, MIN_OF(BLOCK, sum->count - first));
}
