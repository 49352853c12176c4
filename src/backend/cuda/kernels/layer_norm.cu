/* Layer norm and its gradients. A warp takes a pixel, whose channels the first pass brings into the
 * cache for the others. */
#include "backend/cuda/kernels/columns.cuh"
#include "backend/cuda/kernels/warp.cuh"

template <class T> struct layer_norm_job {
    size_t rows;
    int channels;
    float epsilon;
    bool uncentred;
    const T *x;
    const T *dy;
    const T *skip; /* which is added to DX; may be NULL */
    const float *weight;
    const float *bias;
    float *means;
    float *inverses; /* of the deviations */
    T *result;       /* Y or DX */
};

/* The mean over a row of term(x). */
template <int N, class T, class Term> DEVICE float row_mean(const T *row, int channels, Term term)
{
    float total = 0;

    each_in_row<N>(channels, [&](int first) {
        const floats<N> x = load<N>(row + first);

        FOR_EACH (index, N)
            total += term(x[index]);
    });
    return warp_sum(total) / float(channels);
}

template <int N> DEVICE floats<N> normalized(floats<N> x, float mean, float inverse)
{
    FOR_EACH (index, N)
        x[index] = (x[index] - mean) * inverse;
    return x;
}

template <class T, int N> KERNEL layer_norm(layer_norm_job<T> job)
{
    const size_t row = warp_in_grid();

    if (row >= job.rows)
        return;

    const size_t start = row * job.channels;
    const T *x = job.x + start;
    const float mean =
        job.uncentred ? 0 : row_mean<N>(x, job.channels, [](float value) { return value; });
    const float variance =
        row_mean<N>(x, job.channels, [&](float value) { return (value - mean) * (value - mean); });
    const float inverse = 1 / sqrtf(variance + job.epsilon);

    each_in_row<N>(job.channels, [&](int first) {
        const floats<N> weight = load<N>(job.weight + first);
        const floats<N> bias = load<N>(job.bias + first);
        floats<N> y = normalized(load<N>(x + first), mean, inverse);

        FOR_EACH (index, N)
            y[index] = fmaf(y[index], weight[index], bias[index]);
        store(job.result + start + first, y);
    });
    if (lane_in_warp() == 0) {
        job.means[row] = mean;
        job.inverses[row] = inverse;
    }
}

template <class T, int N> KERNEL layer_norm_back(layer_norm_job<T> job)
{
    const size_t row = warp_in_grid();

    if (row >= job.rows)
        return;

    const size_t start = row * job.channels;
    const float mean = job.means[row];
    const float inverse = job.inverses[row];
    float level = 0;
    float slope = 0;

    /* Calls use(first, the normalised values, their gradients). */
    const auto each_gradient = [&](auto use) {
        each_in_row<N>(job.channels, [&](int first) {
            const floats<N> weight = load<N>(job.weight + first);
            floats<N> gradient = load<N>(job.dy + start + first);

            FOR_EACH (index, N)
                gradient[index] *= weight[index];
            use(first, normalized(load<N>(job.x + start + first), mean, inverse), gradient);
        });
    };

    each_gradient([&](int, const floats<N> &x, const floats<N> &gradient) {
        FOR_EACH (index, N) {
            level += gradient[index];
            slope = fmaf(gradient[index], x[index], slope);
        }
    });
    level = job.uncentred ? 0 : warp_sum(level) / float(job.channels);
    slope = warp_sum(slope) / float(job.channels);

    each_gradient([&](int first, const floats<N> &x, floats<N> gradient) {
        FOR_EACH (index, N)
            gradient[index] = inverse * fmaf(-x[index], slope, gradient[index] - level);
        if (job.skip)
            add_to(gradient, load<N>(job.skip + start + first));
        store(job.result + start + first, gradient);
    });
}

template <class T, int N> struct layer_norm_pack {
    pack<T, N> x;
    pack<T, N> dy;
    float mean;
    float inverse;
};

/* The partial sums of DWEIGHT, then those of DBIAS. */
template <class T, int N>
KERNEL sum_weight_gradients(tiling tiles, layer_norm_job<T> job, float *parts)
{
    floats<N> sums[2] = {};
    const auto read = [&](unsigned row) {
        const size_t at = pack_at<N>(tiles, row);

        return layer_norm_pack<T, N>{fetch<N>(job.x + at), fetch<N>(job.dy + at), job.means[row],
                                     job.inverses[row]};
    };
    const auto use = [&](unsigned, const layer_norm_pack<T, N> &held) {
        const floats<N> x = normalized(unpack(held.x), held.mean, held.inverse);
        const floats<N> gradient = unpack(held.dy);

        FOR_EACH (index, N) {
            sums[0][index] = fmaf(gradient[index], x[index], sums[0][index]);
            sums[1][index] += gradient[index];
        }
    };

    if (has_rows<N>(tiles))
        each_row<4>(tiles, read, use);
    leave_partials(tiles, sums, parts);
}

template <class T> static layer_norm_job<T> job_of(const kernel_call *call, op_role result)
{
    layer_norm_job<T> job = {};

    job.rows = extent_pixels(call->op->in);
    job.channels = call->op->in.channels;
    job.epsilon = call->op->epsilon;
    job.uncentred = call->op->uncentred;
    job.x = operand<T>(call, ROLE_X);
    job.dy = operand<T>(call, ROLE_DY);
    job.skip = operand<T>(call, ROLE_SKIP);
    job.weight = operand<float>(call, ROLE_WEIGHT);
    job.bias = operand<float>(call, ROLE_BIAS);
    job.means = operand<float>(call, ROLE_SAVED);
    job.inverses = job.means + job.rows;
    job.result = operand<T>(call, result);
    return job;
}

cudaError_t kernel_layer_norm(const kernel_call *call)
{
    return with_pack(call->element, call->op->in.channels, [&](auto item, auto wide) {
        using T = decltype(item);
        const layer_norm_job<T> job = job_of<T>(call, ROLE_Y);

        return launch(layer_norm<T, wide.value>, warp_blocks(job.rows), call->stream, job);
    });
}

template <class T, int N> static cudaError_t launch_gradients(const kernel_call *call)
{
    const layer_norm_job<T> job = job_of<T>(call, ROLE_DX);
    const tiling tiles = columns_tiling(call->op->in, N);
    const destination totals = {operand<float>(call, ROLE_DWEIGHT), job.channels,
                                operand<float>(call, ROLE_DBIAS)};
    cudaError_t status = launch(layer_norm_back<T, N>, warp_blocks(job.rows), call->stream, job);

    if (status != cudaSuccess || (!totals.first && !totals.rest))
        return status;

    status =
        launch(sum_weight_gradients<T, N>, tiles.blocks, call->stream, tiles, job, call->workspace);
    if (status != cudaSuccess)
        return status;
    return columns_finish(call->stream, 2 * job.channels, {call->workspace, int(tiles.blocks.y)},
                          totals);
}

cudaError_t kernel_layer_norm_back(const kernel_call *call)
{
    return with_pack(call->element, call->op->in.channels, [&](auto item, auto wide) {
        return launch_gradients<decltype(item), wide.value>(call);
    });
}
