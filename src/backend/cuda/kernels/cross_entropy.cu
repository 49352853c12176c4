/* OP_CROSS_ENTROPY. Its rows are as long as a vocabulary, so a block takes one. */
#include "backend/cuda/kernels/warp.cuh"

template <class T> struct entropy_job {
    size_t classes;
    float scale;
    float smoothing;
    const T *x;
    const int32_t *targets;
    const loss_scaler *scaler;
    float *losses;
    T *dx;
};

template <class Use> DEVICE void each_class(size_t classes, Use use)
{
#pragma unroll 4
    for (size_t column = threadIdx.x; column < classes; column += THREADS)
        use(column);
}

template <class T> KERNEL cross_entropy(entropy_job<T> job)
{
    const auto add = [](float a, float b) { return a + b; };
    const T *x = job.x + blockIdx.x * job.classes;
    T *dx = job.dx ? job.dx + blockIdx.x * job.classes : nullptr;
    const int32_t target = job.targets[blockIdx.x];

    if (target < 0) {
        each_class(dx ? job.classes : 0, [&](size_t column) { dx[column] = T(0.0f); });
        if (threadIdx.x == 0)
            job.losses[blockIdx.x] = 0;
        return;
    }

    /* This is read before any thread can overwrite it. */
    const float chosen = size_t(target) < job.classes ? float(x[target]) : NAN;
    const float spread = job.smoothing / float(job.classes);
    float peak = -INFINITY;
    float total = 0;
    float gaps = 0;

    each_class(job.classes, [&](size_t column) { peak = fmaxf(peak, float(x[column])); });
    peak = join_block(peak, [](float a, float b) { return fmaxf(a, b); });
    each_class(job.classes, [&](size_t column) {
        total += expf(float(x[column]) - peak);
        gaps += peak - float(x[column]);
    });
    total = join_block(total, add);
    gaps = job.smoothing > 0 ? join_block(gaps, add) : 0;
    if (threadIdx.x == 0)
        job.losses[blockIdx.x] =
            logf(total) + (1 - job.smoothing) * (peak - chosen) + spread * gaps;

    const float factor = job.scale * (job.scaler ? job.scaler->scale : 1);
    const float inverse = 1 / total;

    each_class(dx ? job.classes : 0, [&](size_t column) {
        const float wanted = spread + (column == size_t(target) ? 1 - job.smoothing : 0);

        dx[column] = T((expf(float(x[column]) - peak) * inverse - wanted) * factor);
    });
}

cudaError_t kernel_cross_entropy(const kernel_call *call)
{
    const extent in = call->op->in;

    return with_type(call->element, [&](auto item) {
        using T = decltype(item);

        return launch(cross_entropy<T>, dim3(unsigned(in.samples)), call->stream,
                      entropy_job<T>{size_t(in.channels), call->op->scale, call->op->smoothing,
                                     operand<T>(call, ROLE_X), operand<int32_t>(call, ROLE_TARGET),
                                     operand<loss_scaler>(call, ROLE_SCALER),
                                     operand<float>(call, ROLE_SAMPLE_LOSS),
                                     operand<T>(call, ROLE_DX)});
    });
}
