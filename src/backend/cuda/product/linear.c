/* Linear operations and OP_MATMUL, through cuBLASLt. A choice is {"algorithm": [...]}: cuBLASLt's
 * own record of the algorithm as 32-bit words, which its header says may be stored for the same
 * version. */
#include "backend/cuda/library.h"
#include "backend/cuda/product/gemm.h"
#include "backend/cuda/product/libraries.h"
#include "base/memory.h"

#include <cublasLt.h>
#include <string.h>

#define QUOTE(text) #text
#define FILE_OF(major) "libcublasLt.so." QUOTE(major)

/* clang-format off */
#define FUNCTIONS(each)                                                                            \
    each(cublasLtGetVersion) each(cublasLtGetStatusString)                                         \
    each(cublasLtCreate) each(cublasLtDestroy)                                                     \
    each(cublasLtMatmulDescCreate) each(cublasLtMatmulDescDestroy)                                 \
    each(cublasLtMatmulDescSetAttribute)                                                           \
    each(cublasLtMatrixLayoutCreate) each(cublasLtMatrixLayoutDestroy)                             \
    each(cublasLtMatrixLayoutSetAttribute)                                                         \
    each(cublasLtMatmulPreferenceCreate) each(cublasLtMatmulPreferenceDestroy)                     \
    each(cublasLtMatmulPreferenceSetAttribute)                                                     \
    each(cublasLtMatmulAlgoGetHeuristic) each(cublasLtMatmulAlgoCheck) each(cublasLtMatmul)
/* clang-format on */

enum {
    MAX_ALGORITHMS = 16,
    ALGORITHM_WORDS = sizeof(cublasLtMatmulAlgo_t) / sizeof(uint32_t)
};

static struct {
    FUNCTIONS(LIBRARY_POINTER)
} lt;

/* The tensors that are A, B and D, by the last. */
static const enum product_tensor directions[PLAIN_TENSORS][GEMM_OPERANDS] = {
    [TENSOR_Y] = {TENSOR_WEIGHT, TENSOR_X, TENSOR_Y},
    [TENSOR_X] = {TENSOR_WEIGHT, TENSOR_Y, TENSOR_X},
    [TENSOR_WEIGHT] = {TENSOR_X, TENSOR_Y, TENSOR_WEIGHT},
};

/* Each call names its stream and workspace, so the workers share one handle. */
struct linears {
    struct provider base;
    cublasLtHandle_t handle;
};

struct matmul {
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t a;
    cublasLtMatrixLayout_t b;
    cublasLtMatrixLayout_t d; /* and C */
};

struct linear {
    struct product_plan base;
    struct gemm gemm;
    struct matmul matmul;
    cublasLtMatmulAlgo_t algorithm;
};

/* `action` completes "cuBLASLt cannot ...". */
static enum outcome check(cublasStatus_t status, const char *action, struct error *error)
{
    if (status == CUBLAS_STATUS_SUCCESS)
        return OUTCOME_DONE;

    error_describe(error, STINT_FAILED, "cuBLASLt cannot %s: %s", action,
                   lt.cublasLtGetStatusString(status));
    if (status == CUBLAS_STATUS_ALLOC_FAILED || status == CUBLAS_STATUS_EXECUTION_FAILED)
        return OUTCOME_FAILED;
    return OUTCOME_REFUSED;
}

static int load(int version[3], struct error *error)
{
    static const char *const names[] = {FUNCTIONS(LIBRARY_NAME) NULL};

    if (library_load(FILE_OF(CUBLAS_VER_MAJOR), names, &lt, error) != 0)
        return -1;

    const int number = (int)lt.cublasLtGetVersion();

    version[0] = number / 10000;
    version[1] = number / 100 % 100;
    version[2] = number % 100;
    return 0;
}

/* NVIDIA's issue 5807900: a product can be wrong if another kernel uses Tensor Memory at the same
 * time, as cuDNN's and cuBLASLt's own do. CUDA 13.2 has the fix, and its cuBLAS is 13.3. */
bool products_may_overlap(int capability)
{
    const size_t version = lt.cublasLtGetVersion();

    return (capability != 10 && capability != 11) || version < 120800 || version >= 130300;
}

static int open_provider(struct provider *provider, const char *described_device,
                         struct error *error)
{
    cublasLtHandle_t handle;

    if (described_device)
        return error_failure(error, "cuBLASLt cannot plan for a device that is only described");
    if (check(lt.cublasLtCreate(&handle), "start", error) != OUTCOME_DONE)
        return -1;

    ((struct linears *)provider)->handle = handle;
    return 0;
}

static cublasLtHandle_t handle_of(const struct provider *provider)
{
    return ((const struct linears *)provider)->handle;
}

static void close_provider(struct provider *provider)
{
    if (handle_of(provider))
        lt.cublasLtDestroy(handle_of(provider));
}

static struct gemm gemm_of(const struct op *op, enum precision precision)
{
    if (op->kind == OP_MATMUL)
        return gemm_of_matmul(op);

    const enum product_tensor result = shape_result(op);
    struct gemm gemm = {.batch = shape_batch(op), .calls = 1};

    for (enum gemm_operand operand = 0; operand < GEMM_OPERANDS; operand++) {
        const enum product_tensor tensor = directions[result][operand];
        const struct operand_form form = shape_tensor(op, tensor, precision);
        const int64_t rows = tensor == TENSOR_Y ? op->out.channels : op->in.channels;
        const int64_t stride = (int64_t)form.count / gemm.batch;

        gemm.matrices[operand] = (struct gemm_matrix){
            .element = form.element,
            .rows = rows,
            .columns = stride / rows,
            .leading = rows,
            .batch_stride = stride,
            .alignment = gemm.batch > 1 ? GEMM_ALIGNMENT : PRODUCT_ALIGNMENT,
        };
    }
    gemm.matrices[GEMM_A].transposed = result == TENSOR_Y;
    gemm.matrices[GEMM_B].transposed = result == TENSOR_WEIGHT;
    return gemm;
}

static cublasStatus_t make_layout(cublasLtMatrixLayout_t *layout, const struct gemm *gemm,
                                  enum gemm_operand operand)
{
    static const cudaDataType_t types[] = {
        [ELEMENT_F32] = CUDA_R_32F, [ELEMENT_BF16] = CUDA_R_16BF, [ELEMENT_F16] = CUDA_R_16F};
    const struct gemm_matrix *matrix = &gemm->matrices[operand];
    cublasStatus_t status =
        lt.cublasLtMatrixLayoutCreate(layout, types[matrix->element], (uint64_t)matrix->rows,
                                      (uint64_t)matrix->columns, matrix->leading);

    if (status == CUBLAS_STATUS_SUCCESS && gemm->batch > 1)
        status = lt.cublasLtMatrixLayoutSetAttribute(*layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                                                     &gemm->batch, sizeof gemm->batch);
    if (status == CUBLAS_STATUS_SUCCESS && gemm->batch > 1)
        status = lt.cublasLtMatrixLayoutSetAttribute(
            *layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &matrix->batch_stride,
            sizeof matrix->batch_stride);
    return status;
}

static cublasStatus_t set_transpose(cublasLtMatmulDesc_t operation,
                                    cublasLtMatmulDescAttributes_t name, bool transposed)
{
    const int32_t value = transposed ? CUBLAS_OP_T : CUBLAS_OP_N;

    return lt.cublasLtMatmulDescSetAttribute(operation, name, &value, sizeof value);
}

/* With GELU, D gets what is gated, and the auxiliary matrix what it is made from. */
static cublasStatus_t bind_epilogue(cublasLtMatmulDesc_t operation, const struct op *op,
                                    const void *bias, const void *auxiliary)
{
    cublasStatus_t status = CUBLAS_STATUS_SUCCESS;

    if (op_has(op, ROLE_BIAS))
        status = lt.cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                                                   &bias, sizeof bias);
    if (status == CUBLAS_STATUS_SUCCESS && op_has(op, ROLE_GATED))
        status = lt.cublasLtMatmulDescSetAttribute(
            operation, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, &auxiliary, sizeof auxiliary);
    return status;
}

/* Until the product runs, cuBLASLt takes only the alignment from its epilogue's pointers. */
static cublasStatus_t set_epilogue(cublasLtMatmulDesc_t operation, const struct op *op,
                                   const struct gemm *gemm)
{
    const void *aligned = (const void *)PRODUCT_ALIGNMENT;
    const int64_t leading = gemm->matrices[GEMM_D].leading;
    const uint32_t epilogue =
        op_has(op, ROLE_GATED) ? CUBLASLT_EPILOGUE_GELU_AUX_BIAS : CUBLASLT_EPILOGUE_BIAS;
    cublasStatus_t status = lt.cublasLtMatmulDescSetAttribute(
        operation, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, sizeof epilogue);

    if (status == CUBLAS_STATUS_SUCCESS && op_has(op, ROLE_GATED))
        status = lt.cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD,
                                                   &leading, sizeof leading);
    return status == CUBLAS_STATUS_SUCCESS ? bind_epilogue(operation, op, aligned, aligned)
                                           : status;
}

/* destroy_matmul() follows, even after a failure. */
static cublasStatus_t make_matmul(struct matmul *matmul, const struct op *op,
                                  const struct gemm *gemm, enum precision precision)
{
    const cublasComputeType_t compute =
        precision == PRECISION_TF32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    cublasStatus_t status = lt.cublasLtMatmulDescCreate(&matmul->operation, compute, CUDA_R_32F);

    if (status == CUBLAS_STATUS_SUCCESS)
        status = set_transpose(matmul->operation, CUBLASLT_MATMUL_DESC_TRANSA,
                               gemm->matrices[GEMM_A].transposed);
    if (status == CUBLAS_STATUS_SUCCESS)
        status = set_transpose(matmul->operation, CUBLASLT_MATMUL_DESC_TRANSB,
                               gemm->matrices[GEMM_B].transposed);
    if (status == CUBLAS_STATUS_SUCCESS && op_has(op, ROLE_BIAS))
        status = set_epilogue(matmul->operation, op, gemm);
    if (status == CUBLAS_STATUS_SUCCESS)
        status = make_layout(&matmul->a, gemm, GEMM_A);
    if (status == CUBLAS_STATUS_SUCCESS)
        status = make_layout(&matmul->b, gemm, GEMM_B);
    if (status == CUBLAS_STATUS_SUCCESS)
        status = make_layout(&matmul->d, gemm, GEMM_D);
    return status;
}

static void destroy_matmul(const struct matmul *matmul)
{
    cublasLtMatrixLayout_t layouts[] = {matmul->a, matmul->b, matmul->d};

    for (size_t index = 0; index < COUNT_OF(layouts); index++)
        if (layouts[index])
            lt.cublasLtMatrixLayoutDestroy(layouts[index]);
    if (matmul->operation)
        lt.cublasLtMatmulDescDestroy(matmul->operation);
}

static cublasStatus_t set_preferences(cublasLtMatmulPreference_t preference,
                                      const struct gemm *gemm)
{
    static const uint64_t workspace = SHAPE_MIN_WORKSPACE;
    const struct gemm_matrix *matrices = gemm->matrices;

    /* A sum that is split is finished in fp32 and in a fixed order. No split is always allowed. */
    static const uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;

    const struct {
        cublasLtMatmulPreferenceAttributes_t name;
        const void *value;
        size_t size;
    } settings[] = {
        {CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace, sizeof workspace},
        {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &reductions, sizeof reductions},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, &matrices[GEMM_A].alignment, sizeof(uint32_t)},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, &matrices[GEMM_B].alignment, sizeof(uint32_t)},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, &matrices[GEMM_D].alignment, sizeof(uint32_t)},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, &matrices[GEMM_D].alignment, sizeof(uint32_t)},
    };
    cublasStatus_t status = CUBLAS_STATUS_SUCCESS;

    for (size_t index = 0; index < COUNT_OF(settings) && status == CUBLAS_STATUS_SUCCESS; index++)
        status = lt.cublasLtMatmulPreferenceSetAttribute(
            preference, settings[index].name, settings[index].value, settings[index].size);
    return status;
}

static cublasStatus_t consult(const struct provider *provider, const struct op *op,
                              cublasLtMatmulHeuristicResult_t *results, int *count)
{
    const struct gemm gemm = gemm_of(op, provider->precision);
    struct matmul matmul = {0};
    cublasLtMatmulPreference_t preference;
    cublasStatus_t status = lt.cublasLtMatmulPreferenceCreate(&preference);

    if (status != CUBLAS_STATUS_SUCCESS)
        return status;

    status = set_preferences(preference, &gemm);
    if (status == CUBLAS_STATUS_SUCCESS)
        status = make_matmul(&matmul, op, &gemm, provider->precision);
    if (status == CUBLAS_STATUS_SUCCESS)
        status = lt.cublasLtMatmulAlgoGetHeuristic(handle_of(provider), matmul.operation, matmul.a,
                                                   matmul.b, matmul.d, matmul.d, preference,
                                                   MAX_ALGORITHMS, results, count);
    destroy_matmul(&matmul);
    lt.cublasLtMatmulPreferenceDestroy(preference);
    return status;
}

/* NULL for lack of memory. */
static json_t *write_choice(const cublasLtMatmulAlgo_t *algorithm)
{
    uint32_t words[ALGORITHM_WORDS];
    json_t *array = json_array();

    memcpy(words, algorithm, sizeof words);
    for (size_t index = 0; index < ALGORITHM_WORDS; index++) {
        if (json_array_append_new(array, json_integer(words[index])) != 0) {
            json_decref(array);
            return NULL;
        }
    }
    return json_pack("{s:o}", "algorithm", array);
}

static bool read_choice(const json_t *choice, cublasLtMatmulAlgo_t *algorithm)
{
    const json_t *array = json_object_get(choice, "algorithm");
    uint32_t words[ALGORITHM_WORDS];

    for (size_t index = 0; index < ALGORITHM_WORDS; index++) {
        const json_t *word = json_array_get(array, index);

        if (!json_is_integer(word))
            return false;
        words[index] = (uint32_t)json_integer_value(word);
    }
    memcpy(algorithm, words, sizeof words);
    return true;
}

static enum outcome offer(const struct provider *provider, const struct op *op, json_t *choices,
                          struct error *error)
{
    cublasLtMatmulHeuristicResult_t results[MAX_ALGORITHMS] = {0};
    int count = 0;

    if (op_has(op, ROLE_GATED) &&
        gemm_of(op, provider->precision).matrices[GEMM_D].leading % 8 != 0)
        return outcome_refused(error, "its GELU needs a multiple of 8 outputs");

    const enum outcome outcome =
        check(consult(provider, op, results, &count), "suggest algorithms", error);

    if (outcome != OUTCOME_DONE)
        return outcome;

    for (int index = 0; index < count; index++)
        if (results[index].state == CUBLAS_STATUS_SUCCESS &&
            json_array_append_new(choices, write_choice(&results[index].algo)) != 0)
            return error_plan_memory(error);
    return OUTCOME_DONE;
}

static enum outcome build(struct product_plan *plan, json_t *choice, struct error *error)
{
    struct linear *self = (struct linear *)plan;
    struct matmul *matmul = &self->matmul;
    cublasLtMatmulHeuristicResult_t result = {0};

    if (!read_choice(choice, &self->algorithm))
        return outcome_refused(error, "it is not an algorithm");

    self->gemm = gemm_of(plan->op, plan->provider->precision);

    cublasStatus_t status = make_matmul(matmul, plan->op, &self->gemm, plan->provider->precision);

    if (status == CUBLAS_STATUS_SUCCESS)
        status =
            lt.cublasLtMatmulAlgoCheck(handle_of(plan->provider), matmul->operation, matmul->a,
                                       matmul->b, matmul->d, matmul->d, &self->algorithm, &result);

    /* The algorithm gets all the workspace that the heuristics were promised. */
    plan->workspace_bytes = MAX_OF(result.workspaceSize, SHAPE_MIN_WORKSPACE);
    return check(status, "use the algorithm", error);
}

static void discard(struct product_plan *plan)
{
    destroy_matmul(&((struct linear *)plan)->matmul);
}

static enum outcome run(const struct product_plan *plan, const struct call *call,
                        struct error *error)
{
    const struct linear *self = (const struct linear *)plan;
    const struct matmul *matmul = &self->matmul;
    const enum product_tensor *tensors = directions[shape_result(plan->op)];
    const float one = 1;
    const bool skips = op_has(plan->op, ROLE_SKIP);
    const float kept = call->adds || skips ? 1 : 0;
    cublasStatus_t status = bind_epilogue(matmul->operation, plan->op, call->tensors[TENSOR_BIAS],
                                          call->tensors[tensors[GEMM_D]]);

    for (int64_t done = 0; done < self->gemm.calls && status == CUBLAS_STATUS_SUCCESS; done++) {
        char *at[GEMM_OPERANDS];

        for (enum gemm_operand operand = 0; operand < GEMM_OPERANDS; operand++) {
            const struct gemm_matrix *matrix = &self->gemm.matrices[operand];

            at[operand] = (char *)call->tensors[tensors[operand]] +
                          (size_t)(done * matrix->call_stride) * element_bytes(matrix->element);
        }

        void *d = op_has(plan->op, ROLE_GATED) ? call->tensors[TENSOR_GATED] : at[GEMM_D];
        const void *c = skips ? call->tensors[TENSOR_SKIP] : d;

        status = lt.cublasLtMatmul(handle_of(plan->provider), matmul->operation, &one, at[GEMM_A],
                                   matmul->a, at[GEMM_B], matmul->b, &kept, c, matmul->d, d,
                                   matmul->d, &self->algorithm, call->workspace,
                                   plan->workspace_bytes, call->stream);
    }
    return check(status, "run the matrix product", error);
}

const struct provider_type linear_provider = {
    .name = "cuBLASLt",
    .file = FILE_OF(CUBLAS_VER_MAJOR),
    .provider_size = sizeof(struct linears),
    .plan_size = sizeof(struct linear),
    .load = load,
    .open = open_provider,
    .close = close_provider,
    .offer = offer,
    .build = build,
    .discard = discard,
    .run = run,
};
