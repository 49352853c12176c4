/* Attention's softmax and its gradient. A warp takes a row, which the first pass brings into the
 * cache for the others. */
#include "backend/cuda/kernels/heads.h"
#include "backend/cuda/kernels/warp.cuh"

struct scoring {
    size_t rows;
    int length; /* of a row, padding included */
    int tokens;
    float scale;
};

/* `saved` may be NULL. */
template <class T> KERNEL softmax(scoring shape, const float *scores, T *attention, float *saved)
{
    constexpr int N = WIDEST<T>;
    const size_t start = warp_in_grid() * shape.length;
    float most = -INFINITY;
    float total = 0;

    if (warp_in_grid() >= shape.rows)
        return;

    const auto scores_at = [&](int first) {
        floats<N> score = load<N>(scores + start + first);

        FOR_EACH (index, N)
            score[index] = first + index < shape.tokens ? score[index] : -INFINITY;
        return score;
    };
    const auto weight_of = [&](float score) { return expf((score - most) * shape.scale); };

    each_in_row<N>(shape.length, [&](int first) {
        const floats<N> score = scores_at(first);

        FOR_EACH (index, N)
            most = fmaxf(most, score[index]);
    });
    most = warp_max(most);

    each_in_row<N>(shape.length, [&](int first) {
        const floats<N> score = scores_at(first);

        FOR_EACH (index, N)
            total += weight_of(score[index]);
    });

    total = warp_sum(total);

    const float share = 1 / total;

    if (saved && lane_in_warp() == 0)
        saved[warp_in_grid()] = fmaf(most, shape.scale, logf(total));
    each_in_row<N>(shape.length, [&](int first) {
        floats<N> result = scores_at(first);

        FOR_EACH (index, N)
            result[index] = weight_of(result[index]) * share;
        store(attention + start + first, result);
    });
}

/* Padding has no weight in ATTENTION, and so gets no gradient. */
template <class T>
KERNEL softmax_back(scoring shape, const T *attention, const float *dattention, T *dscores)
{
    constexpr int N = WIDEST<T>;
    const size_t start = warp_in_grid() * shape.length;
    float level = 0;

    if (warp_in_grid() >= shape.rows)
        return;

    each_in_row<N>(shape.length, [&](int first) {
        const floats<N> weight = load<N>(attention + start + first);
        const floats<N> gradient = load<N>(dattention + start + first);

        FOR_EACH (index, N)
            level = fmaf(weight[index], gradient[index], level);
    });
    level = warp_sum(level);

    each_in_row<N>(shape.length, [&](int first) {
        const floats<N> weight = load<N>(attention + start + first);
        floats<N> gradient = load<N>(dattention + start + first);

        FOR_EACH (index, N)
            gradient[index] = (gradient[index] - level) * (weight[index] * shape.scale);
        store(dscores + start + first, gradient);
    });
}

static scoring scoring_of(const op *op)
{
    const int depth = op->out.channels / op->heads;

    return {extent_pixels(op->in) * op->heads, int(op_attention_row(op)), int(extent_area(op->in)),
            1 / sqrtf(float(depth))};
}

cudaError_t kernel_attention_softmax(const kernel_call *call)
{
    const scoring shape = scoring_of(call->op);

    return with_type(call->element, [&](auto item) {
        using T = decltype(item);

        return launch(softmax<T>, warp_blocks(shape.rows), call->stream, shape,
                      operand<float>(call, ROLE_WORK), operand<T>(call, ROLE_ATTENTION),
                      call->op->kind == OP_ATTENTION ? operand<float>(call, ROLE_SAVED) : nullptr);
    });
}

cudaError_t kernel_attention_softmax_back(const kernel_call *call)
{
    const scoring shape = scoring_of(call->op);
    void *dscores = operand<char>(call, ROLE_WORK) + op_attention_scores_bytes(call->op);

    return with_type(call->element, [&](auto item) {
        using T = decltype(item);

        return launch(softmax_back<T>, warp_blocks(shape.rows), call->stream, shape,
                      operand<T>(call, ROLE_ATTENTION), operand<float>(call, ROLE_WORK),
                      static_cast<T *>(dscores));
    });
}
