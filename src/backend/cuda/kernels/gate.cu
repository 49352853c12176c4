/* GELU and SiLU with the bias before them, and their gradients. */
#include "backend/cuda/kernels/columns.cuh"

/* Besides the exact GELU, a gate is the sigmoid of some function of x. */
using real = float;

template <op_gate GATE> DEVICE float logit(float x)
{
    return GATE == GATE_GELU_TANH ? GELU_LOGIT(x) : x;
}

/* The share of x that a gate lets through. */
template <op_gate GATE> DEVICE float opening(float x)
{
    if (GATE == GATE_GELU)
        return fmaf(0.5f, erff(x * float(M_SQRT1_2)), 0.5f);
    return 1 / (1 + expf(-logit<GATE>(x)));
}

template <op_gate GATE> DEVICE float slope(float x)
{
    constexpr float NORMAL_PEAK = float(M_2_SQRTPI * M_SQRT1_2 / 2);
    const float open = opening<GATE>(x);

    if (GATE == GATE_GELU_TANH)
        return fmaf(x * GELU_LOGIT_SLOPE(x), open * (1 - open), open);
    return fmaf(x, GATE == GATE_GELU ? NORMAL_PEAK * expf(-0.5f * x * x) : open * (1 - open), open);
}

template <int N> DEVICE floats<N> bias_of(const tiling &tiles, const float *bias)
{
    return bias ? load<N>(bias + first_channel<N>(tiles)) : floats<N>{};
}

template <class T, int N, op_gate GATE>
KERNEL gate(tiling tiles, const T *x, const float *bias, T *y)
{
    if (!has_rows<N>(tiles))
        return;

    const floats<N> offset = bias_of<N>(tiles, bias);
    const auto read = [&](unsigned row) { return fetch<N>(x + pack_at<N>(tiles, row)); };

    each_row<4>(tiles, read, [&](unsigned row, pack<T, N> held) {
        floats<N> result = unpack(held);

        FOR_EACH (index, N) {
            const float value = result[index] + offset[index];

            result[index] = value * opening<GATE>(value);
        }
        store(y + pack_at<N>(tiles, row), result);
    });
}

/* `parts` may be NULL. */
template <class T, int N, op_gate GATE>
KERNEL gate_back(tiling tiles, const T *x, const float *bias, const T *dy, T *dx, float *parts)
{
    floats<N> sums[1] = {};

    if (has_rows<N>(tiles)) {
        const floats<N> offset = bias_of<N>(tiles, bias);
        const auto read = [&](unsigned row) {
            const size_t at = pack_at<N>(tiles, row);

            return values<pack<T, N>, 2>{fetch<N>(x + at), fetch<N>(dy + at)};
        };

        each_row<2>(tiles, read, [&](unsigned row, const auto &held) {
            const floats<N> value = unpack(held[0]);
            floats<N> gradient = unpack(held[1]);

            FOR_EACH (index, N) {
                gradient[index] *= slope<GATE>(value[index] + offset[index]);
                sums[0][index] += gradient[index];
            }
            store(dx + pack_at<N>(tiles, row), gradient);
        });
    }
    if (parts)
        leave_partials(tiles, sums, parts);
}

/* Returns use(the gate as a type). */
template <class Use> static cudaError_t with_gate(op_gate which, Use use)
{
    if (which == GATE_GELU)
        return use(std::integral_constant<op_gate, GATE_GELU>());
    return which == GATE_SILU ? use(std::integral_constant<op_gate, GATE_SILU>())
                              : use(std::integral_constant<op_gate, GATE_GELU_TANH>());
}

template <class T, int N, op_gate GATE> static cudaError_t launch_gate(const kernel_call *call)
{
    const tiling tiles = columns_tiling(call->op->in, N);

    return launch(gate<T, N, GATE>, tiles.blocks, call->stream, tiles, operand<T>(call, ROLE_X),
                  operand<float>(call, ROLE_BIAS), operand<T>(call, ROLE_Y));
}

cudaError_t kernel_gate(const kernel_call *call)
{
    return with_pack(call->element, call->op->in.channels, [&](auto item, auto wide) {
        using T = decltype(item);
        constexpr int N = wide.value;

        return with_gate(call->op->gate,
                         [&](auto which) { return launch_gate<T, N, which.value>(call); });
    });
}

template <class T, int N, op_gate GATE> static cudaError_t launch_gate_back(const kernel_call *call)
{
    const tiling tiles = columns_tiling(call->op->in, N);
    const auto kernel = gate_back<T, N, GATE>;

    return columns_sum(call, tiles, operand<float>(call, ROLE_DBIAS), [&](float *parts) {
        return launch(kernel, tiles.blocks, call->stream, tiles, operand<T>(call, ROLE_X),
                      operand<float>(call, ROLE_BIAS), operand<T>(call, ROLE_DY),
                      operand<T>(call, ROLE_DX), parts);
    });
}

cudaError_t kernel_gate_back(const kernel_call *call)
{
    return with_pack(call->element, call->op->in.channels, [&](auto item, auto wide) {
        using T = decltype(item);
        constexpr int N = wide.value;

        return with_gate(call->op->gate,
                         [&](auto which) { return launch_gate_back<T, N, which.value>(call); });
    });
}
