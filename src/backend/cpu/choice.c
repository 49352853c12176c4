#include "backend/cpu/choice.h"

#include "backend/cpu/attention.h"
#include "backend/cpu/depthwise.h"
#include "backend/cpu/direct.h"
#include "backend/cpu/linear.h"
#include "backend/cpu/matmul.h"
#include "backend/cpu/winograd.h"

_Static_assert(OP_KINDS <= 64, "a set of kinds is one word");

#define KIND(name) (UINT64_C(1) << OP_##name)
#define CONVOLUTIONS (KIND(CONVOLUTION) | KIND(CONVOLUTION_DATA) | KIND(CONVOLUTION_WEIGHTS))
#define LINEARS (KIND(LINEAR) | KIND(LINEAR_DATA) | KIND(LINEAR_WEIGHTS))
#define ATTENTIONS (KIND(ATTENTION) | KIND(ATTENTION_BACK))

static bool in_fp32(const struct op *op, enum precision precision)
{
    (void)op;
    return precision == PRECISION_FP32;
}

static bool suits_depthwise(const struct op *op, enum precision precision)
{
    (void)precision;
    return depthwise_suits(op);
}

static bool suits_winograd(const struct op *op, enum precision precision)
{
    return precision == PRECISION_FP32 && winograd_suits(op);
}

static bool suits_linear(const struct op *op, enum precision precision)
{
    return precision == PRECISION_FP32 && linear_suits(op);
}

static bool suits_direct(const struct op *op, enum precision precision)
{
    return precision == PRECISION_FP32 && op->groups == 1;
}

static bool suits_fold(const struct op *op, enum precision precision)
{
    return suits_direct(op, precision) && fold_suits(op);
}

static bool suits_onednn(const struct op *op, enum precision precision)
{
    (void)precision;
    return op->depth.size == 0;
}

static bool is_custom(const struct op *op, enum precision precision)
{
    (void)precision;
    return op_is_custom(op);
}

static bool has_only_activations(const struct op *op, enum precision precision)
{
    for (int role = 0; role < ROLE_COUNT; role++) {
        if (op_has(op, role) &&
            op_operand_form(op, role, precision).element != precision_element(precision))
            return false;
    }
    return true;
}

static bool gives_fp32(const struct op *op, enum precision precision)
{
    return op_operand_form(op, ROLE_Y, precision).element == ELEMENT_F32;
}

static bool keeps_type(const struct op *op, enum precision precision)
{
    return op_operand_form(op, ROLE_X, precision).element ==
           op_operand_form(op, ROLE_Y, precision).element;
}

static bool suits_packed_matmul(const struct op *op, enum precision precision)
{
    return precision == PRECISION_FP32 && has_only_activations(op, precision) &&
           matmul_packed_suits(op);
}

static struct cut by_pixels_in(const struct op *op)
{
    return (struct cut){extent_pixels(op->in), (size_t)op->in.channels};
}

static struct cut by_windows(const struct op *op)
{
    return (struct cut){extent_pixels(op->out), op_window_places(op) * (size_t)op->in.channels};
}

static struct cut by_rows_in(const struct op *op)
{
    return (struct cut){(size_t)op->in.samples * (size_t)op->in.height,
                        (size_t)op->in.width * (size_t)op->in.channels};
}

static struct cut by_softmax_rows(const struct op *op)
{
    const int64_t *extents = op->operands[ROLE_Y].view->shape.extents;

    return (struct cut){(size_t)extents[0], (size_t)extents[1]};
}

static void max_pool(const struct cpu_call *call)
{
    ISA_CHOSEN(cpu_max_pool)(call);
}

static void max_pool_back(const struct cpu_call *call)
{
    ISA_CHOSEN(cpu_max_pool_back)(call);
}

/* Tuned kernels stand before the general ones of their kind. */
static const struct cpu_choice choices[] = {
    {KIND(CONVOLUTION_WEIGHTS), suits_depthwise, depthwise_run, NULL, depthwise_room},
    {CONVOLUTIONS, suits_winograd, winograd_run, NULL, winograd_room},
    {CONVOLUTIONS | LINEARS, suits_linear, linear_run, NULL, linear_room},
    {KIND(CONVOLUTION_WEIGHTS), suits_direct, direct_weights_run, NULL, direct_weights_room},
    {KIND(CONVOLUTION_DATA), suits_fold, fold_run, NULL, fold_room},
    {CONVOLUTIONS, suits_direct, direct_run, NULL, direct_room},
    {ATTENTIONS, in_fp32, attention_plain_run, attention_cut, attention_plain_room},
    {CONVOLUTIONS | LINEARS | ATTENTIONS, suits_onednn},

    {KIND(INPUT), NULL, cpu_input, by_pixels_in},
    {KIND(ACTIVATE), NULL, cpu_activate, by_pixels_in},
    {KIND(ACTIVATE_BACK), NULL, cpu_activate_back, by_pixels_in},
    {KIND(GATE), NULL, cpu_gate, by_pixels_in},
    {KIND(GATE_BACK), NULL, cpu_gate_back, by_pixels_in},
    {KIND(NORM), NULL, cpu_norm, NULL, cpu_norm_room},
    {KIND(NORM_BACK), NULL, cpu_norm_back, NULL, cpu_norm_room},
    {KIND(LAYER_NORM), NULL, cpu_layer_norm, by_pixels_in},
    {KIND(LAYER_NORM_BACK), NULL, cpu_layer_norm_back, by_pixels_in},
    {KIND(MAX_POOL), NULL, max_pool, by_windows},
    {KIND(MAX_POOL_BACK), NULL, max_pool_back, by_rows_in},
    {KIND(AVERAGE_POOL), NULL, cpu_average_pool, by_windows},
    {KIND(AVERAGE_POOL_BACK), NULL, cpu_average_pool_back, by_pixels_in},
    {KIND(DROPOUT), NULL, cpu_dropout, cpu_dropout_cut},
    {KIND(EMBED), NULL, cpu_embed},
    {KIND(EMBED_BACK), NULL, cpu_embed_back},
    {KIND(CUSTOM) | KIND(CUSTOM_BACK) | KIND(LOSS), is_custom, cpu_custom, NULL, cpu_custom_room},
    {KIND(LOSS), NULL, cpu_loss},

    {KIND(MAP), NULL, cpu_map, cpu_map_cut},
    {KIND(REDUCE) | KIND(CUMSUM), gives_fp32, cpu_reduce, NULL, cpu_reduce_room},
    {KIND(GATHER), keeps_type, cpu_gather, cpu_gather_cut},
    {KIND(SCATTER), gives_fp32, cpu_scatter},
    {KIND(MATMUL), suits_packed_matmul, matmul_packed_run, matmul_cut, matmul_packed_room},
    {KIND(MATMUL), NULL, matmul_run, matmul_cut, matmul_room},
    {KIND(SOFTMAX) | KIND(SOFTMAX_BACK), has_only_activations, cpu_softmax, by_softmax_rows},
    {KIND(CAUSAL_ATTENTION) | KIND(CAUSAL_ATTENTION_BACK), NULL, cpu_causal_attention, NULL,
     cpu_causal_attention_room},
    {KIND(CROSS_ENTROPY), NULL, cpu_cross_entropy, by_pixels_in},
    {KIND(RANDOM), gives_fp32, cpu_random, cpu_random_cut},

    {KIND(OVERFLOW), NULL, cpu_overflow},
    {KIND(ACCUMULATE), NULL, cpu_accumulate},
    {KIND(ADVANCE), NULL, cpu_advance},
    {KIND(SGD), NULL, cpu_sgd},
    {KIND(ADAM), NULL, cpu_adam},
    {KIND(BLEND), NULL, cpu_blend},
    {KIND(RESCALE), NULL, cpu_rescale},
};

const struct cpu_choice *cpu_choose(const struct op *op, enum precision precision)
{
    for (const struct cpu_choice *row = choices; row < choices + COUNT_OF(choices); row++) {
        if ((row->kinds >> op->kind & 1) && (!row->supports || row->supports(op, precision)))
            return row;
    }
    return NULL;
}
