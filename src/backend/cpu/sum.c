/* The tree's sums, a cache-sized block at a time, so that each term is read once. */
#include "backend/cpu/kernel.h"

enum {
    BLOCK = 1024
};

VECTORISED static void sum_block(const struct sum *sum, size_t first, size_t count)
{
    float partial[SUM_MAX_DEPTH][BLOCK];
    const float *stack[SUM_MAX_DEPTH];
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

size_t cpu_sum_pieces(const struct sum *sum)
{
    return DIVIDE_UP(sum->count, VECTOR_BLOCK);
}

void cpu_sum_piece(const struct sum *sum, size_t piece)
{
    const size_t end = MIN_OF((piece + 1) * VECTOR_BLOCK, sum->count);

    for (size_t first = piece * VECTOR_BLOCK; first < end; first += BLOCK)
        sum_block(sum, first, MIN_OF(BLOCK, end - first));
}

static void sum_piece(void *sum, size_t piece, int member)
{
    (void)member;
    cpu_sum_piece(sum, piece);
}

void cpu_sum(const struct sum *sum, struct thread_team team)
{
    thread_team_run(team, cpu_sum_pieces(sum), sum_piece, (void *)sum);
}
