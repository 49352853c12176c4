/* What follows the gradients, beside the optimizer: running means and the loss scale. */
#include "backend/cuda/kernels/launch.cuh"

#include "backend/optimizer_rule.h"

constexpr int WIDE = WIDEST<float>;

/* Threads that race to set the flag all store the same value. */
KERNEL find_overflow(size_t count, const float *gradients, loss_scaler *scaler)
{
    each_pack<WIDE>(count, [&](size_t first, auto wide) {
        constexpr int N = decltype(wide)::value;
        const floats<N> gradient = load<N>(gradients + first);
        bool finite = true;

        FOR_EACH (index, N)
            finite = finite && isfinite(gradient[index]);
        if (!finite)
            scaler->overflow = 1;
    });
}

KERNEL accumulate(size_t count, float scale, bool clear, const float *loss, const float *gradients,
                  float *sums)
{
    const float factor = scale * unscaling_of(nullptr, loss);

    each_pack<WIDE>(count, [&](size_t first, auto wide) {
        constexpr int N = decltype(wide)::value;
        const floats<N> gradient = load<N>(gradients + first);
        floats<N> sum = load<N>(sums + first);

        FOR_EACH (index, N)
            sum[index] = (clear ? 0 : sum[index]) + factor * gradient[index];
        store(sums + first, sum);
    });
}

KERNEL blend(size_t count, float momentum, float scale, const loss_scaler *scaler,
             const optimizer_progress *progress, const float *batch, float *running)
{
    if (skips_step(scaler))
        return;

    momentum = blend_momentum(momentum, progress);
    each_pack<WIDE>(count, [&](size_t first, auto wide) {
        constexpr int N = decltype(wide)::value;
        const floats<N> fresh = load<N>(batch + first);
        floats<N> mean = load<N>(running + first);

        FOR_EACH (index, N)
            mean[index] += momentum * (scale * fresh[index] - mean[index]);
        store(running + first, mean);
    });
}

KERNEL rescale(loss_scaler *scaler)
{
    if (threadIdx.x > 0)
        return;

    if (scaler->overflow)
        *scaler = {scaler->scale / 2, 0, 0};
    else if (++scaler->good_steps >= SCALER_GROWTH_STEPS)
        *scaler = {isfinite(2 * scaler->scale) ? 2 * scaler->scale : scaler->scale, 0, 0};
}

cudaError_t kernel_overflow(const kernel_call *call)
{
    return launch(find_overflow, pack_blocks<WIDE>(call->op->count), call->stream, call->op->count,
                  operand<float>(call, ROLE_DWEIGHT), operand<loss_scaler>(call, ROLE_SCALER));
}

cudaError_t kernel_accumulate(const kernel_call *call)
{
    const op *op = call->op;

    return launch(accumulate, pack_blocks<WIDE>(op->count), call->stream, op->count, op->scale,
                  op->clear, operand<float>(call, ROLE_LOSS), operand<float>(call, ROLE_DWEIGHT),
                  operand<float>(call, ROLE_WEIGHT));
}

cudaError_t kernel_blend(const kernel_call *call)
{
    const op *op = call->op;

    return launch(blend, pack_blocks<WIDE>(op->count), call->stream, op->count, op->momentum,
                  op->scale, operand<loss_scaler>(call, ROLE_SCALER),
                  operand<optimizer_progress>(call, ROLE_PROGRESS),
                  operand<float>(call, ROLE_BATCH_MEAN), operand<float>(call, ROLE_MEAN));
}

cudaError_t kernel_rescale(const kernel_call *call)
{
    return launch(rescale, dim3(1), call->stream, operand<loss_scaler>(call, ROLE_SCALER));
}
