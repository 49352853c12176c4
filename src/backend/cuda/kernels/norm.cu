/* Batch norm, fused with the residual add, the ReLU and the 2x2 pool that may follow it. */
#include "backend/cuda/kernels/columns.cuh"

constexpr int GUESSES = 8;

enum {
    MEAN,
    FACTOR,
    OFFSET,
    COEFFICIENTS
};

template <class T> struct norm_job {
    extent in;
    extent out;
    unsigned rows; /* of X */
    float epsilon;
    bool relu;
    partials parts; /* none if the running statistics are used */
    const T *x;
    const T *skip;
    const float *weight;
    const float *bias;
    float *mean; /* the batch's, to write, or the running ones, to read */
    float *variance;
    float *saved; /* NULL in evaluation */
    T *y;
    uint8_t *choice;
    uint8_t *mask; /* NULL in evaluation */
};

/* The mean of a few rows. Values and squares are summed as distances from it, so that the variance
 * does not cancel away when the mean is far from zero, and yet partial sums simply add. */
template <int N, class T> DEVICE floats<N> guess_mean(const norm_job<T> &job, int channel)
{
    floats<N> guess = {};

    FOR_EACH (turn, GUESSES) {
        /* The fractions are multiples of the golden ratio, and so fall on no image's border. */
        const uint32_t fraction = uint32_t(turn + 1) * 0x9e3779b9u;
        const size_t row = uint64_t(job.rows) * fraction >> 32;
        const floats<N> x = load<N>(job.x + row * job.in.channels + channel);

        FOR_EACH (index, N)
            guess[index] += x[index] * (1.0f / GUESSES);
    }
    return guess;
}

template <class T, int N> KERNEL sum_moments(tiling tiles, norm_job<T> job)
{
    floats<N> sums[2] = {};

    if (has_rows<N>(tiles)) {
        const floats<N> guess = guess_mean<N>(job, first_channel<N>(tiles));
        const auto read = [&](unsigned row) { return fetch<N>(job.x + pack_at<N>(tiles, row)); };

        each_row<4>(tiles, read, [&](unsigned, pack<T, N> held) {
            const floats<N> x = unpack(held);

            FOR_EACH (index, N) {
                const float distance = x[index] - guess[index];

                sums[0][index] += distance;
                sums[1][index] = fmaf(distance, distance, sums[1][index]);
            }
        });
    }
    leave_partials(tiles, sums, job.parts.sums);
}

struct moments {
    float mean;
    float variance;
};

/* Every block of a tile finishes the same statistics, and the first one writes them. */
template <class T> DEVICE moments batch_moments(const norm_job<T> &job, int channel)
{
    const int channels = job.in.channels;
    const float rows = float(job.rows);
    const float distance = column_total(job.parts, 2 * channels, channel) / rows;
    const float square = column_total(job.parts, 2 * channels, channels + channel) / rows;
    const float mean = guess_mean<1>(job, channel)[0] + distance;
    const float variance = rectify(fmaf(-distance, distance, square));

    if (blockIdx.y == 0) {
        job.mean[channel] = mean;
        job.variance[channel] = variance * (rows / fmaxf(rows - 1, 1));
    }
    return {mean, variance};
}

template <class T> DEVICE floats<COEFFICIENTS> coefficients_of(const norm_job<T> &job, int channel)
{
    const moments found = job.parts.count > 0 ? batch_moments(job, channel)
                                              : moments{job.mean[channel], job.variance[channel]};
    const float inverse = 1 / sqrtf(found.variance + job.epsilon);

    if (job.saved && blockIdx.y == 0) {
        job.saved[channel] = found.mean;
        job.saved[job.in.channels + channel] = inverse;
    }
    return {found.mean, job.weight[channel] * inverse, job.bias[channel]};
}

template <int N>
DEVICE floats<N> transform(floats<N> x, const values<floats<N>, COEFFICIENTS> &coefficients,
                           const floats<N> &skip, bool relu)
{
    FOR_EACH (index, N) {
        const float centred = x[index] - coefficients[MEAN][index];
        const float value =
            fmaf(centred, coefficients[FACTOR][index], coefficients[OFFSET][index]) + skip[index];

        x[index] = relu ? rectify(value) : value;
    }
    return x;
}

/* Of the values as they are stored, which may round to 0. */
template <class T, int N> DEVICE uint8_t positive_bits(const floats<N> &y)
{
    unsigned bits = 0;

    FOR_EACH (index, N)
        bits |= unsigned(float(T(y[index])) > 0) << index;
    return uint8_t(bits);
}

template <class T, int N> KERNEL normalize(tiling tiles, norm_job<T> job)
{
    const auto coefficients = share_by_channel<COEFFICIENTS, N>(
        tiles, [&](int channel) { return coefficients_of(job, channel); });
    const auto read = [&](unsigned row) {
        const size_t at = pack_at<N>(tiles, row);

        return values<pack<T, N>, 2>{fetch<N>(job.x + at),
                                     job.skip ? fetch<N>(job.skip + at) : pack<T, N>{}};
    };

    if (!has_rows<N>(tiles))
        return;
    each_row<4>(tiles, read, [&](unsigned row, const auto &held) {
        const floats<N> y = transform(unpack(held[0]), coefficients, unpack(held[1]), job.relu);

        store(job.y + pack_at<N>(tiles, row), y);
        if (job.mask)
            job.mask[mask_at<N>(tiles, row)] = positive_bits<T>(y);
    });
}

/* Here the tiling's rows are Y's. */
template <class T, int N> KERNEL normalize_and_pool(tiling tiles, norm_job<T> job)
{
    const auto coefficients = share_by_channel<COEFFICIENTS, N>(
        tiles, [&](int channel) { return coefficients_of(job, channel); });
    const auto read = [&](unsigned row) {
        const pixel to = pixel_of(job.out, row);
        const unsigned corner = row_of(job.in, to.sample, 2 * to.y, 2 * to.x);
        values<pack<T, N>, 4> window;

        FOR_EACH (place, 4)
            window[place] =
                fetch<N>(job.x + pack_at<N>(tiles, corner + place / 2 * job.in.width + place % 2));
        return window;
    };

    if (!has_rows<N>(tiles))
        return;
    each_row<1>(tiles, read, [&](unsigned row, const auto &window) {
        floats<N> best = {};
        values<int, N> choice = {};

        FOR_EACH (place, 4) {
            const floats<N> value = transform(unpack(window[place]), coefficients, {}, job.relu);

            FOR_EACH (index, N) {
                if (place == 0 || beats(value[index], best[index])) {
                    best[index] = value[index];
                    choice[index] = place;
                }
            }
        }
        store(job.y + pack_at<N>(tiles, row), best);
        if (job.choice)
            store(job.choice + pack_at<N>(tiles, row), choice);
    });
}

static bool measures_batch(const kernel_call *call)
{
    return call->bindings->training && !call->op->frozen;
}

template <class T> static norm_job<T> job_of(const kernel_call *call)
{
    const bool measures = measures_batch(call);
    norm_job<T> job = {};

    job.in = call->op->in;
    job.out = call->op->out;
    job.rows = unsigned(extent_pixels(job.in));
    job.epsilon = call->op->epsilon;
    job.relu = call->op->relu;
    job.x = operand<T>(call, ROLE_X);
    job.skip = operand<T>(call, ROLE_SKIP);
    job.weight = operand<float>(call, ROLE_WEIGHT);
    job.bias = operand<float>(call, ROLE_BIAS);
    job.mean = operand<float>(call, measures ? ROLE_BATCH_MEAN : ROLE_MEAN);
    job.variance = operand<float>(call, measures ? ROLE_BATCH_VARIANCE : ROLE_VARIANCE);
    job.saved = call->bindings->training ? operand<float>(call, ROLE_SAVED) : nullptr;
    job.y = operand<T>(call, ROLE_Y);
    job.choice = operand<uint8_t>(call, ROLE_CHOICE);
    job.mask = call->bindings->training ? operand<uint8_t>(call, ROLE_MASK) : nullptr;
    return job;
}

cudaError_t kernel_norm(const kernel_call *call)
{
    return with_pack(call->element, call->op->in.channels, [&](auto item, auto wide) {
        using T = decltype(item);
        constexpr int N = wide.value;
        norm_job<T> job = job_of<T>(call);
        const tiling in = columns_tiling(job.in, N);
        tiling out = in;
        cudaError_t status = cudaSuccess;

        out.rows = unsigned(extent_pixels(job.out));
        if (measures_batch(call)) {
            job.parts = {call->workspace, int(in.blocks.y)};
            status = launch(sum_moments<T, N>, in.blocks, call->stream, in, job);
            if (status == cudaSuccess)
                status = columns_condense(call->stream, out, 2 * in.channels, &job.parts);
        }
        if (status != cudaSuccess)
            return status;
        return launch(call->op->pool ? normalize_and_pool<T, N> : normalize<T, N>, out.blocks,
                      call->stream, out, job);
    });
}
