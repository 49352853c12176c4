#include "backend/cpu/product.h"

#include "backend/cpu/attention.h"
#include "backend/cpu/onednn.h"
#include "backend/cpu/pieces.h"

#include <omp.h>
#include <oneapi/dnnl/dnnl_debug.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_ARGUMENTS = 4, /* three tensors and the scratchpad */
    MIN_PIECE_PIXELS = 384,
    MIN_PART_PIXELS = 768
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

/* A oneDNN primitive, with a set of arguments for each thread to point at its own tensors. */
struct primitive {
    dnnl_primitive_desc_t description;
    dnnl_primitive_t handle;
    int tensor_count;
    dnnl_exec_arg_t (*arguments)[MAX_ARGUMENTS];
};

/* What the operations of one geometry share. A thread's work space begins with weights or their
 * gradient in oneDNN's layout, if the operation needs that, and goes on with the scratchpad. */
struct product {
    struct primitive compute;
    struct primitive packing; /* empty where oneDNN takes the weights as they are */
    struct primitive attention[ATTENTION_MAX_PRODUCTS];
    size_t packed_bytes;
    size_t pieces;
};

/* One operation's part. The first to use a product or packed weights owns them. */
struct use {
    struct product *product;
    void *packed_weights; /* of a WEIGHT in the state, for all threads */
    bool owns_product;
    bool keeps_weights;
    bool owns_weights;
};

struct cpu_products {
    struct program_options options;
    enum precision precision;
    int threads;
    dnnl_engine_t engine;
    struct use *uses;       /* for each operation */
    dnnl_stream_t *streams; /* for each thread */
    struct room room;
    size_t packed_bytes;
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
                                         enum precision precision, struct error *error)
{
    const struct op **list = memory_allocate(options->op_count + 1, sizeof(void *), error);
    size_t count = 0;

    if (!list)
        return NULL;

    for (const struct op *op = options->ops; op < options->ops + options->op_count; op++) {
        const struct cpu_choice *choice = cpu_choose(op, precision);

        if (choice && !choice->run)
            list[count++] = op;
    }
    qsort(list, count, sizeof(void *), compare_products);
    return list;
}

static bool is_for_weights(const struct op *op)
{
    return signatures[op->kind].roles[0] == ROLE_DWEIGHT;
}

static size_t weight_floats(const struct op *op)
{
    return op_operand_form(op, ROLE_WEIGHT, PRECISION_FP32).count;
}

/* Each has as many whole samples, or of a linear layer as many rows. */
static size_t pieces_of(const struct op *op)
{
    const size_t pixels = extent_pixels(op->out);
    const size_t units = op_is_convolution(op) ? (size_t)op->in.samples : pixels;
    size_t pieces = is_for_weights(op)
                        ? parts_of_product(weight_floats(op), pixels, MIN_PART_PIXELS)
                        : MIN_OF(DIVIDE_UP(pixels + 1, MIN_PIECE_PIXELS) - 1, MAX_PARTS);

    while (pieces > 1 && units % pieces != 0)
        pieces--;
    return op->adds ? 1 : MAX_OF(pieces, 1);
}

static struct op piece_of(const struct op *op)
{
    const int pieces = (int)pieces_of(op);
    struct op piece = *op;

    if (!op_is_convolution(op)) {
        piece.in = (struct extent){(int)extent_pixels(op->in), 1, 1, op->in.channels};
        piece.out = (struct extent){piece.in.samples, 1, 1, op->out.channels};
    }
    piece.in.samples /= pieces;
    piece.out.samples /= pieces;
    return piece;
}

static size_t parts_bytes_of(const struct op *op)
{
    return is_for_weights(op) ? parts_bytes(pieces_of(op), weight_floats(op)) : 0;
}

static dnnl_status_t primitive_create(const struct cpu_products *products,
                                      struct primitive *primitive, const int *names,
                                      int tensor_count)
{
    const int threads = products->threads;

    if (threads == 0)
        return dnnl_success;

    dnnl_status_t status = dnnl_primitive_create(&primitive->handle, primitive->description);
    primitive->tensor_count = tensor_count;
    primitive->arguments = calloc((size_t)threads, sizeof *primitive->arguments);
    if (!primitive->arguments)
        return dnnl_out_of_memory;

    for (int thread = 0; thread < threads; thread++) {
        for (int i = 0; i <= tensor_count && status == dnnl_success; i++) {
            dnnl_exec_arg_t *argument = &primitive->arguments[thread][i];

            argument->arg = i < tensor_count ? names[i] : DNNL_ARG_SCRATCHPAD;
            status = dnnl_memory_create(&argument->memory,
                                        onednn_argument(primitive->description, argument->arg),
                                        products->engine, DNNL_MEMORY_NONE);
        }
    }
    return status;
}

static void primitive_destroy(struct primitive *primitive, int threads)
{
    for (int thread = 0; primitive->arguments && thread < threads; thread++) {
        for (int i = 0; i < MAX_ARGUMENTS; i++)
            dnnl_memory_destroy(primitive->arguments[thread][i].memory);
    }
    free(primitive->arguments);
    dnnl_primitive_destroy(primitive->handle);
    dnnl_primitive_desc_destroy(primitive->description);
}

static bool primitive_run(const struct cpu_products *products, const struct primitive *primitive,
                          int thread, void *const *tensors, void *scratchpad)
{
    dnnl_stream_t stream = products->streams[thread];
    dnnl_exec_arg_t *arguments = primitive->arguments[thread];
    const int count = primitive->tensor_count;

    for (int i = 0; i < count; i++)
        dnnl_memory_set_data_handle(arguments[i].memory, tensors[i]);
    dnnl_memory_set_data_handle(arguments[count].memory, scratchpad);

    omp_set_num_threads(1);
    return dnnl_primitive_execute(primitive->handle, stream, count + 1, arguments) ==
               dnnl_success &&
           dnnl_stream_wait(stream) == dnnl_success;
}

static size_t scratchpad_bytes(const struct primitive *primitive)
{
    if (!primitive->description)
        return 0;
    return dnnl_memory_desc_get_size(onednn_argument(primitive->description, DNNL_ARG_SCRATCHPAD));
}

static dnnl_status_t product_prepare(const struct cpu_products *products, struct product *product,
                                     const struct op *op)
{
    static const int packing_names[] = {DNNL_ARG_FROM, DNNL_ARG_TO};
    const struct signature *signature = &signatures[op->kind];
    const struct op piece = piece_of(op);
    dnnl_status_t status = onednn_describe(&product->compute.description, products->engine, &piece,
                                           products->precision);

    product->pieces = pieces_of(op);
    if (status == dnnl_success)
        status = primitive_create(products, &product->compute, signature->names, 3);
    if (status != dnnl_success)
        return status;

    onednn_layout packed = onednn_argument(product->compute.description, signature->names[0]);
    status = onednn_describe_packing(&product->packing.description, products->engine, op, packed,
                                     is_for_weights(op));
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
                                          products->precision);
        if (status == dnnl_success)
            status = primitive_create(products, primitive, names, 3);
    }
    return status;
}

static void product_destroy(struct product *product, int threads)
{
    primitive_destroy(&product->compute, threads);
    primitive_destroy(&product->packing, threads);
    for (int i = 0; i < ATTENTION_MAX_PRODUCTS; i++)
        primitive_destroy(&product->attention[i], threads);
    free(product);
}

/* Where the scratchpad begins in the work space. */
static size_t scratchpad_offset(const struct use *use)
{
    return use->keeps_weights ? 0 : use->product->packed_bytes;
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
        if (compare_products(&before, &op) == 0) {
            use->keeps_weights = shared->keeps_weights;
            use->packed_weights = shared->packed_weights;
        }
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

    if (!use->keeps_weights && keeps_weights(op) && use->product->packing.description) {
        use->keeps_weights = use->owns_weights = true;
        products->packed_bytes += use->product->packed_bytes;
        if (products->threads > 0 &&
            !(use->packed_weights = memory_allocate_aligned(use->product->packed_bytes, error)))
            return -1;
    }
    products->room.own = MAX_OF(products->room.own, work_bytes_of(use));
    products->room.shared = MAX_OF(products->room.shared, parts_bytes_of(op));
    return 0;
}

static int open_streams(struct cpu_products *products, struct error *error)
{
    dnnl_status_t status = dnnl_engine_create(&products->engine, dnnl_cpu, 0);

    for (int i = 0; i < products->threads && status == dnnl_success; i++)
        status =
            dnnl_stream_create(&products->streams[i], products->engine, dnnl_stream_default_flags);
    if (status != dnnl_success)
        return error_failure(error, "oneDNN cannot use this processor: %s",
                             dnnl_status2str(status));
    return 0;
}

struct cpu_products *cpu_products_create(const struct program_options *options,
                                         enum precision precision, int threads, struct error *error)
{
    struct cpu_products *products = memory_allocate(1, sizeof *products, error);

    if (!products)
        return NULL;

    products->options = *options;
    products->threads = threads;
    products->precision = precision;
    products->uses = memory_allocate(options->op_count, sizeof *products->uses, error);
    products->streams = memory_allocate((size_t)threads + 1, sizeof(dnnl_stream_t), error);

    const struct op **list = sorted_products(options, precision, error);
    int status = list && products->uses && products->streams ? open_streams(products, error) : -1;

    omp_set_num_threads(1);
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
            product_destroy(products->uses[i].product, products->threads);
        if (products->uses[i].owns_weights)
            free(products->uses[i].packed_weights);
    }
    for (int i = 0; products->streams && i < products->threads; i++)
        dnnl_stream_destroy(products->streams[i]);
    if (products->engine)
        dnnl_engine_destroy(products->engine);
    free(products->uses);
    free(products->streams);
    free(products);
}

struct room cpu_products_room(const struct cpu_products *products)
{
    return products->room;
}

size_t cpu_products_packed_bytes(const struct cpu_products *products)
{
    return products->packed_bytes;
}

bool cpu_products_refresh(const struct cpu_products *products, size_t index, int thread,
                          const void *state, void *work)
{
    const struct use *use = &products->uses[index];

    if (!use->owns_weights)
        return true;

    char *weights = (char *)state + products->options.ops[index].operands[ROLE_WEIGHT].offset;
    return primitive_run(products, &use->product->packing, thread,
                         (void *[MAX_ARGUMENTS]){weights, use->packed_weights}, work);
}

struct running {
    const struct cpu_products *products;
    const struct use *use;
    size_t pieces;
    struct parts parts; /* of the weights' gradient */
    atomic_bool *failed;
};

struct attending {
    const struct running *running;
    const struct cpu_call *call;
};

static bool multiply(void *context, int index, void *const *matrices)
{
    const struct attending *attending = context;
    const struct running *running = attending->running;

    return primitive_run(running->products, &running->use->product->attention[index],
                         attending->call->team.first, matrices, attending->call->work);
}

static void attend(const struct cpu_call *call, const void *context, size_t piece)
{
    const struct running *running = context;
    const struct range heads =
        range_share(attention_cut(call->op).units, 1, running->pieces, piece);
    struct cpu_call own = *call;

    own.first = heads.first;
    own.end = heads.first + heads.count;
    if (!attention_run(&own, multiply, &(struct attending){running, call}))
        *running->failed = true;
}

static bool run_primitives(const struct running *running, const struct cpu_call *call,
                           void **tensors)
{
    const struct cpu_products *products = running->products;
    const struct use *use = running->use;
    const struct product *product = use->product;
    const int thread = call->team.first;
    void *scratchpad = (char *)call->work + scratchpad_offset(use);
    void *plain = tensors[0];

    if (product->packing.handle)
        tensors[0] = use->packed_weights ? use->packed_weights : call->work;
    if (tensors[0] != call->work)
        return primitive_run(products, &product->compute, thread, tensors, scratchpad);

    if (is_for_weights(call->op))
        return primitive_run(products, &product->compute, thread, tensors, scratchpad) &&
               primitive_run(products, &product->packing, thread,
                             (void *[MAX_ARGUMENTS]){call->work, plain}, scratchpad);
    return primitive_run(products, &product->packing, thread,
                         (void *[MAX_ARGUMENTS]){plain, call->work}, scratchpad) &&
           primitive_run(products, &product->compute, thread, tensors, scratchpad);
}

static void run_piece(const struct cpu_call *call, const void *context, size_t piece)
{
    const struct running *running = context;
    const enum op_role *roles = signatures[call->op->kind].roles;
    void *tensors[MAX_ARGUMENTS] = {is_for_weights(call->op) ? part_at(running->parts, piece)
                                                             : call->at[ROLE_WEIGHT]};

    for (int i = 1; i < 3; i++)
        tensors[i] = (char *)call->at[roles[i]] +
                     op_operand_bytes(call->op, roles[i], running->products->precision) /
                         running->pieces * piece;
    if (!run_primitives(running, call, tensors))
        *running->failed = true;
}

bool cpu_products_run(const struct cpu_products *products, size_t index,
                      const struct cpu_call *call)
{
    const struct op *op = call->op;
    const bool attends = attention_product_count(op) > 0;
    atomic_bool failed = false;
    struct running running = {products, &products->uses[index], .failed = &failed};

    running.pieces =
        attends ? cpu_piece_count(call, attention_cut(op)) : running.use->product->pieces;
    running.parts = (struct parts){is_for_weights(op) ? running.pieces : 1, weight_floats(op),
                                   call->at[ROLE_DWEIGHT], call->shared};
    cpu_each_piece(call, running.pieces, attends ? attend : run_piece, &running);
    cpu_join(call, running.parts);
    return !failed;
}
