/* Causal attention and its gradient, a tile of scores at a time.
 *
 * Each of the four results has a launch of its own. A block owns a tile of that result's tokens and
 * meets the other tokens in order, so no two blocks add to one sum. */
#include "backend/cuda/kernels/philox.cuh"
#include "backend/cuda/kernels/tile.cuh"
#include "backend/cuda/kernels/warp.cuh"

static_assert(PATCH == WORDS, "a patch has one block of random numbers for each query");

constexpr int ROW_THREADS = TILE / PATCH; /* neighbours, which share the rows of their patches */

/* Tiles of channels in a block. A wider head takes several blocks, which repeat the scores. */
constexpr int SLABS = 2;

enum result {
    RESULT_OUTPUT,
    RESULT_D_QUERIES,
    RESULT_D_KEYS,
    RESULT_D_VALUES
};

/* [N, T, heads, D] */
template <class T> struct by_head {
    const T *memory;
    int64_t strides[3];
};

template <class T> struct attention_job {
    by_head<T> queries, keys, values, dy;
    size_t samples, tokens, heads, depth;
    size_t group; /* heads of queries for each head of keys */
    float scale;
    float *saved;
    const float *means; /* of the weights' gradients, laid out as SAVED */
    T *result;
    int64_t result_strides[3];

    const step_controls *controls; /* NULL unless it drops */
    int first_sample;
    uint64_t seed;
    uint32_t threshold;
    float kept_factor;
};

/* A tile of scores. Its rows are the block's own tokens. */
struct meeting {
    size_t sample;
    size_t head;  /* of queries */
    size_t own;   /* the first token of the rows, */
    size_t other; /* and of the columns */
};

template <class T>
DEVICE lines<T> tokens_from(const attention_job<T> &job, const by_head<T> &tensor, size_t sample,
                            size_t head, size_t token)
{
    return {tensor.memory + int64_t(sample) * tensor.strides[0] +
                int64_t(token) * tensor.strides[1] + int64_t(head) * tensor.strides[2],
            tensor.strides[1], 1, job.tokens - token};
}

template <bool BY_QUERY, class T>
DEVICE patch meet(panel (&panels)[2], const attention_job<T> &job, const meeting &at,
                  const by_head<T> &of_queries, const by_head<T> &of_keys)
{
    const lines<T> queries =
        tokens_from(job, of_queries, at.sample, at.head, BY_QUERY ? at.own : at.other);
    const lines<T> keys =
        tokens_from(job, of_keys, at.sample, at.head / job.group, BY_QUERY ? at.other : at.own);

    return multiply_tile(panels, BY_QUERY ? queries : keys, BY_QUERY ? keys : queries, job.depth);
}

/* Calls use(row, column, query, whether the query sees the key, the dropout's factor). */
template <bool BY_QUERY, class T, class Use>
DEVICE void each_score(const attention_job<T> &job, const meeting &at, Use use)
{
    const size_t row = at.own + patch_row();
    const size_t column = at.other + patch_column();
    const size_t first_key = BY_QUERY ? column : row;

    FOR_EACH (q, PATCH) {
        const size_t query = (BY_QUERY ? row : column) + q;
        random_block block = {};

        if (job.controls)
            block = philox({{uint32_t(first_key / WORDS), uint32_t(job.first_sample + at.sample),
                             uint32_t(job.controls->step), uint32_t(query)}},
                           job.seed + at.head);
        FOR_EACH (k, PATCH)
            use(BY_QUERY ? q : k, BY_QUERY ? k : q, query,
                first_key + k <= query && query < job.tokens,
                block[k] < job.threshold ? 0 : job.kept_factor);
    }
}

/* What a thread has of the softmax of its rows so far. The peaks are those of whole rows. */
struct running_softmax {
    floats<PATCH> peaks;
    floats<PATCH> totals;
};

/* Turns scores into weights that are yet to be divided, and shrinks the sums for a higher peak. */
template <class T>
DEVICE void extend_softmax(const attention_job<T> &job, const meeting &at, running_softmax &softmax,
                           patch &scores, patch (&sums)[SLABS])
{
    FOR_EACH (i, PATCH) {
        float peak = softmax.peaks[i];

        FOR_EACH (j, PATCH) {
            scores[i][j] *= job.scale;
            if (at.other + patch_column() + j <= at.own + patch_row() + i)
                peak = fmaxf(peak, scores[i][j]);
        }
        peak = join_lanes(peak, ROW_THREADS, [](float a, float b) { return fmaxf(a, b); });

        const float shrink = expf(softmax.peaks[i] - peak);

        softmax.peaks[i] = peak;
        softmax.totals[i] *= shrink;
        FOR_EACH (slab, SLABS) {
            FOR_EACH (j, PATCH)
                sums[slab][i][j] *= shrink;
        }
    }

    each_score<true>(job, at, [&](int i, int j, size_t, bool seen, float kept) {
        const float weight = seen ? expf(scores[i][j] - softmax.peaks[i]) : 0;

        softmax.totals[i] += weight;
        scores[i][j] = weight * kept;
    });
}

/* Turns scores into their gradients or, for the values' gradient, into the softmax's weights. */
template <result RESULT, class T>
DEVICE void differentiate(panel (&panels)[2], const attention_job<T> &job, const meeting &at,
                          patch &scores)
{
    constexpr bool BY_QUERY = RESULT == RESULT_D_QUERIES;
    const size_t start = (at.sample * job.heads + at.head) * job.tokens;
    const patch slopes =
        RESULT == RESULT_D_VALUES ? patch{} : meet<BY_QUERY>(panels, job, at, job.dy, job.values);

    each_score<BY_QUERY>(job, at, [&](int i, int j, size_t query, bool seen, float kept) {
        if (!seen) {
            scores[i][j] = 0;
            return;
        }
        scores[i][j] = expf(scores[i][j] * job.scale - job.saved[start + query]);
        scores[i][j] *= RESULT == RESULT_D_VALUES
                            ? kept
                            : (slopes[i][j] * kept - job.means[start + query]) * job.scale;
    });
}

/* Adds the weights times the other tokens' vectors, from the channel `first` on. */
template <class T>
DEVICE void add_weighted(panel &spare, const patch &weights, const lines<T> &tokens, size_t first,
                         size_t depth, patch (&sums)[SLABS])
{
    alignas(16) __shared__ panel spread[TILE / DEPTH];

    FOR_EACH (i, PATCH) {
        FOR_EACH (j, PATCH)
            spread[patch_column() / DEPTH][patch_column() % DEPTH + j][patch_row() + i] =
                weights[i][j];
    }

    FOR_EACH (slab, SLABS) {
        const size_t channel = first + size_t(slab) * TILE;

        for (size_t done = 0; channel < depth && done < MIN_OF(tokens.count, TILE); done += DEPTH) {
            fill_panel(spare,
                       lines<T>{tokens.first + int64_t(channel) * tokens.depth_stride,
                                tokens.depth_stride, tokens.line_stride, depth - channel},
                       done, tokens.count);
            __syncthreads();
            if (channel + patch_column() < depth)
                add_products(sums[slab], spread[done / DEPTH], spare);
            __syncthreads();
        }
    }
}

/* As KERNEL, but with twice the registers, which its patches need. */
#define LARGE_KERNEL                                                                               \
    static __global__ __attribute__((abi_tag("stint"))) __launch_bounds__(THREADS, 1) void

template <class T, result RESULT> LARGE_KERNEL attend(attention_job<T> job)
{
    constexpr bool BY_QUERY = RESULT == RESULT_OUTPUT || RESULT == RESULT_D_QUERIES;
    alignas(16) __shared__ panel panels[2];
    const size_t shared = BY_QUERY ? 1 : job.group;
    const size_t tiles = DIVIDE_UP(job.tokens, TILE);
    size_t tile = blockIdx.x;
    const size_t first = take_place(tile, DIVIDE_UP(job.depth, SLABS * TILE)) * SLABS * TILE;
    const size_t head = take_place(tile, job.heads / shared);
    const size_t sample = take_place(tile, job.samples);
    const size_t own = (BY_QUERY ? tiles - 1 - tile : tile) * TILE; /* the longest begin first */
    const by_head<T> &weighted = RESULT == RESULT_OUTPUT      ? job.values
                                 : RESULT == RESULT_D_QUERIES ? job.keys
                                 : RESULT == RESULT_D_KEYS    ? job.queries
                                                              : job.dy;
    running_softmax softmax = {{{-INFINITY, -INFINITY, -INFINITY, -INFINITY}}, {}};
    patch sums[SLABS] = {};

    for (meeting at = {sample, head * shared, own, 0}; at.head < (head + 1) * shared; at.head++) {
        for (at.other = BY_QUERY ? 0 : own; at.other < (BY_QUERY ? own + 1 : job.tokens);
             at.other += TILE) {
            patch scores = meet<BY_QUERY>(panels, job, at, job.queries, job.keys);

            if constexpr (RESULT == RESULT_OUTPUT)
                extend_softmax(job, at, softmax, scores, sums);
            else
                differentiate<RESULT>(panels, job, at, scores);
            add_weighted(
                panels[0], scores,
                tokens_from(job, weighted, sample, at.head / (BY_QUERY ? job.group : 1), at.other),
                first, job.depth, sums);
        }
    }

    FOR_EACH (i, PATCH) {
        const size_t token = own + patch_row() + i;
        const size_t start = sample * job.result_strides[0] + token * job.result_strides[1] +
                             head * job.result_strides[2];
        float total = 1;

        if constexpr (RESULT == RESULT_OUTPUT) {
            total =
                join_lanes(softmax.totals[i], ROW_THREADS, [](float a, float b) { return a + b; });
            if (token < job.tokens && first + patch_column() == 0)
                job.saved[(sample * job.heads + head) * job.tokens + token] =
                    softmax.peaks[i] + logf(total);
        }
        FOR_EACH (j, SLABS * PATCH) {
            const size_t channel = first + size_t(j / PATCH) * TILE + patch_column() + j % PATCH;

            if (token < job.tokens && channel < job.depth)
                job.result[start + channel] = T(sums[j / PATCH][i][j % PATCH] / total);
        }
    }
}

/* The mean of a query's weights' gradients, under those weights, is its output times DY. */
template <class T> KERNEL find_means(attention_job<T> job, const T *y, float *means)
{
    size_t sample = warp_in_grid();
    const size_t head = take_place(sample, job.heads);
    const size_t token = take_place(sample, job.tokens);
    const size_t start = warp_in_grid() * job.depth;
    float sum = 0;

    if (sample >= job.samples)
        return;
    each_in_row<1>(int(job.depth), [&](int channel) {
        sum = fmaf(float(y[start + channel]), float(job.dy.memory[start + channel]), sum);
    });
    sum = warp_sum(sum);
    if (lane_in_warp() == 0)
        means[(sample * job.heads + head) * job.tokens + token] = sum;
}

template <class T> static by_head<T> tensor_of(const kernel_call *call, int role)
{
    const int64_t *strides = view_of(call->op, role).strides;

    return {operand<T>(call, op_role(role)), {strides[0], strides[1], strides[2]}};
}

template <class T> static attention_job<T> job_of(const kernel_call *call)
{
    const op *op = call->op;
    const int64_t *extents = view_of(op, ROLE_ARGUMENT).shape.extents;
    const bool drops = call->bindings->training && op->probability > 0;
    attention_job<T> job = {};

    job.queries = tensor_of<T>(call, ROLE_ARGUMENT);
    job.keys = tensor_of<T>(call, ROLE_ARGUMENT + 1);
    job.values = tensor_of<T>(call, ROLE_ARGUMENT + 2);
    job.samples = size_t(extents[0]);
    job.tokens = size_t(extents[1]);
    job.heads = size_t(extents[2]);
    job.depth = size_t(extents[3]);
    job.group = job.heads / size_t(view_of(op, ROLE_ARGUMENT + 1).shape.extents[2]);
    job.scale = op->scale;
    job.saved = operand<float>(call, ROLE_SAVED);
    job.controls = drops ? operand<step_controls>(call, ROLE_CONTROLS) : nullptr;
    job.first_sample = call->bindings->first_sample;
    job.seed = op->seed;
    job.threshold = drops ? op_drop_threshold(op) : 0;
    job.kept_factor = drops ? 1 / (1 - op->probability) : 1;
    return job;
}

template <result RESULT, class T>
static cudaError_t launch_for(const kernel_call *call, attention_job<T> job, int role)
{
    const size_t blocks = DIVIDE_UP(job.tokens, TILE) * job.samples *
                          size_t(view_of(call->op, role).shape.extents[2]) *
                          DIVIDE_UP(job.depth, SLABS * TILE);

    job.result = operand<T>(call, op_role(role));
    memcpy(job.result_strides, view_of(call->op, role).strides, sizeof job.result_strides);
    return launch(attend<T, RESULT>, dim3(unsigned(blocks)), call->stream, job);
}

cudaError_t kernel_causal_attention(const kernel_call *call)
{
    return with_type(call->element, [&](auto item) {
        return launch_for<RESULT_OUTPUT>(call, job_of<decltype(item)>(call), ROLE_Y);
    });
}

size_t causal_attention_back_workspace(const op *op, element)
{
    return size_t(shape_count(&view_of(op, ROLE_SAVED).shape));
}

template <class T> static cudaError_t launch_gradients(const kernel_call *call)
{
    attention_job<T> job = job_of<T>(call);

    job.dy = tensor_of<T>(call, ROLE_DY);
    job.means = call->workspace;

    cudaError_t status = launch(find_means<T>, warp_blocks(job.samples * job.tokens * job.heads),
                                call->stream, job, operand<const T>(call, ROLE_Y), call->workspace);
    if (status == cudaSuccess)
        status = launch_for<RESULT_D_QUERIES>(call, job, ROLE_DARGUMENT);
    if (status == cudaSuccess)
        status = launch_for<RESULT_D_KEYS>(call, job, ROLE_DARGUMENT + 1);
    if (status == cudaSuccess)
        status = launch_for<RESULT_D_VALUES>(call, job, ROLE_DARGUMENT + 2);
    return status;
}

cudaError_t kernel_causal_attention_back(const kernel_call *call)
{
    return with_type(call->element,
                     [&](auto item) { return launch_gradients<decltype(item)>(call); });
}
