/* The optimizers. A block takes a piece, so that one launch serves all tensors. */
#include "backend/cuda/kernels/warp.cuh"

#include "backend/optimizer_rule.h"

constexpr int WIDE = WIDEST<float>;

struct optimizer_job {
    op_optimizer settings;
    size_t piece_count;
    const op_piece *pieces;
    const step_controls *controls;
    const loss_scaler *scaler;
    const float *gradients;
    float *weights;
    float *velocities;
    float *squares;
    float *loss;
    optimizer_progress *progress;
    piece_work *work;
};

/* All threads of the block call it, and each gets the same bits. */
DEVICE float block_sum(float value)
{
    __shared__ float sums[WARPS];
    float total = 0;

    value = warp_sum(value);
    if (threadIdx.x % WARP == 0)
        sums[threadIdx.x / WARP] = value;
    __syncthreads();

    FOR_EACH (warp, WARPS)
        total += sums[warp];
    __syncthreads();
    return total;
}

/* Calls use(at) for each of this thread's packs in the block's piece. */
template <class Use> DEVICE void each_pack_of_piece(const optimizer_job &job, Use use)
{
    const op_piece own = job.pieces[blockIdx.x];

    for (int i = int(threadIdx.x) * WIDE; i < own.lines * PIECE_LINE; i += THREADS * WIDE)
        use(size_t(own.first_line) * PIECE_LINE + i);
}

DEVICE float sum_of_squares(const floats<WIDE> &pack, float factor)
{
    float total = 0;

    FOR_EACH (index, WIDE)
        total += (pack[index] * factor) * (pack[index] * factor);
    return total;
}

DEVICE rule own_rule(const optimizer_job &job)
{
    return rule_of(&job.settings, job.controls, job.progress, job.pieces[blockIdx.x]);
}

/* Whether the block's piece moves by a trust ratio. */
DEVICE bool adapts(const optimizer_job &job)
{
    return job.settings.trust > 0 && job.pieces[blockIdx.x].decays;
}

DEVICE void keep_squares(const optimizer_job &job, float weights, float directions)
{
    weights = block_sum(weights);
    directions = block_sum(directions);
    if (threadIdx.x == 0)
        job.work[blockIdx.x] = {weights, directions, 1};
}

KERNEL measure_gradient(optimizer_job job)
{
    const float factor = unscaling_of(job.scaler, job.loss);
    float squares = 0;

    each_pack_of_piece(
        job, [&](size_t at) { squares += sum_of_squares(load<WIDE>(job.gradients + at), factor); });

    squares = block_sum(squares);
    if (threadIdx.x == 0)
        job.work[blockIdx.x].direction_squares = squares;
}

KERNEL advance_progress(optimizer_job job)
{
    float squares = 0;

    if (job.settings.clip_norm > 0) {
        for (size_t i = threadIdx.x; i < job.piece_count; i += THREADS)
            squares += job.work[i].direction_squares;
        squares = block_sum(squares);
    }
    if (threadIdx.x == 0)
        advance(&job.settings, job.scaler, squares, job.loss, job.progress);
}

/* The block of a tensor's first piece serves all of them. */
KERNEL share_trust(optimizer_job job)
{
    const int count = job.pieces[blockIdx.x].tensor_pieces;
    piece_work *work = job.work + blockIdx.x;
    float weights = 0;
    float directions = 0;

    if (skips_step(job.scaler) || !adapts(job) || count == 0)
        return;
    for (int i = int(threadIdx.x); i < count; i += THREADS) {
        weights += work[i].weight_squares;
        directions += work[i].direction_squares;
    }
    weights = block_sum(weights);
    directions = block_sum(directions);

    const float trust = trust_of(&job.settings, weights, directions);
    for (int i = int(threadIdx.x); i < count; i += THREADS)
        work[i].trust = trust;
}

KERNEL lars_measure(optimizer_job job)
{
    const float factor = job.progress->gradient_factor;
    float weights = 0;
    float directions = 0;

    if (skips_step(job.scaler) || !adapts(job))
        return;
    each_pack_of_piece(job, [&](size_t at) {
        weights += sum_of_squares(load<WIDE>(job.weights + at), 1);
        directions += sum_of_squares(load<WIDE>(job.gradients + at), factor);
    });
    keep_squares(job, weights, directions);
}

KERNEL sgd_move(optimizer_job job)
{
    if (skips_step(job.scaler))
        return;

    const rule own = own_rule(job);
    const float trust = adapts(job) ? job.work[blockIdx.x].trust : 1;

    each_pack_of_piece(job, [&](size_t at) {
        const floats<WIDE> gradient = load<WIDE>(job.gradients + at);
        floats<WIDE> weight = load<WIDE>(job.weights + at);
        floats<WIDE> velocity = job.velocities ? load<WIDE>(job.velocities + at) : floats<WIDE>{};

        FOR_EACH (index, WIDE) {
            const float change = trust * rule_gradient(&own, gradient[index], weight[index]);

            weight[index] -= own.rate * rule_momentum(&own, change, &velocity[index]);
        }
        store(job.weights + at, weight);
        if (job.velocities)
            store(job.velocities + at, velocity);
    });
}

/* A piece that adapts is only measured, until its tensor's trust ratio is known. */
KERNEL adam_move(optimizer_job job)
{
    if (skips_step(job.scaler))
        return;

    const rule own = own_rule(job);
    const bool waits = adapts(job);
    float weights = 0;
    float directions = 0;

    each_pack_of_piece(job, [&](size_t at) {
        const floats<WIDE> gradient = load<WIDE>(job.gradients + at);
        floats<WIDE> weight = load<WIDE>(job.weights + at);
        floats<WIDE> mean = load<WIDE>(job.velocities + at);
        floats<WIDE> square = load<WIDE>(job.squares + at);

        weights += sum_of_squares(weight, 1);
        FOR_EACH (index, WIDE) {
            rule_moments(&own, rule_gradient(&own, gradient[index], weight[index]), &mean[index],
                         &square[index]);

            const float direction =
                rule_adam_direction(&own, mean[index], square[index], weight[index]);
            directions += direction * direction;
            weight[index] -= own.rate * direction;
        }

        store(job.velocities + at, mean);
        store(job.squares + at, square);
        if (!waits)
            store(job.weights + at, weight);
    });
    if (waits)
        keep_squares(job, weights, directions);
}

KERNEL lamb_move(optimizer_job job)
{
    if (skips_step(job.scaler) || !adapts(job))
        return;

    const rule own = own_rule(job);
    const float rate = own.rate * job.work[blockIdx.x].trust;

    each_pack_of_piece(job, [&](size_t at) {
        const floats<WIDE> mean = load<WIDE>(job.velocities + at);
        const floats<WIDE> square = load<WIDE>(job.squares + at);
        floats<WIDE> weight = load<WIDE>(job.weights + at);

        FOR_EACH (index, WIDE)
            weight[index] -=
                rate * rule_adam_direction(&own, mean[index], square[index], weight[index]);
        store(job.weights + at, weight);
    });
}

static optimizer_job job_of(const kernel_call *call)
{
    return {call->op->optimizer,
            call->op->piece_count,
            operand<op_piece>(call, ROLE_PIECES),
            operand<step_controls>(call, ROLE_CONTROLS),
            operand<loss_scaler>(call, ROLE_SCALER),
            operand<float>(call, ROLE_DWEIGHT),
            operand<float>(call, ROLE_WEIGHT),
            operand<float>(call, ROLE_VELOCITY),
            operand<float>(call, ROLE_SQUARE),
            operand<float>(call, ROLE_LOSS),
            operand<optimizer_progress>(call, ROLE_PROGRESS),
            operand<piece_work>(call, ROLE_WORK)};
}

/* Launches each kernel in turn, with a block for each piece. */
template <class... Kernels>
static cudaError_t on_pieces(const kernel_call *call, Kernels... kernels)
{
    const dim3 blocks(static_cast<unsigned>(call->op->piece_count));
    void (*const all[])(optimizer_job) = {kernels...};

    for (const auto kernel : all) {
        const cudaError_t status = launch(kernel, blocks, call->stream, job_of(call));

        if (status != cudaSuccess)
            return status;
    }
    return cudaSuccess;
}

/* The operation's first phase, unless that is done. */
static cudaError_t measure(const kernel_call *call, void (*kernel)(optimizer_job))
{
    return call->op->phase == OP_PHASE_APPLY ? cudaSuccess : on_pieces(call, kernel);
}

static cudaError_t move_by_trust(const kernel_call *call, void (*first)(optimizer_job),
                                 void (*last)(optimizer_job))
{
    const cudaError_t status = measure(call, first);

    if (status != cudaSuccess || call->op->phase == OP_PHASE_MEASURE)
        return status;
    return on_pieces(call, share_trust, last);
}

cudaError_t kernel_advance(const kernel_call *call)
{
    const cudaError_t status =
        call->op->optimizer.clip_norm > 0 ? measure(call, measure_gradient) : cudaSuccess;

    if (status != cudaSuccess || call->op->phase == OP_PHASE_MEASURE)
        return status;
    return launch(advance_progress, dim3(1), call->stream, job_of(call));
}

cudaError_t kernel_sgd(const kernel_call *call)
{
    if (call->op->optimizer.trust > 0)
        return move_by_trust(call, lars_measure, sgd_move);
    return on_pieces(call, sgd_move);
}

cudaError_t kernel_adam(const kernel_call *call)
{
    if (call->op->optimizer.trust > 0)
        return move_by_trust(call, adam_move, lamb_move);
    return on_pieces(call, adam_move);
}
