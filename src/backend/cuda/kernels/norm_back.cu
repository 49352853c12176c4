/* The gradient of batch norm and of what is fused with it, in two passes over X. A frozen
 * norm needs the first only for DWEIGHT and DBIAS, and the second does not read X. */
#include "backend/cuda/kernels/columns.cuh"

enum {
    MEAN,
    FACTOR,
    MEAN_GRADIENT,
    SLOPE,
    COEFFICIENTS
};

template <class T> struct norm_back_job {
    extent in;
    extent out;
    bool frozen;
    partials parts; /* none without a first pass */
    const T *x;     /* NULL in a frozen norm's second pass */
    const T *dy;
    const T *y; /* with a ReLU, one of these two; else both are NULL */
    const uint8_t *mask;
    const uint8_t *choice;
    const float *weight;
    const float *saved;
    T *dx;
    T *dskip;
    float *dweight;
    float *dbias;
};

/* What memory holds for one pack of X. */
template <class T, int N> struct norm_back_pack {
    pack<T, N> x;
    pack<T, N> dy;
    pack<T, N> y;
    pack<uint8_t, N> choice;
    unsigned mask;
    int place; /* of this pixel in its window */
};

template <int N, bool POOL, class T>
DEVICE norm_back_pack<T, N> read_row(const tiling &tiles, const norm_back_job<T> &job, unsigned row)
{
    size_t at = pack_at<N>(tiles, row);
    norm_back_pack<T, N> held = {};

    if (job.x)
        held.x = fetch<N>(job.x + at);
    if (POOL) {
        const pixel from = pixel_of(job.in, row);

        /* The pool dropped an odd last row or column. */
        if (from.y / 2 >= job.out.height || from.x / 2 >= job.out.width)
            return held;
        at = pack_at<N>(tiles, row_of(job.out, from.sample, from.y / 2, from.x / 2));
        held.choice = fetch<N>(job.choice + at);
        held.place = from.y % 2 * 2 + from.x % 2;
    }
    held.dy = fetch<N>(job.dy + at);
    if (job.y)
        held.y = fetch<N>(job.y + at);
    if (!POOL)
        held.mask = job.mask ? job.mask[mask_at<N>(tiles, row)] : ~0u;
    return held;
}

/* With respect to the normalised value, before the ReLU and the pool. */
template <bool POOL, class T, int N>
DEVICE floats<N> gradient_of(const norm_back_job<T> &job, const norm_back_pack<T, N> &held)
{
    const values<int, N> choice = unpack<int>(held.choice);
    floats<N> gradient = unpack(held.dy);

    FOR_EACH (index, N) {
        const bool passes = POOL ? choice[index] == held.place : (held.mask >> index & 1) != 0;

        gradient[index] = passes ? gradient[index] : 0;
    }
    return job.y ? where_positive(unpack(held.y), gradient) : gradient;
}

template <class T, int N, bool POOL> KERNEL sum_gradients(tiling tiles, norm_back_job<T> job)
{
    floats<N> sums[2] = {};

    if (has_rows<N>(tiles)) {
        const floats<N> mean = load<N>(job.saved + first_channel<N>(tiles));
        const auto read = [&](unsigned row) { return read_row<N, POOL>(tiles, job, row); };

        each_row<2>(tiles, read, [&](unsigned row, const auto &held) {
            const floats<N> gradient = gradient_of<POOL>(job, held);
            const floats<N> x = unpack(held.x);

            FOR_EACH (index, N) {
                sums[0][index] += gradient[index];
                sums[1][index] = fmaf(gradient[index], x[index] - mean[index], sums[1][index]);
            }
            if (job.dskip)
                store(job.dskip + pack_at<N>(tiles, row), gradient);
        });
    }
    leave_partials(tiles, sums, job.parts.sums);
}

/* Every block of a tile finishes the same sums, and the first one writes them. */
template <class T>
DEVICE floats<COEFFICIENTS> coefficients_of(const norm_back_job<T> &job, float rows, int channel)
{
    const int channels = job.in.channels;
    const float inverse = job.saved[channels + channel];
    const float factor = job.weight[channel] * inverse;
    const float dbias = column_total(job.parts, 2 * channels, channel);
    const float dweight = column_total(job.parts, 2 * channels, channels + channel) * inverse;

    if (job.dbias && blockIdx.y == 0)
        job.dbias[channel] = dbias;
    if (job.dweight && blockIdx.y == 0)
        job.dweight[channel] = dweight;
    if (job.frozen)
        return {0, factor, 0, 0};
    return {job.saved[channel], factor, dbias / rows, dweight * inverse / rows};
}

template <class T, int N, bool POOL> KERNEL spread_gradients(tiling tiles, norm_back_job<T> job)
{
    const auto coefficients = share_by_channel<COEFFICIENTS, N>(
        tiles, [&](int channel) { return coefficients_of(job, float(tiles.rows), channel); });
    const auto read = [&](unsigned row) { return read_row<N, POOL>(tiles, job, row); };

    if (!has_rows<N>(tiles))
        return;
    each_row<2>(tiles, read, [&](unsigned row, const auto &held) {
        const floats<N> x = unpack(held.x);
        floats<N> dx = gradient_of<POOL>(job, held);

        if (job.dskip)
            store(job.dskip + pack_at<N>(tiles, row), dx);
        FOR_EACH (index, N)
            dx[index] = coefficients[FACTOR][index] *
                        fmaf(coefficients[MEAN][index] - x[index], coefficients[SLOPE][index],
                             dx[index] - coefficients[MEAN_GRADIENT][index]);
        store(job.dx + pack_at<N>(tiles, row), dx);
    });
}

template <class T> static norm_back_job<T> job_of(const kernel_call *call)
{
    norm_back_job<T> job = {};

    job.in = call->op->in;
    job.out = call->op->out;
    job.frozen = call->op->frozen;
    job.x = operand<T>(call, ROLE_X);
    job.dy = operand<T>(call, ROLE_DY);
    job.y = call->op->relu ? operand<T>(call, ROLE_Y) : nullptr;
    job.mask = operand<uint8_t>(call, ROLE_MASK);
    job.choice = operand<uint8_t>(call, ROLE_CHOICE);
    job.weight = operand<float>(call, ROLE_WEIGHT);
    job.saved = operand<float>(call, ROLE_SAVED);
    job.dx = operand<T>(call, ROLE_DX);
    job.dskip = operand<T>(call, ROLE_DSKIP);
    job.dweight = operand<float>(call, ROLE_DWEIGHT);
    job.dbias = operand<float>(call, ROLE_DBIAS);
    return job;
}

/* Leaves the job as the second pass needs it. */
template <class T, int N, bool POOL>
static cudaError_t launch_sums(const kernel_call *call, const tiling &tiles, norm_back_job<T> *job)
{
    job->parts = {call->workspace, int(tiles.blocks.y)};

    const cudaError_t status =
        launch(sum_gradients<T, N, POOL>, tiles.blocks, call->stream, tiles, *job);

    if (status != cudaSuccess)
        return status;

    /* DSKIP is DY behind the ReLU, which spares the second pass from reading Y or MASK. */
    if (job->dskip) {
        job->dy = job->dskip;
        job->y = job->dskip = nullptr;
        job->mask = nullptr;
    }
    return columns_condense(call->stream, tiles, 2 * tiles.channels, &job->parts);
}

template <class T, int N, bool POOL> static cudaError_t launch_passes(const kernel_call *call)
{
    const tiling tiles = columns_tiling(call->op->in, N);
    norm_back_job<T> job = job_of<T>(call);
    cudaError_t status = cudaSuccess;

    if (!job.frozen || job.dweight || job.dbias)
        status = launch_sums<T, N, POOL>(call, tiles, &job);
    if (status != cudaSuccess)
        return status;

    if (job.frozen)
        job.x = nullptr;
    return launch(spread_gradients<T, N, POOL>, tiles.blocks, call->stream, tiles, job);
}

cudaError_t kernel_norm_back(const kernel_call *call)
{
    return with_pack(call->element, call->op->in.channels, [&](auto item, auto wide) {
        using T = decltype(item);

        return call->op->pool ? launch_passes<T, wide.value, true>(call)
                              : launch_passes<T, wide.value, false>(call);
    });
}
