/* What follows the gradients: the optimizer, the running statistics and the loss scale. */
#include "backend/cuda/kernels/launch.cuh"

constexpr int WIDE = WIDEST<float>;

struct sgd_rule {
    float momentum;
    float weight_decay;
    bool nesterov;
};

DEVICE bool has_overflowed(const loss_scaler *scaler)
{
    return scaler && scaler->overflow;
}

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

KERNEL sgd(size_t count, sgd_rule rule, const step_controls *controls, const loss_scaler *scaler,
           const float *gradients, float *weights, float *velocities)
{
    if (has_overflowed(scaler))
        return;

    const float rate = controls->learning_rate;
    const float unscale = scaler ? 1 / scaler->scale : 1;

    each_pack<WIDE>(count, [&](size_t first, auto wide) {
        constexpr int N = decltype(wide)::value;
        const floats<N> gradient = load<N>(gradients + first);
        floats<N> weight = load<N>(weights + first);
        floats<N> velocity = velocities ? load<N>(velocities + first) : floats<N>{};

        FOR_EACH (index, N) {
            float change = gradient[index] * unscale + rule.weight_decay * weight[index];

            if (velocities) {
                velocity[index] = rule.momentum * velocity[index] + change;
                change = rule.nesterov ? change + rule.momentum * velocity[index] : velocity[index];
            }
            weight[index] -= rate * change;
        }
        store(weights + first, weight);
        if (velocities)
            store(velocities + first, velocity);
    });
}

KERNEL blend(size_t count, float momentum, float scale, const loss_scaler *scaler,
             const float *batch, float *running)
{
    if (has_overflowed(scaler))
        return;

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

cudaError_t kernel_sgd(const kernel_call *call)
{
    const op *op = call->op;

    return launch(sgd, pack_blocks<WIDE>(op->count), call->stream, op->count,
                  sgd_rule{op->momentum, op->weight_decay, op->nesterov},
                  operand<step_controls>(call, ROLE_CONTROLS),
                  operand<loss_scaler>(call, ROLE_SCALER), operand<float>(call, ROLE_DWEIGHT),
                  operand<float>(call, ROLE_WEIGHT), operand<float>(call, ROLE_VELOCITY));
}

cudaError_t kernel_blend(const kernel_call *call)
{
    const op *op = call->op;

    return launch(blend, pack_blocks<WIDE>(op->count), call->stream, op->count, op->momentum,
                  op->scale, operand<loss_scaler>(call, ROLE_SCALER),
                  operand<float>(call, ROLE_BATCH_MEAN), operand<float>(call, ROLE_MEAN));
}

cudaError_t kernel_rescale(const kernel_call *call)
{
    return launch(rescale, dim3(1), call->stream, operand<loss_scaler>(call, ROLE_SCALER));
}
