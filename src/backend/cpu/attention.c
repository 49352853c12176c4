#include "backend/cpu/attention.h"

#include "backend/cpu/arithmetic.h"
#include "backend/cpu/matrix.h"

#include <math.h>

/* One head's matrices, each with a row for each key, or for each query. */
enum matrix {
    QUERIES,
    KEYS,
    VALUES,
    OUTPUT,
    WEIGHTS, /* the head's part of ATTENTION */
    D_QUERIES,
    D_KEYS,
    D_VALUES,
    D_OUTPUT,
    SCORES,  /* in fp32; in the backward pass, the weights' gradient */
    D_SCORES /* with the factor of 1 / sqrt(D) */
};

/* `part` counts thirds of X's channels, or the two areas of WORK. */
static const struct {
    enum op_role role;
    int part;
} places[] = {
    [QUERIES] = {ROLE_X, 0},         [KEYS] = {ROLE_X, 1},
    [VALUES] = {ROLE_X, 2},          [OUTPUT] = {ROLE_Y, 0},
    [WEIGHTS] = {ROLE_ATTENTION, 0}, [D_QUERIES] = {ROLE_DX, 0},
    [D_KEYS] = {ROLE_DX, 1},         [D_VALUES] = {ROLE_DX, 2},
    [D_OUTPUT] = {ROLE_DY, 0},       [SCORES] = {ROLE_WORK, 0},
    [D_SCORES] = {ROLE_WORK, 1},
};

/* The softmax, or its gradient, comes after the first product. */
static const struct sequence {
    int count;
    struct {
        enum matrix matrices[3];
        bool transposed[3];
    } products[ATTENTION_MAX_PRODUCTS];
} sequences[OP_KINDS] = {
    [OP_ATTENTION] = {2,
                      {{{QUERIES, KEYS, SCORES}, {false, true}},
                       {{WEIGHTS, VALUES, OUTPUT}, {false, false}}}},
    [OP_ATTENTION_BACK] = {4,
                           {{{D_OUTPUT, VALUES, SCORES}, {false, true}},
                            {{WEIGHTS, D_OUTPUT, D_VALUES}, {true, false}},
                            {{D_SCORES, KEYS, D_QUERIES}, {false, false}},
                            {{D_SCORES, QUERIES, D_KEYS}, {true, false}}}},
};

static size_t queries_of(const struct op *op)
{
    return op->first_only ? 1 : extent_area(op->in);
}

static struct onednn_matrix shape_of(const struct op *op, enum matrix matrix)
{
    const enum op_role role = places[matrix].role;
    const size_t tokens = extent_area(op->in);
    const bool by_key =
        matrix == KEYS || matrix == VALUES || matrix == D_KEYS || matrix == D_VALUES;
    const size_t rows = by_key ? tokens : queries_of(op);
    const struct extent tensor = role == ROLE_X || role == ROLE_DX ? op->in : op->out;

    if (role == ROLE_ATTENTION || role == ROLE_WORK)
        return (struct onednn_matrix){rows, tokens, op_attention_row(op), .fp32 = matrix == SCORES};
    return (struct onednn_matrix){rows, (size_t)(op->out.channels / op->heads),
                                  .stride = (size_t)tensor.channels};
}

/* Heads are counted through the samples. All of a call's use the same part of WORK. */
static void *address_of(const struct cpu_call *call, enum matrix matrix, int head)
{
    const struct op *op = call->op;
    const struct onednn_matrix shape = shape_of(op, matrix);
    const size_t size = extent_area(op->in) * shape.stride;
    const size_t element = activation_bytes(call->bf16);
    const size_t part = (size_t)places[matrix].part;
    char *operand = call->at[places[matrix].role];

    if (places[matrix].role == ROLE_WORK)
        return operand + part * op_attention_scores_bytes(op) +
               call->first * size * (shape.fp32 ? sizeof(float) : element);
    if (matrix == WEIGHTS)
        return operand + head * size * element;
    return operand + element * (head / op->heads * size + part * op->out.channels +
                                head % op->heads * shape.columns);
}

int attention_product_count(const struct op *op)
{
    return sequences[op->kind].count;
}

void attention_product(const struct op *op, int product, struct onednn_matrix matrices[3])
{
    for (int i = 0; i < 3; i++) {
        matrices[i] = shape_of(op, sequences[op->kind].products[product].matrices[i]);
        matrices[i].transposed = sequences[op->kind].products[product].transposed[i];
    }
}

/* A head's matrices of queries by keys. */
struct squares {
    size_t queries;
    size_t tokens;
    size_t stride;
    float scale;
    float *scores;
    void *weights;
    void *d_scores;
};

INLINE void softmax(struct squares head, size_t start, bool bf16)
{
    float *scores = head.scores + start;
    float peaks[LANES];
    float sums[LANES] = {0};

    for (int lane = 0; lane < LANES; lane++)
        peaks[lane] = -INFINITY;
    BY_LANE(t, lane, head.tokens, peaks[lane] = at_least(peaks[lane], scores[t]));
    const float peak = fold(peaks, true);

    BY_LANE(t, lane, head.tokens, {
        scores[t] = decay((scores[t] - peak) * head.scale);
        sums[lane] += scores[t];
    });
    const float inverse = 1 / fold(sums, false);

#pragma omp simd
    for (size_t t = 0; t < head.stride; t++) {
        const float weight = scores[t] * inverse;

        store(head.weights, start + t, t < head.tokens ? weight : 0, bf16);
    }
}

INLINE void softmax_back(struct squares head, size_t start, bool bf16)
{
    const float *gradients = head.scores + start;
    float sums[LANES] = {0};

    BY_LANE(t, lane, head.tokens, sums[lane] += load(head.weights, start + t, bf16) * gradients[t]);
    const float mean = fold(sums, false);

#pragma omp simd
    for (size_t t = 0; t < head.tokens; t++)
        store(head.d_scores, start + t,
              load(head.weights, start + t, bf16) * (gradients[t] - mean) * head.scale, bf16);
}

INLINE void each_row(struct squares head, bool back, bool bf16)
{
    for (size_t start = 0; start < head.queries * head.stride; start += head.stride) {
        if (back)
            softmax_back(head, start, bf16);
        else
            softmax(head, start, bf16);
    }
}

VECTORISED static void normalise_rows(const struct cpu_call *call, int head)
{
    const bool back = call->op->kind == OP_ATTENTION_BACK;
    const struct squares squares = {
        .queries = queries_of(call->op),
        .tokens = extent_area(call->op->in),
        .stride = op_attention_row(call->op),
        .scale = 1 / sqrtf((float)shape_of(call->op, QUERIES).columns),
        .scores = address_of(call, SCORES, head),
        .weights = address_of(call, WEIGHTS, head),
        .d_scores = address_of(call, D_SCORES, head),
    };

    if (call->bf16)
        each_row(squares, back, true);
    else
        each_row(squares, back, false);
}

struct cut attention_cut(const struct op *op)
{
    return (struct cut){(size_t)op->in.samples * (size_t)op->heads,
                        extent_area(op->in) *
                            (queries_of(op) + (size_t)op->in.channels / op->heads)};
}

static void clear_query_gradients(const struct cpu_call *call, int head)
{
    const struct onednn_matrix shape = shape_of(call->op, D_QUERIES);
    const size_t element = activation_bytes(call->bf16);
    char *first = address_of(call, D_QUERIES, head);

    for (size_t token = 0; token < extent_area(call->op->in); token++)
        memset(first + token * shape.stride * element, 0, shape.columns * element);
}

bool attention_run(const struct cpu_call *call, attention_multiply *multiply, void *context)
{
    const struct sequence *sequence = &sequences[call->op->kind];

    for (int head = (int)call->first; head < (int)call->end; head++) {
        if (call->op->first_only && call->at[ROLE_DX])
            clear_query_gradients(call, head);
        for (int product = 0; product < sequence->count; product++) {
            void *matrices[3];

            for (int i = 0; i < 3; i++)
                matrices[i] = address_of(call, sequence->products[product].matrices[i], head);
            if (!multiply(context, product, matrices))
                return false;
            if (product == 0)
                normalise_rows(call, head);
        }
    }
    return true;
}

struct room attention_plain_room(const struct op *op)
{
    (void)op;
    return (struct room){MATRIX_WORK_BYTES};
}

struct plain {
    const struct op *op;
    void *work;
};

static bool multiply_plainly(void *context, int index, void *const *matrices)
{
    const struct plain *plain = context;
    struct onednn_matrix shapes[3];

    attention_product(plain->op, index, shapes);
    const struct matrix_product product = {
        .rows = shapes[2].rows,
        .columns = shapes[2].columns,
        .depth = shapes[0].transposed ? shapes[0].rows : shapes[0].columns,
        .left = {matrices[0], shapes[0].stride, shapes[0].transposed},
        .right = {matrices[1], shapes[1].stride, shapes[1].transposed},
        .result = matrices[2],
        .stride = shapes[2].stride,
    };
    matrix_multiply(&product, plain->work);
    return true;
}

void attention_plain_run(const struct cpu_call *call)
{
    attention_run(call, multiply_plainly, &(struct plain){call->op, call->work});
}
