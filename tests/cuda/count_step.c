/* Counts what the forward and backward pass of one slot ask of a GPU, in bf16. Nothing is computed.
 *
 * usage: count_step [--operations]
 *
 * Launches are counted by queueing the plan's operations into a graph on the emulator. A call of
 * cuDNN or cuBLASLt counts as one, however many kernels it has. Bytes are those of each operand,
 * for each pass that a kernel makes over it, as if no cache held any and a library read each just
 * once.
 * "Unfused" is the plan that a CPU gets. --operations gives both for each kind of operation too. */
#include "backend/cuda/kernel_table.h"
#include "backend/cuda/library_call.h"
#include "backend/cuda/product/sdpa.h"
#include "cuda/emulator/emulator.h"
#include "cuda/named_plans.h"

#include <stdio.h>
#include <string.h>

#define PRECISION PRECISION_BF16

struct tally {
    double bytes;
    long launches;
};

static const struct op *queued_op;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
__typeof__(emulator_is_device) __wrap_emulator_is_device;
__typeof__(products_run) __wrap_products_run;

/* No kernel runs, so the operands need no memory. */
bool __wrap_emulator_is_device(const void *memory, size_t bytes)
{
    (void)memory, (void)bytes;
    return true;
}

/* A convolution's DWEIGHT is widened by a kernel of stint's. */
int __wrap_products_run(struct products *products, size_t op, int part, int worker,
                        cudaStream_t stream, const struct product_operands *operands,
                        struct error *error)
{
    long calls = queued_op->kind == OP_CONVOLUTION_WEIGHTS ? 2 : 1;

    (void)products, (void)op, (void)worker, (void)stream, (void)operands, (void)error;
    if (part == PART_FUSED && shape_is_attention(queued_op)) {
        const struct sdpa sdpa = sdpa_of(queued_op);

        calls = sdpa.samples / sdpa.call_samples * (sdpa.groups / sdpa.call_groups);
    }
    emulator_add("launches", calls);
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* A repeated element is read once. */
static double bytes_of(const struct op *op, enum op_role role)
{
    const struct view *view = op->operands[role].view;
    double bytes = op_has(op, role) ? (double)op_operand_bytes(op, role, PRECISION) : 0;

    for (int axis = 0; view && op_is_generic(op) && axis < view->shape.rank; axis++)
        bytes /= view->strides[axis] == 0 ? (double)view->shape.extents[axis] : 1;
    return bytes;
}

static double norm_passes(const struct op *op, enum op_role role)
{
    const bool is_gradient = role == ROLE_DY || role == ROLE_Y || role == ROLE_MASK ||
                             role == ROLE_CHOICE; /* or tells where it passes */

    if (role == ROLE_X || role == ROLE_DSKIP)
        return 2;
    return op->kind == OP_NORM_BACK && is_gradient && !op_has(op, ROLE_DSKIP) ? 2 : 1;
}

static double passes_over(const struct op *op, enum op_role role, bool fused)
{
    const bool is_argument = role >= ROLE_ARGUMENT && role < ROLE_DARGUMENT;

    if (op_has_weights(op) && (role == ROLE_WEIGHT || role == ROLE_BIAS))
        return 0.5; /* a copy in bf16 */

    switch (op->kind) {
    case OP_CONVOLUTION_WEIGHTS:
    case OP_LINEAR_WEIGHTS:
        return role == ROLE_DWEIGHT && (op->adds || op_is_convolution(op)) ? 2 : 1;
    case OP_NORM:
    case OP_NORM_BACK:
        return norm_passes(op, role);
    case OP_LAYER_NORM_BACK:
        return role == ROLE_X || role == ROLE_DY ? 2 : 1;
    case OP_ACTIVATE_BACK:
        return role != ROLE_DX || op->relu ||
               op->operands[ROLE_DX].offset != op->operands[ROLE_DY].offset;
    case OP_GATHER: /* of the table, only the rows that are taken */
        return role == ROLE_X ? 0 : role == ROLE_Y ? 2 : 1;
    case OP_SCATTER:
        return role == ROLE_Y && op->adds ? 2 * bytes_of(op, ROLE_X) / bytes_of(op, ROLE_Y) : 1;
    case OP_CAUSAL_ATTENTION:
    case OP_CAUSAL_ATTENTION_BACK:
        if (role == ROLE_X || role == ROLE_DX)
            return 0;
        return op->kind == OP_CAUSAL_ATTENTION_BACK && !fused && (is_argument || role == ROLE_DY)
                   ? 3
                   : 1;
    default:
        return role != ROLE_WORK && role != ROLE_ATTENTION;
    }
}

/* Beside its operands. In several steps, OP_ATTENTION copies its heads and has scores in fp32. */
static double attention_bytes(const struct op *op, bool fused)
{
    const struct sdpa sdpa = sdpa_of(op);
    const double calls =
        (double)(sdpa.samples * sdpa.groups) / (double)(sdpa.call_samples * sdpa.call_groups);

    if (fused || sdpa.causal)
        return fused ? 2 * calls * (double)sdpa_workspace(&sdpa) : 0;

    const double heads = bytes_of(op, sdpa.back ? ROLE_DY : ROLE_Y);
    const double scores = bytes_of(op, ROLE_ATTENTION);

    return sdpa.back ? 15 * heads + 9 * scores : 8 * heads + 6 * scores;
}

static int count_op(const struct kernel_call *call, bool for_gpu, struct tally *tally,
                    struct error *error)
{
    const struct op *op = queued_op = call->op;
    const struct kernel_row *row = kernel_table_find(op, PRECISION);
    const bool fused = for_gpu && (shape_is_attention(op) ? sdpa_suits(op) : shape_is_fused(op));
    const struct weights_copy weights = {.memory = (char *)call->workspace};
    const long before = emulator_counted("launches");

    if (row->route == ROUTE_LIBRARY &&
        library_call_queue(&(struct library_call){*call, NULL, &weights, .fused = fused}, error) <
            0)
        return -1;
    if (row->route == ROUTE_OWN && row->launch(call) != cudaSuccess)
        return error_failure(error, "cannot queue the %s", op_name(op->kind));

    tally->launches += emulator_counted("launches") - before;
    tally->bytes += shape_is_attention(op) ? attention_bytes(op, fused) : 0;
    for (enum op_role role = 0; role < ROLE_COUNT; role++)
        if (op_has(op, role))
            tally->bytes += passes_over(op, role, fused) * bytes_of(op, role);
    return 0;
}

/* Fills in a tally for each kind of operation, and then their sum. */
static int count_model(const struct named_model *named, bool for_gpu, struct kernel_call call,
                       struct tally tallies[OP_KINDS + 1], size_t *scratch, struct error *error)
{
    struct model *model;
    struct plan *plan = named_plan(named, PRECISION, for_gpu, &model, error);
    int result = plan ? 0 : -1;

    for (size_t index = 0; result == 0 && index < plan->step_count; index++) {
        call.op = &plan->ops[index];
        result = count_op(&call, for_gpu, &tallies[call.op->kind], error);
    }
    for (enum op_kind kind = 0; kind < OP_KINDS; kind++) {
        tallies[OP_KINDS].bytes += tallies[kind].bytes;
        tallies[OP_KINDS].launches += tallies[kind].launches;
    }
    *scratch = plan ? plan->scratch_bytes : 0;
    plan_destroy(plan);
    model_destroy(model);
    return result;
}

static int report(const struct named_model *named, struct kernel_call call, bool by_kind,
                  struct error *error)
{
    struct tally tallies[2][OP_KINDS + 1] = {0};
    size_t scratch[2];

    for (int for_gpu = 0; for_gpu < 2; for_gpu++)
        if (count_model(named, for_gpu, call, tallies[for_gpu], &scratch[for_gpu], error) < 0)
            return -1;

    printf("%s, %d samples: activations take %.2f GB, and %.2f GB unfused\n", named->name,
           named->micro_batch, (double)scratch[1] / 1e9, (double)scratch[0] / 1e9);
    for (int kind = by_kind ? 0 : OP_KINDS; kind <= OP_KINDS; kind++) {
        const struct tally fused = tallies[1][kind];
        const struct tally plain = tallies[0][kind];

        if (fused.launches + plain.launches > 0)
            printf("  %-28s %6.2f GB in %4ld launches; unfused %6.2f GB in %4ld\n",
                   kind == OP_KINDS ? "all" : op_name(kind), fused.bytes / 1e9, fused.launches,
                   plain.bytes / 1e9, plain.launches);
    }
    return 0;
}

int main(int argc, char **argv)
{
    const struct named_model *models[] = {&named_resnet50, &named_vit_base, &named_gpt2};
    const bool by_kind = argc == 2 && strcmp(argv[1], "--operations") == 0;
    struct bindings bindings = {.training = true};
    struct kernel_call call = {.bindings = &bindings, .element = precision_element(PRECISION)};
    struct error error = {.message = "the emulator cannot start"};
    cudaGraph_t graph;

    if (argc > 1 + by_kind) {
        fprintf(stderr, "usage: count_step [--operations]\n");
        return 2;
    }

    bool counted =
        cudaMalloc((void **)&call.workspace, OP_ALIGNMENT) == cudaSuccess &&
        cudaStreamCreateWithFlags(&call.stream, cudaStreamNonBlocking) == cudaSuccess &&
        cudaStreamBeginCapture(call.stream, cudaStreamCaptureModeThreadLocal) == cudaSuccess;

    for (int space = SPACE_NONE + 1; space < SPACE_COUNT; space++)
        bindings.spaces[space] = call.workspace;
    for (size_t index = 0; counted && index < COUNT_OF(models); index++)
        counted = report(models[index], call, by_kind, &error) == 0;
    if (!counted) {
        fprintf(stderr, "count_step: %s\n", error.message);
        return 1;
    }

    cudaStreamEndCapture(call.stream, &graph);
    cudaGraphDestroy(graph);
    cudaStreamDestroy(call.stream);
    cudaFree(call.workspace);
    return 0;
}
