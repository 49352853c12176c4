/* The losses and their gradients. A warp takes a sample. */
#include "backend/cuda/kernels/warp.cuh"

template <class T> struct loss_job {
    op_loss loss;
    int samples;
    int outputs;
    float scale;
    float smoothing;
    float delta;
    const T *x;
    const int32_t *classes; /* or else */
    const float *targets;
    const float *class_weights;
    const loss_scaler *scaler;
    float *losses;
    T *dx;         /* in training; or else */
    float *output; /* in evaluation */
};

/* A loss and its derivative, for one output. */
struct term {
    float loss;
    float slope;
};

template <class T> DEVICE float target_of(const loss_job<T> &job, size_t sample, int output)
{
    const float given = job.classes ? float(job.classes[sample] == output)
                                    : job.targets[sample * job.outputs + output];

    return ((1 - job.smoothing) * given + job.smoothing / float(job.outputs)) *
           (job.class_weights ? job.class_weights[output] : 1);
}

/* Adds up term_of(x, target) over the sample's outputs, times `weight`, and writes the results. */
template <class T, class Term>
DEVICE void add_terms(const loss_job<T> &job, size_t sample, float weight, Term term_of)
{
    const float factor = weight * job.scale * (job.scaler ? job.scaler->scale : 1);
    float loss = 0;

    for (int output = int(threadIdx.x) % WARP; output < job.outputs; output += WARP) {
        const size_t at = sample * job.outputs + output;
        const float x = static_cast<float>(job.x[at]);
        const term found = term_of(x, target_of(job, sample, output));

        loss += found.loss;
        if (job.dx)
            job.dx[at] = static_cast<T>(found.slope * factor);
        else
            job.output[at] = x;
    }

    loss = warp_sum(loss) * weight;
    if (threadIdx.x % WARP == 0)
        job.losses[sample] = loss;
}

template <class T> DEVICE void cross_entropy(const loss_job<T> &job, size_t sample)
{
    const T *row = job.x + sample * job.outputs;
    const int first = int(threadIdx.x) % WARP;
    float most = -INFINITY;
    float total = 0;
    float mass = 0;

    for (int output = first; output < job.outputs; output += WARP)
        most = fmaxf(most, static_cast<float>(row[output]));
    most = warp_max(most);

    for (int output = first; output < job.outputs; output += WARP) {
        total += expf(static_cast<float>(row[output]) - most);
        mass += target_of(job, sample, output);
    }
    total = warp_sum(total);

    const float log_total = logf(total);
    const float share = warp_sum(mass) / total;

    add_terms(job, sample, 1, [&](float x, float target) {
        return term{target != 0 ? target * (log_total - (x - most)) : 0,
                    expf(x - most) * share - target};
    });
}

DEVICE term binary_cross_entropy(float x, float target)
{
    const float small = expf(-fabsf(x));

    return {rectify(x) - x * target + log1pf(small), (x < 0 ? small : 1) / (1 + small) - target};
}

/* Of a real value's miss. A NaN stays in the loss. */
DEVICE term cost_of(op_loss loss, float delta, float miss)
{
    const float held = fminf(fmaxf(miss, -delta), delta);

    if (loss == LOSS_MSE)
        return {miss * miss, 2 * miss};
    if (loss == LOSS_L1)
        return {fabsf(miss), float((miss > 0) - (miss < 0))};
    return {held * (miss - held / 2), held};
}

template <class T> KERNEL sample_losses(loss_job<T> job)
{
    const size_t sample = size_t(blockIdx.x) * WARPS + threadIdx.x / WARP;

    if (sample >= size_t(job.samples))
        return;
    if (job.loss == LOSS_CROSS_ENTROPY) {
        cross_entropy(job, sample);
        return;
    }
    add_terms(job, sample, 1 / float(job.outputs), [&](float x, float target) {
        return job.loss == LOSS_BINARY_CROSS_ENTROPY ? binary_cross_entropy(x, target)
                                                     : cost_of(job.loss, job.delta, x - target);
    });
}

/* `weights` is NULL unless they are to be summed too. */
KERNEL total_loss(const float *losses, int samples, float scale, const int32_t *classes,
                  const float *weights, float *loss)
{
    float total = 0;
    float weight = 0;

    if (threadIdx.x >= WARP)
        return;
    for (int sample = int(threadIdx.x); sample < samples; sample += WARP) {
        total += losses[sample];
        weight += weights ? weights[classes[sample]] : 0;
    }

    total = warp_sum(total);
    weight = warp_sum(weight);
    if (threadIdx.x == 0)
        loss[0] = scale * total;
    if (threadIdx.x == 0 && weights)
        loss[1] = scale * weight;
}

template <class T> static loss_job<T> job_of(const kernel_call *call)
{
    const op *op = call->op;
    loss_job<T> job = {};

    job.loss = op->loss;
    job.samples = op->in.samples;
    job.outputs = op->in.height * op->in.width * op->in.channels;
    job.scale = op->scale;
    job.smoothing = op->smoothing;
    job.delta = op->delta;
    job.class_weights = operand<float>(call, ROLE_CLASS_WEIGHTS);
    job.x = operand<T>(call, ROLE_X);
    if (op->source == ELEMENT_I32)
        job.classes = operand<int32_t>(call, ROLE_TARGET);
    else
        job.targets = operand<float>(call, ROLE_TARGET);

    if (call->bindings->training) {
        job.scaler = operand<loss_scaler>(call, ROLE_SCALER);
        job.losses = call->workspace;
        job.dx = operand<T>(call, ROLE_DX);
    } else {
        job.losses = operand<float>(call, ROLE_SAMPLE_LOSS);
        job.output = operand<float>(call, ROLE_OUTPUT);
    }
    return job;
}

size_t loss_workspace(const op *op, element)
{
    return op->in.samples;
}

cudaError_t kernel_loss(const kernel_call *call)
{
    const int samples = call->op->in.samples;
    const cudaError_t status = with_type(call->element, [&](auto item) {
        using T = decltype(item);

        return launch(sample_losses<T>, dim3(DIVIDE_UP(samples, WARPS)), call->stream,
                      job_of<T>(call));
    });

    if (status != cudaSuccess || !call->bindings->training)
        return status;
    return launch(total_loss, dim3(1), call->stream, call->workspace, samples, call->op->scale,
                  operand<int32_t>(call, ROLE_TARGET),
                  call->op->sums_weights ? operand<float>(call, ROLE_CLASS_WEIGHTS) : nullptr,
                  operand<float>(call, ROLE_LOSS));
}
