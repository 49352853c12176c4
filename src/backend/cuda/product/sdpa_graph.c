#include "backend/cuda/product/sdpa_graph.h"

#include "backend/cuda/product/describe.h"

#include <math.h>

enum {
    MAX_OPERATIONS = 24,
    ROWS = 2, /* the two axes of a matrix, after those of samples and heads */
    COLUMNS = 3
};

/* The ids of the tensors that no operand holds. Those that one does are as in enum product_tensor.
 */
enum {
    ID_SCALE = TENSOR_COUNT,
    ID_MASKED, /* the score of a key that comes after its query */
    ID_ONE,
    ID_LEVELS, /* each query's output times that output's gradient */
    ID_FIRST_VIRTUAL
};

struct term {
    struct described_tensor form;
    cudnnBackendDescriptor_t descriptor;
};

struct builder {
    struct pool *pool;
    const struct sdpa *sdpa;
    cudnnDataType_t narrow; /* the activations' type */
    int64_t next_id;
    int count;
    cudnnBackendDescriptor_t operations[MAX_OPERATIONS];
};

static struct term term_of(const struct builder *builder, struct described_tensor form)
{
    form.alignment = SDPA_ALIGNMENT;
    return (struct term){form, describe_tensor(builder->pool, &form)};
}

static struct described_tensor transposed(struct described_tensor form)
{
    const struct described_tensor given = form;

    form.dimensions[ROWS] = given.dimensions[COLUMNS];
    form.dimensions[COLUMNS] = given.dimensions[ROWS];
    form.strides[ROWS] = given.strides[COLUMNS];
    form.strides[COLUMNS] = given.strides[ROWS];
    return form;
}

static struct described_tensor operand_form(const struct builder *builder,
                                            enum product_tensor tensor)
{
    const struct sdpa *sdpa = builder->sdpa;
    const int64_t *strides = sdpa->strides[tensor];
    const bool is_saved = tensor == TENSOR_SAVED;
    const int64_t heads = sdpa_heads(sdpa, tensor, sdpa->call_groups);

    return (struct described_tensor){
        .id = tensor,
        .type = is_saved ? CUDNN_DATA_FLOAT : builder->narrow,
        .dimensions = {sdpa->call_samples, heads, sdpa->tokens, is_saved ? 1 : sdpa->depth},
        .strides = {is_saved ? heads * sdpa->tokens : strides[SDPA_SAMPLE], strides[SDPA_HEAD],
                    strides[SDPA_TOKEN], 1}};
}

static struct term operand(const struct builder *builder, enum product_tensor tensor)
{
    return term_of(builder, operand_form(builder, tensor));
}

static struct term scalar(const struct builder *builder, int64_t id)
{
    return term_of(builder,
                   (struct described_tensor){id, CUDNN_DATA_FLOAT, HOME_HOST,
                                             .dimensions = {1, 1, 1, 1}, .strides = {1, 1, 1, 1}});
}

/* A dense matrix for each sample and each head of queries, with a row for each token. */
static struct term matrices(struct builder *builder, cudnnDataType_t type, int64_t columns)
{
    const struct sdpa *sdpa = builder->sdpa;
    const int64_t heads = sdpa_heads(sdpa, TENSOR_QUERIES, sdpa->call_groups);
    const int64_t size = sdpa->tokens * columns;

    return term_of(builder, (struct described_tensor){
                                builder->next_id++, type, HOME_NONE,
                                .dimensions = {sdpa->call_samples, heads, sdpa->tokens, columns},
                                .strides = {heads * size, size, columns, 1}});
}

static struct term squares(struct builder *builder)
{
    return matrices(builder, CUDNN_DATA_FLOAT, builder->sdpa->tokens);
}

static struct term column(struct builder *builder)
{
    return matrices(builder, CUDNN_DATA_FLOAT, 1);
}

static void add_operation(struct builder *builder, cudnnBackendDescriptorType_t type,
                          const struct attribute *attributes, size_t count)
{
    builder->operations[builder->count++] =
        pool_make(builder->pool, type, attributes, count, "describe a step of attention");
}

/* Each of the functions that add an operation returns its result, which the caller gives it. */

struct pointwise {
    cudnnPointwiseMode_t mode;
    struct term x;
    struct term b;    /* these two may be absent */
    struct term test; /* chooses between x and b */
    int64_t axis;     /* along which to count, for an index */
};

static struct term add_pointwise(struct builder *builder, struct pointwise given, struct term y)
{
    const cudnnDataType_t type =
        y.form.type == CUDNN_DATA_BOOLEAN ? CUDNN_DATA_BOOLEAN : CUDNN_DATA_FLOAT;
    const struct attribute settings[] = {
        {CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, 1, &given.mode},
        {CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, 1, &type},
        {CUDNN_ATTR_POINTWISE_AXIS, CUDNN_TYPE_INT64, given.axis > 0, &given.axis},
    };
    cudnnBackendDescriptor_t function =
        pool_make(builder->pool, CUDNN_BACKEND_POINTWISE_DESCRIPTOR, settings, COUNT_OF(settings),
                  "describe a function");
    const struct attribute attributes[] = {
        attribute_link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, &function),
        attribute_link(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, &given.x.descriptor),
        attribute_link(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, &given.b.descriptor),
        attribute_link(CUDNN_ATTR_OPERATION_POINTWISE_TDESC, &given.test.descriptor),
        attribute_link(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, &y.descriptor),
    };

    add_operation(builder, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, attributes,
                  COUNT_OF(attributes));
    return y;
}

#define APPLY(y, mode, ...)                                                                        \
    add_pointwise(builder, (struct pointwise){CUDNN_POINTWISE_##mode, __VA_ARGS__}, y)

static struct term add_product(struct builder *builder, struct term a, struct term b, struct term c)
{
    const cudnnDataType_t type = CUDNN_DATA_FLOAT;
    const struct attribute setting = {CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &type};
    cudnnBackendDescriptor_t product = pool_make(builder->pool, CUDNN_BACKEND_MATMUL_DESCRIPTOR,
                                                 &setting, 1, "describe a matrix product");
    const struct attribute attributes[] = {
        attribute_link(CUDNN_ATTR_OPERATION_MATMUL_ADESC, &a.descriptor),
        attribute_link(CUDNN_ATTR_OPERATION_MATMUL_BDESC, &b.descriptor),
        attribute_link(CUDNN_ATTR_OPERATION_MATMUL_CDESC, &c.descriptor),
        attribute_link(CUDNN_ATTR_OPERATION_MATMUL_DESC, &product),
    };

    add_operation(builder, CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR, attributes,
                  COUNT_OF(attributes));
    return c;
}

/* Over whichever axes are shorter in y. */
static struct term add_reduction(struct builder *builder, cudnnReduceTensorOp_t mode, struct term x,
                                 struct term y)
{
    const cudnnDataType_t type = CUDNN_DATA_FLOAT;
    const struct attribute settings[] = {
        {CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &type},
        {CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, 1, &mode},
    };
    cudnnBackendDescriptor_t reduction =
        pool_make(builder->pool, CUDNN_BACKEND_REDUCTION_DESCRIPTOR, settings, COUNT_OF(settings),
                  "describe a reduction");
    const struct attribute attributes[] = {
        attribute_link(CUDNN_ATTR_OPERATION_REDUCTION_DESC, &reduction),
        attribute_link(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, &x.descriptor),
        attribute_link(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, &y.descriptor),
    };

    add_operation(builder, CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR, attributes,
                  COUNT_OF(attributes));
    return y;
}

static struct term add_transpose(struct builder *builder, struct term x, cudnnDataType_t type)
{
    struct described_tensor form = transposed(x.form);

    form.id = builder->next_id++;
    form.type = type;
    form.home = HOME_NONE;

    const struct term y = term_of(builder, form);
    const struct attribute attributes[] = {
        attribute_link(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, &x.descriptor),
        attribute_link(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, &y.descriptor),
    };

    add_operation(builder, CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR, attributes,
                  COUNT_OF(attributes));
    return y;
}

static struct term add_mask(struct builder *builder, struct term scores)
{
    const int64_t tokens = builder->sdpa->tokens;

    if (!builder->sdpa->causal)
        return scores;

    const struct term query =
        APPLY(matrices(builder, CUDNN_DATA_INT32, tokens), GEN_INDEX, scores, .axis = ROWS);
    const struct term key =
        APPLY(matrices(builder, CUDNN_DATA_INT32, tokens), GEN_INDEX, scores, .axis = COLUMNS);
    const struct term sees =
        APPLY(matrices(builder, CUDNN_DATA_BOOLEAN, tokens), CMP_GE, query, key);
    const struct term masked = scalar(builder, ID_MASKED);

    return APPLY(squares(builder), BINARY_SELECT, scores, masked, sees);
}

/* What both graphs begin from. */
struct inputs {
    struct term queries;
    struct term keys; /* transposed */
    struct term scale;
};

static struct term add_scores(struct builder *builder, const struct inputs *inputs)
{
    const struct term product =
        add_product(builder, inputs->queries, inputs->keys, squares(builder));

    return APPLY(squares(builder), MUL, product, inputs->scale);
}

static void add_forward(struct builder *builder, const struct inputs *inputs)
{
    const struct term scores = add_mask(builder, add_scores(builder, inputs));
    const struct term peaks =
        add_reduction(builder, CUDNN_REDUCE_TENSOR_MAX, scores, column(builder));
    const struct term lowered = APPLY(squares(builder), SUB, scores, peaks);
    const struct term powers = APPLY(squares(builder), EXP, lowered);
    const struct term totals =
        add_reduction(builder, CUDNN_REDUCE_TENSOR_ADD, powers, column(builder));
    const struct term logarithms = APPLY(column(builder), LOG, totals);

    APPLY(operand(builder, TENSOR_SAVED), ADD, peaks, logarithms);

    const struct term weights =
        APPLY(matrices(builder, builder->narrow, builder->sdpa->tokens), DIV, powers, totals);
    const struct term values = operand(builder, TENSOR_VALUES);

    add_product(builder, weights, values, operand(builder, TENSOR_OUTPUT));
}

static struct term add_levels(struct builder *builder, struct term d_output)
{
    struct described_tensor form = operand_form(builder, TENSOR_SAVED);
    const struct term output = operand(builder, TENSOR_OUTPUT);
    const struct term terms =
        APPLY(matrices(builder, CUDNN_DATA_FLOAT, builder->sdpa->depth), MUL, d_output, output);
    const struct term sums =
        add_reduction(builder, CUDNN_REDUCE_TENSOR_ADD, terms, column(builder));
    const struct term one = scalar(builder, ID_ONE);

    form.id = ID_LEVELS;
    return APPLY(term_of(builder, form), MUL, sums, one);
}

/* The gradient of keys or values: the squares' transpose times `by_query`, summed over a group. */
static void add_shared_gradient(struct builder *builder, struct term square, struct term by_query,
                                enum product_tensor tensor)
{
    const struct term turned = add_transpose(builder, square, builder->narrow);
    const struct term result = operand(builder, tensor);
    const struct sdpa *sdpa = builder->sdpa;

    if (sdpa->heads == sdpa->groups) {
        add_product(builder, turned, by_query, result);
        return;
    }

    const struct term by_head =
        add_product(builder, turned, by_query, matrices(builder, builder->narrow, sdpa->depth));

    add_reduction(builder, CUDNN_REDUCE_TENSOR_ADD, by_head, result);
}

/* The last product writes the queries' gradient itself. If it wrote to a tensor of fp32 first,
 * cuDNN would add into that with atomics. */
static void add_backward(struct builder *builder, const struct inputs *inputs)
{
    const struct term d_output = operand(builder, TENSOR_DOUTPUT);
    const struct term saved = operand(builder, TENSOR_SAVED);
    const struct term values = term_of(builder, transposed(operand_form(builder, TENSOR_VALUES)));
    const struct term levels = add_levels(builder, d_output);
    const struct term scores = add_scores(builder, inputs);
    const struct term lowered = APPLY(squares(builder), SUB, scores, saved);
    const struct term masked = add_mask(builder, lowered);
    const struct term weights = APPLY(squares(builder), EXP, masked);

    add_shared_gradient(builder, weights, d_output, TENSOR_DVALUES);

    const struct term d_weights = add_product(builder, d_output, values, squares(builder));
    const struct term centred = APPLY(squares(builder), SUB, d_weights, levels);
    const struct term d_scores = APPLY(squares(builder), MUL, centred, weights);
    const struct term d_products = APPLY(squares(builder), MUL, d_scores, inputs->scale);

    add_shared_gradient(builder, d_products, inputs->queries, TENSOR_DKEYS);

    const struct term keys = add_transpose(builder, inputs->keys, CUDNN_DATA_FLOAT);

    add_product(builder, d_products, keys, operand(builder, TENSOR_DQUERIES));
}

cudnnBackendDescriptor_t sdpa_graph(struct pool *pool, const struct sdpa *sdpa,
                                    enum element element, cudnnHandle_t handle)
{
    struct builder builder = {pool, sdpa, describe_element(element), ID_FIRST_VIRTUAL};
    const struct inputs inputs = {
        operand(&builder, TENSOR_QUERIES),
        term_of(&builder, transposed(operand_form(&builder, TENSOR_KEYS))),
        scalar(&builder, ID_SCALE),
    };

    (sdpa->back ? add_backward : add_forward)(&builder, &inputs);
    return describe_graph(pool, builder.operations, builder.count, handle);
}

cudnnBackendDescriptor_t sdpa_bind(struct pool *pool, const struct sdpa *sdpa,
                                   const struct call *call, int64_t sample, int64_t group)
{
    static const float masked = -INFINITY;
    static const float one = 1;
    const void *by_id[ID_FIRST_VIRTUAL] = {[ID_SCALE] = &sdpa->scale,
                                           [ID_MASKED] = sdpa->causal ? &masked : NULL,
                                           [ID_ONE] = sdpa->back ? &one : NULL,
                                           [ID_LEVELS] = sdpa->back ? call->workspace : NULL};
    int64_t ids[ID_FIRST_VIRTUAL];
    void *memory[ID_FIRST_VIRTUAL];
    int count = 0;

    for (enum product_tensor tensor = 0; tensor < TENSOR_COUNT; tensor++) {
        const int64_t *strides = sdpa->strides[tensor];
        const int64_t first =
            sample * strides[SDPA_SAMPLE] + sdpa_heads(sdpa, tensor, group) * strides[SDPA_HEAD];

        if (sdpa_has(sdpa, tensor))
            by_id[tensor] =
                (char *)call->tensors[tensor] +
                (size_t)first * (tensor == TENSOR_SAVED ? sizeof(float) : sizeof(uint16_t));
    }
    for (int id = 0; id < ID_FIRST_VIRTUAL; id++) {
        if (by_id[id]) {
            ids[count] = id;
            memory[count++] = (void *)by_id[id];
        }
    }
    return describe_memory(pool, ids, memory, count,
                           sdpa->back ? (char *)call->workspace + sdpa_row_bytes(sdpa)
                                      : call->workspace);
}
