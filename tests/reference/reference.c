#include "reference/reference.h"

void reference_run(const struct reference_call *call)
{
    static reference *const references[OP_KINDS] = {
        [OP_INPUT] = reference_input,
        [OP_CONVOLUTION] = reference_convolution,
        [OP_CONVOLUTION_DATA] = reference_convolution,
        [OP_CONVOLUTION_WEIGHTS] = reference_convolution,
        [OP_LINEAR] = reference_linear,
        [OP_LINEAR_DATA] = reference_linear,
        [OP_LINEAR_WEIGHTS] = reference_linear,
        [OP_ACTIVATE] = reference_activate,
        [OP_ACTIVATE_BACK] = reference_activate_back,
        [OP_GATE] = reference_gate,
        [OP_GATE_BACK] = reference_gate_back,
        [OP_NORM] = reference_norm,
        [OP_NORM_BACK] = reference_norm_back,
        [OP_LAYER_NORM] = reference_layer_norm,
        [OP_LAYER_NORM_BACK] = reference_layer_norm_back,
        [OP_MAX_POOL] = reference_max_pool,
        [OP_MAX_POOL_BACK] = reference_max_pool_back,
        [OP_AVERAGE_POOL] = reference_average_pool,
        [OP_AVERAGE_POOL_BACK] = reference_average_pool,
        [OP_DROPOUT] = reference_dropout,
        [OP_EMBED] = reference_embed,
        [OP_EMBED_BACK] = reference_embed_back,
        [OP_ATTENTION] = reference_attention,
        [OP_ATTENTION_BACK] = reference_attention_back,
        [OP_LOSS] = reference_loss,
        [OP_MAP] = reference_map,
        [OP_REDUCE] = reference_reduce,
        [OP_CUMSUM] = reference_cumsum,
        [OP_GATHER] = reference_gather,
        [OP_SCATTER] = reference_scatter,
        [OP_MATMUL] = reference_matmul,
        [OP_SOFTMAX] = reference_softmax,
        [OP_SOFTMAX_BACK] = reference_softmax_back,
        [OP_CAUSAL_ATTENTION] = reference_causal_attention,
        [OP_CAUSAL_ATTENTION_BACK] = reference_causal_attention,
        [OP_CROSS_ENTROPY] = reference_cross_entropy,
        [OP_RANDOM] = reference_random,
        [OP_OVERFLOW] = reference_overflow,
        [OP_ADVANCE] = reference_advance,
        [OP_SGD] = reference_optimizer,
        [OP_ADAM] = reference_optimizer,
        [OP_ACCUMULATE] = reference_accumulate,
        [OP_BLEND] = reference_blend,
        [OP_RESCALE] = reference_rescale,
    };

    references[call->op->kind](call);
}

void reference_sum_into(double *sums, size_t count, size_t i, double term)
{
    if (sums)
        sums[i % count] = (i < count ? 0 : sums[i % count]) + term;
}

ptrdiff_t reference_window(const struct op *op, const struct window *window, size_t pixel,
                           int place)
{
    const int out_column = (int)(pixel % op->out.width);
    const int out_row = (int)(pixel / op->out.width % op->out.height);
    const ptrdiff_t out_sample = (ptrdiff_t)(pixel / op->out.width / op->out.height);
    const struct depth depth = op_depth(op);
    const int across = window->size[1];
    const int slice = (int)(out_sample % depth.out_slices) * depth.stride - depth.padding +
                      place / across / window->size[0] * depth.dilation;
    const int row = out_row * window->stride[0] - window->padding[0] +
                    place / across % window->size[0] * window->dilation[0];
    const int column =
        out_column * window->stride[1] - window->padding[1] + place % across * window->dilation[1];
    const ptrdiff_t sample = out_sample / depth.out_slices * depth.in_slices + slice;

    if (slice < 0 || slice >= depth.in_slices || row < 0 || row >= op->in.height || column < 0 ||
        column >= op->in.width)
        return -1;
    return ((sample * op->in.height + row) * op->in.width + column) * op->in.channels;
}
