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

static void sum_piece(void *context, size_t piece, int member)
{
    const struct sum *sum = context;
    const size_t end = MIN_OF((piece + 1) * VECTOR_BLOCK, sum->count);

    (void)member;
    for (size_t first = piece * VECTOR_BLOCK; first < end; first += BLOCK)
        sum_block(sum, first, MIN_OF(BLOCK, end - first));
}

void cpu_sum(const struct sum *sum, struct team *team)
{
    team_run(team, INT_MAX, DIVIDE_UP(sum->count, VECTOR_BLOCK), sum_piece, (void *)sum);
}
