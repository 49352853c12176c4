/* A stand-in for cuBLASLt on the emulated GPU, for column-major products and two epilogues. It
 * computes from the descriptors alone, and aborts on a breach of the manual's rules.
 *
 * STAND_IN_CUBLAS_VERSION in the environment sets the version that it reports. */
#include "base/memory.h"
#include "cuda/matrix.h"
#include "cuda/workspace.h"

#include <cublasLt.h>

#define expect(condition, ...)                                                                     \
    do {                                                                                           \
        if (!(condition))                                                                          \
            emulator_refuse("cuBLASLt: " __VA_ARGS__);                                             \
    } while (0)

#define WORKSPACE_ALIGNMENT 256

enum {
    A,
    B,
    C,
    D,
    MATRICES
};

struct cublasLtContext {
    bool has_run;
};

struct layout {
    enum element element;
    int64_t rows;
    int64_t columns;
    int64_t leading;
    int32_t batch;
    int64_t stride; /* in elements */
};

struct operation {
    cublasComputeType_t compute;
    int32_t transposes[2];
    uint32_t epilogue;
    void *bias;
    void *auxiliary;
    int64_t auxiliary_leading;
};

struct preference {
    uint64_t workspace_bytes;
    uint32_t reductions;
    uint32_t alignments[MATRICES];
};

/* In the order of the heuristics, which put first all that a caller has to rule out. */
static const struct algorithm {
    cublasLtReductionScheme_t reduction;
    uint32_t alignment;
    size_t workspace_bytes;
    float milliseconds;
} algorithms[] = {
    {CUBLASLT_REDUCTION_SCHEME_INPLACE, 16, 64, 0.01f},
    {CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE, 16, 64, 0.01f},
    {CUBLASLT_REDUCTION_SCHEME_NONE, 256, 0, 0.01f},
    {CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 16, (size_t)1 << 40, 0.01f},
    {CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 16, 4096, 0.2f},
    {CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 16, 4096, 0.1f},
    {CUBLASLT_REDUCTION_SCHEME_NONE, 2, 0, 5},
};

#define LIKELIEST 4 /* of those that a caller may take */

struct job {
    struct operation operation;
    struct layout layouts[MATRICES];
    void *memory[MATRICES];
    struct workspace workspace;
    const struct algorithm *algorithm;
    float alpha;
    float beta;
};

size_t cublasLtGetVersion(void)
{
    const char *version = getenv("STAND_IN_CUBLAS_VERSION");

    return version ? strtoul(version, NULL, 10) : CUBLAS_VERSION;
}

const char *cublasLtGetStatusString(cublasStatus_t status)
{
    return status == CUBLAS_STATUS_NOT_SUPPORTED ? "the requested functionality is not supported"
                                                 : "the function failed to launch on the GPU";
}

static cublasStatus_t destroy(void *object)
{
    expect(object, "a null object is destroyed");
    free(object);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *lightHandle)
{
    expect(!emulator_is_capturing(), "a handle is created during a capture");
    *lightHandle = stand_in_allocate(1, sizeof **lightHandle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t lightHandle)
{
    return destroy(lightHandle);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *matmulDesc,
                                        cublasComputeType_t computeType, cudaDataType_t scaleType)
{
    struct operation *operation = stand_in_allocate(1, sizeof *operation);

    expect(computeType == CUBLAS_COMPUTE_32F || computeType == CUBLAS_COMPUTE_32F_FAST_TF32,
           "the stand-in sums in fp32 only");
    expect(scaleType == CUDA_R_32F, "sums in fp32 need scales in fp32");
    operation->compute = computeType;
    operation->epilogue = CUBLASLT_EPILOGUE_DEFAULT;
    *matmulDesc = (cublasLtMatmulDesc_t)operation;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t matmulDesc)
{
    return destroy(matmulDesc);
}

static cublasStatus_t set(void *field, size_t field_size, const void *value, size_t size)
{
    expect(size == field_size, "an attribute of %zu bytes is given %zu", field_size, size);
    memcpy(field, value, size);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmulDesc,
                                              cublasLtMatmulDescAttributes_t attr, const void *buf,
                                              size_t sizeInBytes)
{
    struct operation *operation = (struct operation *)matmulDesc;

    if (attr == CUBLASLT_MATMUL_DESC_EPILOGUE)
        return set(&operation->epilogue, sizeof(uint32_t), buf, sizeInBytes);
    if (attr == CUBLASLT_MATMUL_DESC_BIAS_POINTER)
        return set(&operation->bias, sizeof(void *), buf, sizeInBytes);
    if (attr == CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER)
        return set(&operation->auxiliary, sizeof(void *), buf, sizeInBytes);
    if (attr == CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD)
        return set(&operation->auxiliary_leading, sizeof(int64_t), buf, sizeInBytes);

    expect(attr == CUBLASLT_MATMUL_DESC_TRANSA || attr == CUBLASLT_MATMUL_DESC_TRANSB,
           "the stand-in has no attribute %d of a product", attr);
    return set(&operation->transposes[attr == CUBLASLT_MATMUL_DESC_TRANSA ? A : B], sizeof(int32_t),
               buf, sizeInBytes);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *matLayout, cudaDataType type,
                                          uint64_t rows, uint64_t cols, int64_t ld)
{
    struct layout *layout = stand_in_allocate(1, sizeof *layout);

    expect(type == CUDA_R_32F || type == CUDA_R_16F || type == CUDA_R_16BF,
           "a matrix is of type %d", type);
    expect(rows > 0 && cols > 0 && ld >= (int64_t)rows, "a matrix is empty, or overlaps itself");
    *layout =
        (struct layout){.rows = (int64_t)rows, .columns = (int64_t)cols, .leading = ld, .batch = 1};
    if (type != CUDA_R_32F)
        layout->element = type == CUDA_R_16F ? ELEMENT_F16 : ELEMENT_BF16;
    *matLayout = (cublasLtMatrixLayout_t)layout;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t matLayout,
                                                cublasLtMatrixLayoutAttribute_t attr,
                                                const void *buf, size_t sizeInBytes)
{
    struct layout *layout = (struct layout *)matLayout;

    if (attr == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)
        return set(&layout->batch, sizeof layout->batch, buf, sizeInBytes);

    expect(attr == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
           "the stand-in has no attribute %d of a matrix", attr);
    return set(&layout->stride, sizeof layout->stride, buf, sizeInBytes);
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t matLayout)
{
    return destroy(matLayout);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *pref)
{
    struct preference *preference = stand_in_allocate(1, sizeof *preference);

    *preference = (struct preference){0, CUBLASLT_REDUCTION_SCHEME_MASK, {256, 256, 256, 256}};
    *pref = (cublasLtMatmulPreference_t)preference;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t pref)
{
    return destroy(pref);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attr,
                                                    const void *buf, size_t sizeInBytes)
{
    struct preference *preference = (struct preference *)pref;
    const int matrix = (int)attr - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;

    if (attr == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
        return set(&preference->workspace_bytes, sizeof(uint64_t), buf, sizeInBytes);
    if (attr == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
        return set(&preference->reductions, sizeof(uint32_t), buf, sizeInBytes);

    expect(matrix >= A && matrix <= D, "the stand-in has no preference %d", attr);
    return set(&preference->alignments[matrix], sizeof(uint32_t), buf, sizeInBytes);
}

static bool has_bias(const struct job *job)
{
    return job->operation.epilogue != CUBLASLT_EPILOGUE_DEFAULT;
}

static bool has_gelu(const struct job *job)
{
    return job->operation.epilogue == CUBLASLT_EPILOGUE_GELU_AUX_BIAS;
}

static void check_epilogue(const struct job *job)
{
    const struct operation *operation = &job->operation;

    expect(!has_bias(job) || has_gelu(job) || operation->epilogue == CUBLASLT_EPILOGUE_BIAS,
           "the stand-in has no epilogue %u", operation->epilogue);
    expect(!has_bias(job) || (operation->bias && job->layouts[D].batch == 1),
           "an epilogue lacks its bias, or is for a batch");
    expect(!has_gelu(job) || (operation->auxiliary && operation->auxiliary_leading % 8 == 0 &&
                              operation->auxiliary_leading >= job->layouts[D].rows),
           "GELU's auxiliary matrix is absent, or has a leading dimension that is not allowed");
}

static struct job describe(cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t a,
                           cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c,
                           cublasLtMatrixLayout_t d)
{
    const struct job job = {.operation = *(struct operation *)operation,
                            .layouts = {*(struct layout *)a, *(struct layout *)b,
                                        *(struct layout *)c, *(struct layout *)d}};
    const struct layout *layouts = job.layouts;
    int64_t rows[MATRICES];
    int64_t columns[MATRICES];

    for (int matrix = A; matrix <= D; matrix++) {
        const bool turned = matrix <= B && job.operation.transposes[matrix] != CUBLAS_OP_N;

        rows[matrix] = turned ? layouts[matrix].columns : layouts[matrix].rows;
        columns[matrix] = turned ? layouts[matrix].rows : layouts[matrix].columns;
        expect(layouts[matrix].batch == layouts[D].batch, "the matrices' batches differ");
    }
    expect(layouts[D].batch == 1 || layouts[D].stride >= layouts[D].leading * layouts[D].columns,
           "the results of a batch overlap");
    expect(columns[A] == rows[B] && rows[A] == rows[D] && columns[B] == columns[D] &&
               rows[C] == rows[D] && columns[C] == columns[D],
           "the matrices' shapes do not match");
    expect(layouts[A].element == layouts[B].element && layouts[C].element == layouts[D].element &&
               (layouts[D].element == layouts[A].element || layouts[D].element == ELEMENT_F32),
           "the manual lists no such combination of types");
    expect(job.operation.compute == CUBLAS_COMPUTE_32F || layouts[A].element == ELEMENT_F32,
           "TF32 is for fp32 matrices");
    check_epilogue(&job);
    return job;
}

/* Every word counts, so that one that is stored wrongly is found out. */
static cublasLtMatmulAlgo_t encode(size_t index)
{
    cublasLtMatmulAlgo_t code = {{index}};

    for (size_t word = 1; word < COUNT_OF(code.data); word++)
        code.data[word] = UINT64_MAX / (word + 1) * word + index;
    return code;
}

static const struct algorithm *decode(const cublasLtMatmulAlgo_t *code)
{
    const cublasLtMatmulAlgo_t expected = encode(code->data[0]);

    if (code->data[0] >= COUNT_OF(algorithms) || memcmp(code, &expected, sizeof expected) != 0)
        return NULL;
    return &algorithms[code->data[0]];
}

static bool is_preferred(const struct algorithm *algorithm, const struct preference *preference)
{
    for (int matrix = A; matrix <= D; matrix++)
        if (algorithm->alignment > preference->alignments[matrix])
            return false;
    return algorithm->workspace_bytes <= preference->workspace_bytes &&
           (algorithm->reduction & ~preference->reductions) == 0;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t operationDesc, cublasLtMatrixLayout_t Adesc,
    cublasLtMatrixLayout_t Bdesc, cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
    cublasLtMatmulPreference_t preference, int requestedAlgoCount,
    cublasLtMatmulHeuristicResult_t heuristicResultsArray[], int *returnAlgoCount)
{
    int count = 0;

    expect(lightHandle && requestedAlgoCount > 0, "heuristics need a handle, and room for results");

    const struct job job = describe(operationDesc, Adesc, Bdesc, Cdesc, Ddesc);

    if (has_bias(&job) && stand_in_fusion_is("refused"))
        return CUBLAS_STATUS_NOT_SUPPORTED;

    for (size_t index = 0; index < COUNT_OF(algorithms) && count < requestedAlgoCount; index++)
        if (is_preferred(&algorithms[index], (struct preference *)preference))
            heuristicResultsArray[count++] = (cublasLtMatmulHeuristicResult_t){
                .algo = encode(index), .workspaceSize = algorithms[index].workspace_bytes};
    *returnAlgoCount = count;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoCheck(cublasLtHandle_t lightHandle,
                                       cublasLtMatmulDesc_t operationDesc,
                                       cublasLtMatrixLayout_t Adesc, cublasLtMatrixLayout_t Bdesc,
                                       cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
                                       const cublasLtMatmulAlgo_t *algo,
                                       cublasLtMatmulHeuristicResult_t *result)
{
    const struct algorithm *algorithm = decode(algo);

    expect(lightHandle, "checking an algorithm needs a handle");
    describe(operationDesc, Adesc, Bdesc, Cdesc, Ddesc);
    if (!algorithm)
        return CUBLAS_STATUS_NOT_SUPPORTED;

    result->workspaceSize = algorithm->workspace_bytes;
    return CUBLAS_STATUS_SUCCESS;
}

/* The transpose of op(A) or op(B), since what is column-major there is row-major here. */
static struct matrix load(const struct job *job, int which)
{
    const struct layout *layout = &job->layouts[which];
    const struct matrix matrix = matrix_create(layout->columns, layout->rows);
    const int fraction =
        job->operation.compute == CUBLAS_COMPUTE_32F ? FRACTION_FP32 : FRACTION_TF32;

    for (int64_t column = 0; column < layout->columns; column++)
        for (int64_t row = 0; row < layout->rows; row++)
            matrix.values[column * layout->rows + row] = number_round(
                number_load(job->memory[which], layout->element, column * layout->leading + row),
                fraction);
    return job->operation.transposes[which] == CUBLAS_OP_N ? matrix : matrix_transpose(matrix);
}

/* The bias and the auxiliary matrix are of D's type, and GELU is the approximation by tanh. */
static float finish(const struct job *job, float value, int64_t row, int64_t column)
{
    const struct operation *operation = &job->operation;
    const enum element element = job->layouts[D].element;

    value += number_load(operation->bias, element, row);
    if (!has_gelu(job))
        return value;

    number_store(operation->auxiliary, element, column * operation->auxiliary_leading + row, value);
    return 0.5f * value * (1 + tanhf(0.7978846f * (value + 0.044715f * value * value * value)));
}

static void multiply(const struct job *job)
{
    const struct layout *c = &job->layouts[C];
    const struct layout *d = &job->layouts[D];
    static int64_t races;
    const int64_t index = job->algorithm - algorithms;
    const int64_t turn = index == LIKELIEST && stand_in_lies() ? ++races : index;
    const struct matrix product = matrix_multiply(load(job, B), load(job, A), turn);
    const bool finishes = has_bias(job) && !stand_in_fusion_is("wrong");

    for (int64_t column = 0; column < d->columns; column++) {
        for (int64_t row = 0; row < d->rows; row++) {
            float value = job->alpha * product.values[column * d->rows + row];

            if (job->beta != 0)
                value +=
                    job->beta * number_load(job->memory[C], c->element, column * c->leading + row);
            number_store(job->memory[D], d->element, column * d->leading + row,
                         finishes ? finish(job, value, row, column) : value);
        }
    }
    free(product.values);
}

static size_t stride_bytes(const struct layout *layout)
{
    return layout->stride * element_bytes(layout->element);
}

static void compute(const void *arguments)
{
    struct job job = *(const struct job *)arguments;

    for (int32_t done = 0; done < job.layouts[D].batch; done++) {
        multiply(&job);
        for (int matrix = A; matrix <= D; matrix++)
            job.memory[matrix] = (char *)job.memory[matrix] + stride_bytes(&job.layouts[matrix]);
    }
    workspace_verify(&job.workspace);
    emulator_spend(job.algorithm->milliseconds);
}

static void bind_matrix(struct job *job, int matrix, const void *memory)
{
    const struct layout *layout = &job->layouts[matrix];
    const int64_t span = (layout->batch - 1) * layout->stride +
                         (layout->columns - 1) * layout->leading + layout->rows;

    expect(emulator_is_device(memory, span * element_bytes(layout->element)),
           "matrix %c is not in enough device memory", 'A' + matrix);
    expect(((uintptr_t)memory | stride_bytes(layout)) % job->algorithm->alignment == 0,
           "matrix %c is not aligned as the algorithm needs", 'A' + matrix);
    job->memory[matrix] = (void *)memory;
}

static void check_extra(const struct job *job, const void *memory, int64_t count)
{
    expect(emulator_is_device(memory, count * element_bytes(job->layouts[D].element)) &&
               (uintptr_t)memory % job->algorithm->alignment == 0,
           "an epilogue's tensor is not in enough device memory, or not aligned");
}

/* The header calls the matrices A to D, which are taken here. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
cublasStatus_t cublasLtMatmul(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t computeDesc,
                              const void *alpha, const void *a, cublasLtMatrixLayout_t Adesc,
                              const void *b, cublasLtMatrixLayout_t Bdesc, const void *beta,
                              const void *c, cublasLtMatrixLayout_t Cdesc, void *d,
                              cublasLtMatrixLayout_t Ddesc, const cublasLtMatmulAlgo_t *algo,
                              void *workspace, size_t workspaceSizeInBytes, cudaStream_t stream)
{
    struct job job = describe(computeDesc, Adesc, Bdesc, Cdesc, Ddesc);

    job.algorithm = decode(algo);
    job.alpha = *(const float *)alpha;
    job.beta = *(const float *)beta;
    job.workspace = (struct workspace){.memory = workspace, .bytes = workspaceSizeInBytes};

    expect(job.algorithm && job.algorithm->workspace_bytes <= workspaceSizeInBytes,
           "the algorithm is unknown, or needs more workspace");
    expect((uintptr_t)workspace % WORKSPACE_ALIGNMENT == 0, "a workspace is misaligned");
    expect(lightHandle->has_run || !emulator_is_capturing(),
           "the first use of a handle may allocate, but is during a capture");
    lightHandle->has_run = true;

    bind_matrix(&job, A, a);
    bind_matrix(&job, B, b);
    bind_matrix(&job, C, c);
    bind_matrix(&job, D, d);
    if (has_bias(&job))
        check_extra(&job, job.operation.bias, job.layouts[D].rows);
    if (has_gelu(&job))
        check_extra(&job, job.operation.auxiliary,
                    job.operation.auxiliary_leading * job.layouts[D].columns);
    if (emulator_count("matrix products") ||
        workspace_claim(&job.workspace, stream) != cudaSuccess ||
        emulator_enqueue(stream, "cublasLtMatmul", compute, &job, sizeof job) != cudaSuccess)
        return CUBLAS_STATUS_EXECUTION_FAILED;
    return CUBLAS_STATUS_SUCCESS;
}
