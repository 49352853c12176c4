#include "backend/cpu/product.h"

#include "backend/cpu/attention.h"
#include "backend/cpu/onednn.h"

#include <omp.h>
#include <oneapi/dnnl/dnnl_debug.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_ARGUMENTS = 4 /* three tensors and the scratchpad */
};

/* oneDNN's name for each operand: the weights or their gradient first. */
static const struct signature {
    int names[3];
    enum op_role roles[3];
} signatures[OP_KINDS] = {
    [OP_CONVOLUTION] = {{DNNL_ARG_WEIGHTS, DNNL_ARG_SRC, DNNL_ARG_DST},
                        {ROLE_WEIGHT, ROLE_X, ROLE_Y}},
    [OP_CONVOLUTION_DATA] = {{DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_DST, DNNL_ARG_DIFF_SRC},
                             {ROLE_WEIGHT, ROLE_DY, ROLE_DX}},
    [OP_CONVOLUTION_WEIGHTS] = {{DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_SRC, DNNL_ARG_DIFF_DST},
                                {ROLE_DWEIGHT, ROLE_X, ROLE_DY}},
    [OP_LINEAR] = {{DNNL_ARG_WEIGHTS, DNNL_ARG_SRC, DNNL_ARG_DST}, {ROLE_WEIGHT, ROLE_X, ROLE_Y}},
    [OP_LINEAR_DATA] = {{DNNL_ARG_WEIGHTS, DNNL_ARG_SRC, DNNL_ARG_DST},
                        {ROLE_WEIGHT, ROLE_DY, ROLE_DX}},
    [OP_LINEAR_WEIGHTS] = {{DNNL_ARG_DST, DNNL_ARG_SRC, DNNL_ARG_WEIGHTS},
                           {ROLE_DWEIGHT, ROLE_DY, ROLE_X}},
};

/* A oneDNN primitive, with a set of arguments for each worker to point at its own tensors. */
struct primitive {
    dnnl_primitive_desc_t description;
    dnnl_primitive_t handle;
    int tensor_count;
    dnnl_exec_arg_t (*arguments)[MAX_ARGUMENTS];
};

/* What the operations of one geometry share. A worker's work space begins with weights or their
 * gradient in oneDNN's layout, if the operation needs that, and goes on with the scratchpad. */
struct product {
    struct primitive compute;
    struct primitive packing; /* empty where oneDNN takes the weights as they are */
    struct primitive attention[ATTENTION_MAX_PRODUCTS];
    size_t packed_bytes;
};

/* One operation's part. The first to use a product or packed weights owns them. */
struct use {
    struct product *product;
    void *packed_weights; /* of a WEIGHT in the state, for all workers */
    bool owns_product;
    bool owns_weights;
};

struct cpu_products {
    struct program_options options;
    struct cpu_setting setting;
    dnnl_engine_t engine;
    struct use *uses;       /* for each operation */
    dnnl_stream_t *streams; /* for each worker */
    size_t work_bytes;
};

void cpu_products_identify(char *library, size_t size, const char **instructions)
{
    const dnnl_version_t *version = dnnl_version();

    snprintf(library, size, "oneDNN %d.%d.%d", version->major, version->minor, version->patch);
    *instructions = dnnl_cpu_isa2str(dnnl_get_effective_cpu_isa());
}

bool cpu_products_have_bf16(void)
{
    return onednn_uses(dnnl_cpu_isa_avx512_core_bf16);
}

static bool keeps_weights(const struct op *op)
{
    return op->operands[ROLE_WEIGHT].space == SPACE_STATE;
}

/* In an order that means nothing, but that equals are neighbours. */
static int compare_geometries(const struct op *a, const struct op *b)
{
    const struct op *ops[] = {a, b};
    struct {
        struct extent in, out;
        struct window window;
        int settings[5];
    } keys[2];

    for (int i = 0; i < 2; i++) {
        keys[i].in = ops[i]->in;
        keys[i].out = ops[i]->out;
        keys[i].window = ops[i]->window;
        keys[i].settings[0] = (int)ops[i]->kind;
        keys[i].settings[1] = ops[i]->groups;
        keys[i].settings[2] = ops[i]->heads;
        keys[i].settings[3] = ops[i]->first_only;
        keys[i].settings[4] = ops[i]->adds;
    }
    return memcmp(&keys[0], &keys[1], sizeof keys[0]);
}

/* Of two pointers to operations: by geometry, and then by where the weights are kept. */
static int compare_products(const void *left, const void *right)
{
    const struct op *a = *(const struct op *const *)left;
    const struct op *b = *(const struct op *const *)right;
    const size_t a_place = keeps_weights(a) ? a->operands[ROLE_WEIGHT].offset : SIZE_MAX;
    const size_t b_place = keeps_weights(b) ? b->operands[ROLE_WEIGHT].offset : SIZE_MAX;
    const int order = compare_geometries(a, b);

    return order ? order : (a_place > b_place) - (a_place < b_place);
}

/* The operations that are oneDNN's, sorted, and then a NULL. The caller frees the list. */
static const struct op **sorted_products(const struct program_options *options,
                                         struct cpu_setting setting, struct error *error)
{
    const struct op **list = memory_allocate(options->op_count + 1, sizeof(void *), error);
    size_t count = 0;

    if (!list)
        return NULL;

    for (const struct op *op = options->ops; op < options->ops + options->op_count; op++) {
        const struct cpu_choice *choice = cpu_choose(op, setting);

        if (choice && !choice->run)
            list[count++] = op;
    }
    qsort(list, count, sizeof(void *), compare_products);
    return list;
}

size_t cpu_products_shared_bytes(const struct program_options *options, struct cpu_setting setting)
{
    struct error ignored;
    const struct op **list = sorted_products(options, setting, &ignored);
    size_t bytes = 0;

    for (size_t i = 0; list && list[i]; i++) {
        if (keeps_weights(list[i]) && (i == 0 || compare_products(&list[i - 1], &list[i]) != 0))
            bytes += op_operand_bytes(list[i], ROLE_WEIGHT, setting.precision);
    }
    free(list);
    return bytes;
}

size_t cpu_product_work_bound(const struct op *op, enum precision precision)
{
    const size_t sample = op_operand_bytes(op, ROLE_X, PRECISION_FP32) / op->in.samples;
    const size_t unfolded = sample * MAX_OF(op->window.size[0] * op->window.size[1], 1);

    return 2 * op_operand_bytes(op, ROLE_WEIGHT, precision) + unfolded;
}

static dnnl_status_t primitive_create(const struct cpu_products *products,
                                      struct primitive *primitive, const int *names,
                                      int tensor_count)
{
    const int workers = products->options.workers;
    dnnl_status_t status = dnnl_primitive_create(&primitive->handle, primitive->description);

    primitive->tensor_count = tensor_count;
    primitive->arguments = calloc((size_t)workers, sizeof *primitive->arguments);
    if (!primitive->arguments)
        return dnnl_out_of_memory;

    for (int worker = 0; worker < workers; worker++) {
        for (int i = 0; i <= tensor_count && status == dnnl_success; i++) {
            dnnl_exec_arg_t *argument = &primitive->arguments[worker][i];

            argument->arg = i < tensor_count ? names[i] : DNNL_ARG_SCRATCHPAD;
            status = dnnl_memory_create(&argument->memory,
                                        onednn_argument(primitive->description, argument->arg),
                                        products->engine, DNNL_MEMORY_NONE);
        }
    }
    return status;
}

static void primitive_destroy(struct primitive *primitive, int workers)
{
    for (int worker = 0; primitive->arguments && worker < workers; worker++) {
        for (int i = 0; i < MAX_ARGUMENTS; i++)
            dnnl_memory_destroy(primitive->arguments[worker][i].memory);
    }
    free(primitive->arguments);
    dnnl_primitive_destroy(primitive->handle);
    dnnl_primitive_desc_destroy(primitive->description);
}

static bool primitive_run(const struct cpu_products *products, const struct primitive *primitive,
                          int worker, void *const *tensors, void *scratchpad)
{
    dnnl_stream_t stream = products->streams[worker];
    dnnl_exec_arg_t *arguments = primitive->arguments[worker];
    const int count = primitive->tensor_count;

    for (int i = 0; i < count; i++)
        dnnl_memory_set_data_handle(arguments[i].memory, tensors[i]);
    dnnl_memory_set_data_handle(arguments[count].memory, scratchpad);

    omp_set_num_threads(products->setting.threads);
    return dnnl_primitive_execute(primitive->handle, stream, count + 1, arguments) ==
               dnnl_success &&
           dnnl_stream_wait(stream) == dnnl_success;
}

static size_t scratchpad_bytes(const struct primitive *primitive)
{
    if (!primitive->handle)
        return 0;
    return dnnl_memory_desc_get_size(onednn_argument(primitive->description, DNNL_ARG_SCRATCHPAD));
}

static dnnl_status_t product_prepare(const struct cpu_products *products, struct product *product,
                                     const struct op *op)
{
    static const int packing_names[] = {DNNL_ARG_FROM, DNNL_ARG_TO};
    const struct signature *signature = &signatures[op->kind];
    dnnl_status_t status = onednn_describe(&product->compute.description, products->engine, op,
                                           products->setting.precision);

    if (status == dnnl_success)
        status = primitive_create(products, &product->compute, signature->names, 3);
    if (status != dnnl_success)
        return status;

    onednn_layout packed = onednn_argument(product->compute.description, signature->names[0]);
    status = onednn_describe_packing(&product->packing.description, products->engine, op, packed,
                                     signature->roles[0] == ROLE_DWEIGHT);
    if (!product->packing.description)
        return status;

    product->packed_bytes = ROUND_UP(dnnl_memory_desc_get_size(packed) + 1, OP_ALIGNMENT);
    return primitive_create(products, &product->packing, packing_names, 2);
}

static dnnl_status_t attention_prepare(const struct cpu_products *products, struct product *product,
                                       const struct op *op)
{
    static const int names[] = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST};
    dnnl_status_t status = dnnl_success;

    for (int i = 0; i < attention_product_count(op) && status == dnnl_success; i++) {
        struct primitive *primitive = &product->attention[i];
        struct onednn_matrix matrices[3];

        attention_product(op, i, matrices);
        status = onednn_describe_matrices(&primitive->description, products->engine, matrices,
                                          products->setting.precision);
        if (status == dnnl_success)
            status = primitive_create(products, primitive, names, 3);
    }
    return status;
}

static void product_destroy(struct product *product, int workers)
{
    primitive_destroy(&product->compute, workers);
    primitive_destroy(&product->packing, workers);
    for (int i = 0; i < ATTENTION_MAX_PRODUCTS; i++)
        primitive_destroy(&product->attention[i], workers);
    free(product);
}

/* Where the scratchpad begins in the work space. */
static size_t scratchpad_offset(const struct use *use)
{
    return use->packed_weights ? 0 : use->product->packed_bytes;
}

static size_t work_bytes_of(const struct use *use)
{
    const struct product *product = use->product;
    size_t bytes = MAX_OF(scratchpad_bytes(&product->compute), scratchpad_bytes(&product->packing));

    for (int i = 0; i < ATTENTION_MAX_PRODUCTS; i++)
        bytes = MAX_OF(bytes, scratchpad_bytes(&product->attention[i]));
    return scratchpad_offset(use) + bytes;
}

/* Shares what it can with the operation before it in the sorted list, which may be NULL. */
static int use_prepare(struct cpu_products *products, const struct op *op, const struct op *before,
                       struct error *error)
{
    struct use *use = &products->uses[op - products->options.ops];

    if (before && compare_geometries(before, op) == 0) {
        const struct use *shared = &products->uses[before - products->options.ops];

        use->product = shared->product;
        if (compare_products(&before, &op) == 0)
            use->packed_weights = shared->packed_weights;
    } else {
        use->product = memory_allocate(1, sizeof *use->product, error);
        if (!use->product)
            return -1;
        use->owns_product = true;

        const dnnl_status_t status = attention_product_count(op) > 0
                                         ? attention_prepare(products, use->product, op)
                                         : product_prepare(products, use->product, op);
        if (status != dnnl_success)
            return error_failure(error, "oneDNN cannot prepare the %s of %s: %s", op_name(op->kind),
                                 op->layer, dnnl_status2str(status));
    }

    if (!use->packed_weights && keeps_weights(op) && use->product->packing.handle) {
        use->packed_weights = memory_allocate_aligned(use->product->packed_bytes, error);
        if (!use->packed_weights)
            return -1;
        use->owns_weights = true;
    }
    products->work_bytes = MAX_OF(products->work_bytes, work_bytes_of(use));
    return 0;
}

static int open_streams(struct cpu_products *products, struct error *error)
{
    dnnl_status_t status = dnnl_engine_create(&products->engine, dnnl_cpu, 0);

    for (int i = 0; i < products->options.workers && status == dnnl_success; i++)
        status =
            dnnl_stream_create(&products->streams[i], products->engine, dnnl_stream_default_flags);
    if (status != dnnl_success)
        return error_failure(error, "oneDNN cannot use this processor: %s",
                             dnnl_status2str(status));
    return 0;
}

struct cpu_products *cpu_products_create(const struct program_options *options,
                                         struct cpu_setting setting, struct error *error)
{
    struct cpu_products *products = memory_allocate(1, sizeof *products, error);

    if (!products)
        return NULL;

    products->options = *options;
    products->options.workers = MAX_OF(options->workers, 1);
    products->setting = setting;
    products->uses = memory_allocate(options->op_count, sizeof *products->uses, error);
    products->streams = memory_allocate(products->options.workers, sizeof(dnnl_stream_t), error);

    const struct op **list = sorted_products(options, setting, error);
    int status = list && products->uses && products->streams ? open_streams(products, error) : -1;

    omp_set_num_threads(setting.threads);
    for (size_t i = 0; status == 0 && list[i]; i++)
        status = use_prepare(products, list[i], i > 0 ? list[i - 1] : NULL, error);

    free(list);
    if (status == 0)
        return products;
    cpu_products_destroy(products);
    return NULL;
}

void cpu_products_destroy(struct cpu_products *products)
{
    if (!products)
        return;

    for (size_t i = 0; products->uses && i < products->options.op_count; i++) {
        if (products->uses[i].owns_product)
            product_destroy(products->uses[i].product, products->options.workers);
        if (products->uses[i].owns_weights)
            free(products->uses[i].packed_weights);
    }
    for (int i = 0; products->streams && i < products->options.workers; i++)
        dnnl_stream_destroy(products->streams[i]);
    if (products->engine)
        dnnl_engine_destroy(products->engine);
    free(products->uses);
    free(products->streams);
    free(products);
}

size_t cpu_products_work_bytes(const struct cpu_products *products)
{
    return products->work_bytes;
}

bool cpu_products_refresh(const struct cpu_products *products, size_t index, int worker,
                          const void *state, void *work)
{
    const struct use *use = &products->uses[index];

    if (!use->owns_weights)
        return true;

    char *weights = (char *)state + products->options.ops[index].operands[ROLE_WEIGHT].offset;
    return primitive_run(products, &use->product->packing, worker,
                         (void *[MAX_ARGUMENTS]){weights, use->packed_weights}, work);
}

struct attending {
    const struct cpu_products *products;
    const struct product *product;
    int worker;
    void *scratchpad;
};

static bool multiply(void *context, int index, void *const *matrices)
{
    const struct attending *attending = context;

    return primitive_run(attending->products, &attending->product->attention[index],
                         attending->worker, matrices, attending->scratchpad);
}

bool cpu_products_run(const struct cpu_products *products, size_t index, int worker,
                      const struct cpu_call *call)
{
    const struct use *use = &products->uses[index];
    const struct product *product = use->product;
    const enum op_role *roles = signatures[call->op->kind].roles;
    void *scratchpad = (char *)call->work + scratchpad_offset(use);
    void *plain = call->at[roles[0]];
    void *tensors[MAX_ARGUMENTS] = {plain, call->at[roles[1]], call->at[roles[2]]};

    if (attention_product_count(call->op) > 0)
        return attention_run(call, multiply,
                             &(struct attending){products, product, worker, scratchpad});

    if (product->packing.handle)
        tensors[0] = use->packed_weights ? use->packed_weights : call->work;
    if (tensors[0] != call->work)
        return primitive_run(products, &product->compute, worker, tensors, scratchpad);

    if (roles[0] == ROLE_DWEIGHT)
        return primitive_run(products, &product->compute, worker, tensors, scratchpad) &&
               primitive_run(products, &product->packing, worker,
                             (void *[MAX_ARGUMENTS]){call->work, plain}, scratchpad);
    return primitive_run(products, &product->packing, worker,
                         (void *[MAX_ARGUMENTS]){plain, call->work}, scratchpad) &&
           primitive_run(products, &product->compute, worker, tensors, scratchpad);
}
