#include "backend/cpu/choice.h"

#include "backend/cpu/attention.h"
#include "backend/cpu/depthwise.h"
#include "backend/cpu/first_layer.h"
#include "backend/cpu/matmul.h"
#include "backend/cpu/unfold.h"
#include "backend/cpu/winograd.h"

_Static_assert(OP_KINDS <= 64, "a set of kinds is one word");

#define KIND(name) (UINT64_C(1) << OP_##name)
#define CONVOLUTIONS (KIND(CONVOLUTION) | KIND(CONVOLUTION_DATA) | KIND(CONVOLUTION_WEIGHTS))
#define LINEARS (KIND(LINEAR) | KIND(LINEAR_DATA) | KIND(LINEAR_WEIGHTS))
#define ATTENTIONS (KIND(ATTENTION) | KIND(ATTENTION_BACK))

static bool in_fp32(const struct op *op, struct cpu_setting setting)
{
    (void)op;
    return setting.precision == PRECISION_FP32;
}

/* With more threads, oneDNN is faster. */
static bool in_fp32_on_one_thread(const struct op *op, struct cpu_setting setting)
{
    return in_fp32(op, setting) && setting.threads == 1;
}

static bool has_only_activations(const struct op *op, struct cpu_setting setting)
{
    for (int role = 0; role < ROLE_COUNT; role++) {
        if (op_has(op, role) && op_operand_form(op, role, setting.precision).element !=
                                    precision_element(setting.precision))
            return false;
    }
    return true;
}

static bool gives_fp32(const struct op *op, struct cpu_setting setting)
{
    return op_operand_form(op, ROLE_Y, setting.precision).element == ELEMENT_F32;
}

static bool keeps_type(const struct op *op, struct cpu_setting setting)
{
    return op_operand_form(op, ROLE_X, setting.precision).element ==
           op_operand_form(op, ROLE_Y, setting.precision).element;
}

static bool reduces_rows(const struct op *op, struct cpu_setting setting)
{
    return gives_fp32(op, setting) && cpu_reduces_rows(op);
}

static bool multiplies_fp32(const struct op *op, struct cpu_setting setting)
{
    return in_fp32(op, setting) && has_only_activations(op, setting);
}

/* Tuned kernels stand before the general ones of their kind. */
static const struct cpu_choice choices[] = {
    {KIND(CONVOLUTION_WEIGHTS), NULL, depthwise_run, depthwise_bytes},
    {CONVOLUTIONS, in_fp32_on_one_thread, winograd_run, winograd_bytes},
    {KIND(CONVOLUTION_WEIGHTS), in_fp32_on_one_thread, first_layer_run, first_layer_bytes},
    {CONVOLUTIONS | LINEARS, in_fp32_on_one_thread, unfold_run, unfold_bytes},
    {ATTENTIONS, in_fp32_on_one_thread, attention_plain_run, attention_plain_bytes},
    {CONVOLUTIONS | LINEARS | ATTENTIONS, NULL, NULL},

    {KIND(INPUT), NULL, cpu_input},
    {KIND(ACTIVATE), NULL, cpu_activate},
    {KIND(ACTIVATE_BACK), NULL, cpu_activate_back},
    {KIND(GATE), NULL, cpu_gate},
    {KIND(GATE_BACK), NULL, cpu_gate_back},
    {KIND(NORM), NULL, cpu_norm},
    {KIND(NORM_BACK), NULL, cpu_norm_back},
    {KIND(LAYER_NORM), NULL, cpu_layer_norm},
    {KIND(LAYER_NORM_BACK), NULL, cpu_layer_norm_back},
    {KIND(MAX_POOL), NULL, cpu_max_pool},
    {KIND(MAX_POOL_BACK), NULL, cpu_max_pool_back},
    {KIND(AVERAGE_POOL), NULL, cpu_average_pool},
    {KIND(AVERAGE_POOL_BACK), NULL, cpu_average_pool_back},
    {KIND(DROPOUT), NULL, cpu_dropout},
    {KIND(EMBED), NULL, cpu_embed},
    {KIND(EMBED_BACK), NULL, cpu_embed_back},
    {KIND(CUSTOM) | KIND(CUSTOM_BACK) | KIND(LOSS), NULL, cpu_custom, cpu_custom_bytes},
    {KIND(LOSS), NULL, cpu_loss},

    {KIND(MAP), NULL, cpu_map},
    {KIND(REDUCE), reduces_rows, cpu_reduce_rows},
    {KIND(REDUCE) | KIND(CUMSUM), gives_fp32, cpu_reduce},
    {KIND(GATHER), keeps_type, cpu_gather},
    {KIND(SCATTER), gives_fp32, cpu_scatter},
    {KIND(MATMUL), multiplies_fp32, matmul_avx2_run, matmul_avx2_bytes},
    {KIND(MATMUL), NULL, matmul_run, matmul_bytes},
    {KIND(SOFTMAX) | KIND(SOFTMAX_BACK), has_only_activations, cpu_softmax},
    {KIND(CAUSAL_ATTENTION) | KIND(CAUSAL_ATTENTION_BACK), NULL, cpu_causal_attention,
     cpu_causal_attention_bytes},
    {KIND(CROSS_ENTROPY), NULL, cpu_cross_entropy},
    {KIND(RANDOM), gives_fp32, cpu_random},

    {KIND(OVERFLOW), NULL, cpu_overflow},
    {KIND(ACCUMULATE), NULL, cpu_accumulate},
    {KIND(ADVANCE), NULL, cpu_advance},
    {KIND(SGD), NULL, cpu_sgd},
    {KIND(ADAM), NULL, cpu_adam},
    {KIND(BLEND), NULL, cpu_blend},
    {KIND(RESCALE), NULL, cpu_rescale},
};

const struct cpu_choice *cpu_choose(const struct op *op, struct cpu_setting setting)
{
    for (const struct cpu_choice *row = choices; row < choices + COUNT_OF(choices); row++) {
        if ((row->kinds >> op->kind & 1) && (!row->supports || row->supports(op, setting)) &&
            (!row->work_bytes || row->work_bytes(op) > 0))
            return row;
    }
    return NULL;
}
