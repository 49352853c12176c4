/* Operations: what a back end is asked to compute, with every shape and place fixed beforehand.
 *
 * Activations are dense N,H,W,C. Convolution weights are O,H,W,I (I within a group), and linear
 * weights O,I. An operation overwrites its results, and gives the same bits on any worker. No
 * result overlaps another operand, but where this file says so. The WEIGHT of a convolution or a
 * linear operation is fp32, and lies in the state, in gathered space or, if it is computed, in
 * scratch space. */
#ifndef STINT_BACKEND_OP_H
#define STINT_BACKEND_OP_H

#include "backend/functions.h"
#include "backend/view.h"
#include "config/options.h"

#include <stdbool.h>
#include <stdint.h>

enum {
    OP_MAX_ARGUMENTS = 8 /* of a map, or parameters of a user's layer */
};

/* In brackets: operands that may be absent.
 *
 * A plan that is made for a GPU, and no other, may also have these:
 * - A convolution, a linear operation, their data gradients and OP_LAYER_NORM_BACK add [SKIP] to
 *   their Y or DX, which may be SKIP.
 * - OP_LINEAR and OP_LINEAR_DATA add [BIAS] too. With a BIAS and no SKIP, they may also write
 *   [GATED], which is GATE_GELU_TANH of that result.
 * - In training, an OP_NORM with `relu` and no `pool` writes [MASK], which OP_NORM_BACK reads in
 *   place of Y. For each 16 bytes of Y it has one, whose bits tell where Y > 0. A pixel of Y is
 *   then a multiple of 16 bytes.
 * - OP_ATTENTION writes [SAVED] as OP_CAUSAL_ATTENTION does, and then ATTENTION keeps nothing, like
 *   WORK. Its gradient reads Y and SAVED instead.
 * - The DARGUMENTs of OP_CAUSAL_ATTENTION_BACK lie within [DX] as the ARGUMENTs lie within the [X]
 *   of OP_CAUSAL_ATTENTION, which is laid out as OP_ATTENTION's.
 *
 * A plan that is made for the CPU, and no other, may have these:
 * - In fp32, a convolution of one group may have a `depth`. Then its samples are the slices of
 *   volumes, and its weights are O,D,H,W,I.
 * - An OP_NORM with `groups` is group norm. In training or not, it measures so many runs of each
 *   sample's channels, and it has no running or batch statistics. SAVED is by sample and channel.
 * - An OP_NORM may end in `silu`, if it has no SKIP, `relu` or `pool`. Its gradient reads BIAS.
 * - An OP_REDUCE may have a `map` of ARGUMENTs in place of X, whose view it keeps. */
enum op_kind {
    /* Y = (X - MEAN) / STD by channel, where X is of type `source`. */
    OP_INPUT,

    OP_CONVOLUTION,         /* X, WEIGHT -> Y */
    OP_CONVOLUTION_DATA,    /* DY, WEIGHT -> DX */
    OP_CONVOLUTION_WEIGHTS, /* X, DY -> DWEIGHT */

    /* The same three for Y = X WEIGHT', where each pixel is a row and its channels the columns.
     * If the last `adds`, it adds to what DWEIGHT holds. */
    OP_LINEAR,
    OP_LINEAR_DATA,
    OP_LINEAR_WEIGHTS,

    /* Y = X + [BIAS] + [SKIP], then ReLU if `relu`. Y may be X. */
    OP_ACTIVATE,
    /* DX = DY, where Y > 0 if `relu`; [DBIAS] = its sum by channel. DX may be DY. */
    OP_ACTIVATE_BACK,

    /* Y = `gate` of X + [BIAS]. */
    OP_GATE,
    OP_GATE_BACK, /* X, [BIAS], DY -> DX, [DBIAS]. DX may be DY. */

    /* Batch norm of X with WEIGHT and BIAS, + [SKIP], then ReLU if `relu`, then, if `pool`, a 2x2
     * max pool of stride 2 (never with SKIP) that drops an odd last row or column. In training it
     * writes BATCH_MEAN, BATCH_VARIANCE (unbiased), SAVED (the means, then the inverse deviations)
     * and, if `pool`, CHOICE. Otherwise it uses MEAN and VARIANCE, and writes only Y and CHOICE.
     * If `frozen`, it uses MEAN and VARIANCE in training too, and then writes SAVED from them, but
     * no batch statistics. If it `repeats` one that has run, SAVED is as that left it, and a back
     * end may read that and leave the batch statistics unwritten. */
    OP_NORM,
    /* X, WEIGHT, SAVED, DY, Y if `relu`, CHOICE if `pool` -> DX, [DWEIGHT], [DBIAS], [DSKIP]. If
     * `frozen`, SAVED is a constant, and no gradient reaches X through it. BIAS may be given too if
     * there was no SKIP, and then a back end may tell from X where Y > 0. */
    OP_NORM_BACK,

    /* Layer norm of each pixel over its channels, with WEIGHT and BIAS. It always writes SAVED: the
     * pixels' means, then their inverse deviations. If `uncentred`, the means are 0: RMSNorm. */
    OP_LAYER_NORM,
    OP_LAYER_NORM_BACK, /* X, WEIGHT, SAVED, DY -> DX, [DWEIGHT], [DBIAS] */

    /* X -> Y, CHOICE: a byte for each of Y, the row-major place in the window of its first maximum.
     * Padding never wins, and a window has at most 256 places. */
    OP_MAX_POOL,
    OP_MAX_POOL_BACK, /* DY, CHOICE -> DX */

    /* X -> Y, the mean over a window of any size, without dilation. Padding counts, as zeros. */
    OP_AVERAGE_POOL,
    OP_AVERAGE_POOL_BACK, /* DY -> DX */

    /* In training, Y = X times 1 / (1 - `probability`), or 0 where the element is dropped;
     * otherwise Y = X. Y may be X. The same operation from DY to DX is its gradient.
     *
     * Element e of sample s is dropped if word e % 4 of a Philox4x32-10 block is below
     * op_drop_threshold(). The block's key is `seed`, and its counter is e / 4, the bindings'
     * first_sample + s, and the step in CONTROLS. Numbers of 64 bits go low word first. CONTROLS is
     * read only in training. */
    OP_DROPOUT,

    /* Y = X + WEIGHT, which is as large as one sample of Y. If a sample of Y has one pixel more
     * than one of X, BIAS is the class token, which is put before X's pixels first. */
    OP_EMBED,
    OP_EMBED_BACK, /* DY -> [DX], [DWEIGHT], [DBIAS] */

    /* Each pixel is a token. X's channels are its queries, then keys, then values, and each of
     * these is `heads` runs of D channels, as Y is. For each sample and head, ATTENTION = the
     * softmax along the rows of Q K' / sqrt(D), and Y = ATTENTION V. ATTENTION is samples by heads
     * by tokens by op_attention_row(), with zeros after the last token, and is always written.
     *
     * WORK is the operation's to use, and keeps nothing. It has room for ATTENTION once in fp32
     * and, from op_attention_scores_bytes() on, once as it is.
     *
     * If `first_only`, nothing uses Y but for each sample's first token, so DY is 0 for the others,
     * and a back end may leave out their rows of Y and ATTENTION. */
    OP_ATTENTION,
    OP_ATTENTION_BACK, /* X, ATTENTION, DY, WORK -> DX */

    /* A user's layer, which `custom` names: X, its parameters and, in training, CONTROLS -> Y. */
    OP_CUSTOM,
    OP_CUSTOM_BACK, /* the same, Y and DY -> DX and the parameters' gradients */

    /* X (a row of outputs for each sample) and TARGET (of type `source`: a class, or a row of
     * floats). In training: LOSS = `scale` times the sum of the samples' losses, and DX = its
     * gradient, times the scale in [SCALER]. Otherwise: OUTPUT = X as fp32, and SAMPLE_LOSS.
     * Cross entropy's targets are smoothed by `smoothing`, and then multiplied by [CLASS_WEIGHTS].
     * If `sums_weights`, LOSS has a second float: `scale` times the sum of the weights of the
     * samples' classes, by which OP_ADVANCE divides once the slots are summed. A user's loss in
     * `custom` takes the place of `loss`. */
    OP_LOSS,
    /* For the long rows of a language model's logits, in training or not. X (a row for each sample)
     * and TARGET (a class) -> SAMPLE_LOSS, smoothed as above, and [DX] = `scale` times the gradient
     * of their sum, times the scale in [SCALER]. A target below 0 gives zeros, and one past the
     * classes a loss of NaN. DX may be X. */
    OP_CROSS_ENTROPY,

    /* The generic operations, from here to OP_RANDOM, take their types and shapes from their
     * operands' views, and need those aligned only for their element. They compute in fp32, or sum
     * in something wider. Whole numbers and truth values pass through them as floats. */

    /* Y = `map` of the ARGUMENTs, element by element. All have the same extents and any strides,
     * and the ARGUMENTs any type. Y may be an ARGUMENT of the same type and strides. */
    OP_MAP,
    /* X is dense [outer, length, inner], and Y dense fp32 [outer, inner]: the `reduction` along the
     * middle axis, in an order that follows from the extents alone. */
    OP_REDUCE,
    /* Likewise, but Y has X's extents: the sums up to and with each place of the middle axis. */
    OP_CUMSUM,
    /* Y[o, c, i] = X[o, INDEX[o, c, i], i], or NaN where X has no such place. X and Y are dense and
     * of one floating type. INDEX has Y's extents, any strides and any type. */
    OP_GATHER,
    /* Its gradient. Y, dense fp32, starts as zeros, and X[o, c, i] is added to Y[o, INDEX[o, c, i],
     * i] in the order of c, unless Y has no such place. X is dense, and INDEX has its extents. If
     * it `adds`, Y starts as it is. */
    OP_SCATTER,
    /* Y[p, q] = ARGUMENT 0 [p, q] times ARGUMENT 1 [p, q]. Those are [P, Q, M, K] and [P, Q, K, N]
     * with any strides, and Y is dense. All three are of the activations' type. */
    OP_MATMUL,
    /* Along the rows of X, which is [rows, length]. All operands are dense and of the activations'
     * type. A row of nothing but -infinity gives zeros if `clear`, and else NaNs. Y may be X. */
    OP_SOFTMAX,
    OP_SOFTMAX_BACK, /* Y, DY -> DX. DX may be DY. */
    /* Attention of each token to itself and those before it, whose scores never exist whole. The
     * ARGUMENTs are queries [N, T, H, D], keys and values [N, T, G, D], of the activations' type
     * and with any strides but the last, which is 1. G divides H, and H / G neighbouring heads
     * share their keys and values. Y, dense and like the queries, is the softmax of `scale` Q K',
     * times V. SAVED, fp32 [N, H, T], has the logarithm of each softmax's divisor.
     *
     * With a `probability`, training drops from the softmax as OP_DROPOUT does, but the block for
     * query q and key k has the key `seed` + the head, and the counter k / 4, the sample, the
     * step's low word and q. */
    OP_CAUSAL_ATTENTION,
    OP_CAUSAL_ATTENTION_BACK, /* the same, Y, SAVED and a dense DY -> three dense DARGUMENTs */
    /* Y, dense fp32, is uniform in [0, 1): element e is the top 24 bits of the word that OP_DROPOUT
     * would draw for element e of the slot's first sample. Outside training, the step is 0. */
    OP_RANDOM,

    /* The rest work on `count` floats. While [SCALER] shows an overflow, none of them changes
     * PROGRESS, weights, moments or means. The optimizers' settings are in `optimizer`. They leave
     * alone what no piece of PIECES covers, and WORK has a struct piece_work for each piece. */

    /* Sets SCALER's overflow if any of DWEIGHT is not finite. */
    OP_OVERFLOW,
    /* WEIGHT = `scale` times DWEIGHT, divided by the second float of [LOSS] as in OP_ADVANCE, plus
     * WEIGHT itself unless `clear`. It gathers the gradients of several tasks. */
    OP_ACCUMULATE,
    /* DWEIGHT, PIECES, WORK -> PROGRESS, which it moves on by a step. Its gradient factor undoes
     * the scale in [SCALER], divides by the second float of [LOSS], and then clips as PyTorch
     * does. It divides the first float of LOSS likewise. Where the second is 0, both become 0. */
    OP_ADVANCE,
    /* PyTorch's SGD on WEIGHT and [VELOCITY], for DWEIGHT times the factor in PROGRESS, at the
     * learning rate in CONTROLS. With `trust` it is timm's LARS. */
    OP_SGD,
    /* Likewise PyTorch's Adam on WEIGHT, VELOCITY and SQUARE; AdamW if `decoupled`; and with
     * `trust` as well, timm's LAMB. */
    OP_ADAM,
    /* MEAN += `momentum` * (`scale` * BATCH_MEAN - MEAN), for all running statistics at once, or
     * for a moving average. The momentum is 1 while [PROGRESS] is at its first step. */
    OP_BLEND,
    /* Halves SCALER's scale after an overflow, and clears it; doubles the scale, while that stays
     * finite, after SCALER_GROWTH_STEPS steps in a row without one. */
    OP_RESCALE,

    OP_KINDS
};

enum op_gate {
    GATE_GELU,     /* x times the normal distribution function of x */
    GATE_SILU,     /* x times the sigmoid of x */
    GATE_GELU_TANH /* as in functions.h */
};

/* A NaN is the largest value. */
enum op_reduction {
    REDUCE_SUM,
    REDUCE_MAX,
    REDUCE_ARGMAX /* the place of the first maximum */
};

enum {
    MAP_MAX_CONSTANTS = 16,
    MAP_MAX_STEPS = 16,

    /* A map's registers are its ARGUMENTs, then its constants, then the results of its steps. */
    MAP_FIRST_CONSTANT = OP_MAX_ARGUMENTS,
    MAP_FIRST_STEP = MAP_FIRST_CONSTANT + MAP_MAX_CONSTANTS,
    MAP_REGISTERS = MAP_FIRST_STEP + MAP_MAX_STEPS
};

/* One expression of functions.h. A variable that it does not mention has any register that an
 * earlier step could read. */
struct map_step {
    uint8_t function;
    uint8_t expression;
    uint8_t registers[VARIABLE_COUNT];
};

/* A chain of element-wise functions. The last step gives Y. ARGUMENTs may be absent altogether. */
struct op_map {
    int argument_count;
    int constant_count;
    int step_count;
    float constants[MAP_MAX_CONSTANTS];
    struct map_step steps[MAP_MAX_STEPS];
};

/* A sample's loss; all but the first are means over its outputs, as in PyTorch. */
enum op_loss {
    LOSS_CROSS_ENTROPY,
    LOSS_BINARY_CROSS_ENTROPY, /* from logits */
    LOSS_MSE,
    LOSS_L1,
    LOSS_HUBER /* which is linear past a miss of `delta` */
};

/* A leading D marks the loss's gradient with respect to the operand of that name. */
enum op_role {
    ROLE_X,
    ROLE_Y,
    ROLE_SKIP,
    ROLE_DX,
    ROLE_DY,
    ROLE_DSKIP,
    ROLE_WEIGHT,
    ROLE_BIAS,
    ROLE_DWEIGHT,
    ROLE_DBIAS,
    ROLE_MEAN,
    ROLE_VARIANCE,
    ROLE_STD,
    ROLE_BATCH_MEAN,
    ROLE_BATCH_VARIANCE,
    ROLE_SAVED,
    ROLE_CHOICE,
    ROLE_MASK,
    ROLE_GATED,
    ROLE_ATTENTION,
    ROLE_WORK,
    ROLE_INDEX,
    ROLE_TARGET,
    ROLE_LOSS,
    ROLE_OUTPUT,
    ROLE_SAMPLE_LOSS,
    ROLE_CLASS_WEIGHTS,
    ROLE_VELOCITY,
    ROLE_SQUARE,
    ROLE_PIECES,
    ROLE_PROGRESS,
    ROLE_CONTROLS,
    ROLE_SCALER,
    ROLE_ARGUMENT, /* the first of several, or of the parameters of a user's layer */
    ROLE_DARGUMENT = ROLE_ARGUMENT + OP_MAX_ARGUMENTS,
    ROLE_COUNT = ROLE_DARGUMENT + OP_MAX_ARGUMENTS
};

/* The blocks of device memory that operands lie in. Each run of a program says where they are. */
enum op_space {
    SPACE_NONE,      /* the operand is absent */
    SPACE_SCRATCH,   /* a worker's activations */
    SPACE_STATE,     /* weights, running statistics and constants */
    SPACE_RESULT,    /* gradients, batch statistics and loss: a slot's, or their sums */
    SPACE_INPUT,     /* a slot's samples */
    SPACE_TARGET,    /* and their targets */
    SPACE_OUTPUT,    /* what evaluating a slot yields */
    SPACE_OPTIMIZER, /* the optimizer's state */
    SPACE_CONTROLS,  /* a struct step_controls */
    SPACE_SCALER,    /* a struct loss_scaler */
    SPACE_CLASS_WEIGHTS,
    SPACE_GATHERED, /* parts of the state that come and go, of which no copy is to be kept */
    SPACE_COUNT
};

/* Operands in scratch, state, gathered, result and optimizer space begin at a multiple of this many
 * bytes. Those in other spaces are aligned only for their element. */
#define OP_ALIGNMENT 256

/* What changes from step to step lives in device memory, so that a recorded step can be replayed.
 */
struct step_controls {
    int64_t step;
    float learning_rate;
};

#define SCALER_FIRST_SCALE 65536.0f
#define SCALER_GROWTH_STEPS 2000

struct loss_scaler {
    float scale;
    int32_t good_steps; /* since the scale last changed */
    int32_t overflow;
};

struct optimizer_progress {
    int64_t steps; /* that were not skipped */
    float gradient_factor;
    float corrections[2]; /* Adam's: 1 / (1 - beta1^steps), and 1 / sqrt(1 - beta2^steps) */
};

enum {
    PIECE_LINE = 16, /* floats */
    PIECE_MAX_LINES = 256
};

/* The optimizers cut each tensor into pieces, so that one pass serves all tensors, and a norm is
 * summed in an order that follows from the model alone. A tensor's pieces are neighbours. */
struct op_piece {
    int32_t first_line;
    int32_t lines;
    int32_t tensor_pieces; /* how many the tensor has, in its first; 0 in the others */
    int32_t decays;        /* whether it has weight decay and any trust ratio */
};

struct piece_work {
    float weight_squares;
    float direction_squares;
    float trust;
};

/* OP_ADVANCE with a limit on the norm, and OP_SGD and OP_ADAM with `trust`, can run as two
 * operations, so that ranks can join their WORK in between. */
enum op_phase {
    OP_PHASE_WHOLE,
    OP_PHASE_MEASURE, /* up to each piece's squares in WORK */
    OP_PHASE_APPLY    /* from there on */
};

struct op_optimizer {
    float rate_scale; /* multiplies the step's learning rate */
    float momentum;
    bool nesterov;
    double betas[2];
    float epsilon;
    float weight_decay;
    bool decoupled;  /* the decay joins the step, not the gradient */
    float trust;     /* multiplies each tensor's trust ratio; 0 for no such ratio */
    float clip_norm; /* 0 for no limit */
};

struct operand {
    enum op_space space;
    size_t offset;           /* of its first element, in bytes */
    const struct view *view; /* needed by the generic operations and a user's parameters */
};

struct extent {
    int samples;
    int height;
    int width;
    int channels;
};

/* Each pair is along the height, then along the width. A dilation of 1 is none. */
struct window {
    int size[2];
    int stride[2];
    int padding[2];
    int dilation[2];
};

/* The same along the slices of volumes, and how many of those X and Y have. All 0 for images. */
struct depth {
    int size, stride, padding, dilation;
    int in_slices, out_slices;
};

struct op {
    enum op_kind kind;
    const char *layer; /* for messages and profiles */
    struct extent in;  /* of X and DX, whichever way the operation runs */
    struct extent out; /* of Y and DY */
    struct window window;
    struct depth depth;
    int groups;
    bool relu;
    bool silu;
    bool pool;
    bool frozen;
    bool repeats;
    bool clear;
    bool adds;
    bool uncentred;
    enum op_gate gate;
    int heads;
    bool first_only;
    float probability; /* in [0, 1) */
    uint64_t seed;     /* drawn from the run's seed, for this layer alone */
    enum element source;
    enum op_loss loss;
    float smoothing;
    float delta;
    bool sums_weights;
    size_t count;
    float epsilon;
    float scale;
    float momentum;
    struct op_optimizer optimizer;
    size_t piece_count;
    enum op_phase phase;
    struct stint_options custom;
    enum op_reduction reduction;
    struct op_map map;
    struct operand operands[ROLE_COUNT];
};

struct bindings {
    void *spaces[SPACE_COUNT];
    bool training;
    int first_sample; /* the place in the global batch of the slot's first sample */
};

struct operand_form {
    enum element element;
    size_t count;
};

const char *op_name(enum op_kind kind);

/* What an operand of this operation holds. A struct counts as bytes. */
struct operand_form op_operand_form(const struct op *op, enum op_role role,
                                    enum precision precision);
size_t op_operand_bytes(const struct op *op, enum op_role role, enum precision precision);

uint32_t op_drop_threshold(const struct op *op);

/* The number of tokens, rounded up so that each row of ATTENTION is aligned to 16 bytes. */
size_t op_attention_row(const struct op *op);
size_t op_attention_scores_bytes(const struct op *op); /* a multiple of OP_ALIGNMENT */

static inline bool op_is_convolution(const struct op *op)
{
    return op->kind == OP_CONVOLUTION || op->kind == OP_CONVOLUTION_DATA ||
           op->kind == OP_CONVOLUTION_WEIGHTS;
}

/* A convolution or a linear operation, whichever way it runs. */
static inline bool op_has_weights(const struct op *op)
{
    return op->kind >= OP_CONVOLUTION && op->kind <= OP_LINEAR_WEIGHTS;
}

/* Y or DX, of an operation that can add a SKIP to it. */
static inline enum op_role op_sum_role(enum op_kind kind)
{
    return kind == OP_CONVOLUTION || kind == OP_LINEAR ? ROLE_Y : ROLE_DX;
}

static inline struct depth op_depth(const struct op *op)
{
    const struct depth of_images = {1, 1, 0, 1, 1, 1};

    return op->depth.size > 0 ? op->depth : of_images;
}

static inline size_t op_window_places(const struct op *op)
{
    return (size_t)op_depth(op).size * (size_t)op->window.size[0] * (size_t)op->window.size[1];
}

static inline bool op_is_generic(const struct op *op)
{
    return op->kind >= OP_MAP && op->kind <= OP_RANDOM;
}

static inline bool op_has(const struct op *op, enum op_role role)
{
    return op->operands[role].space != SPACE_NONE;
}

/* In device memory; NULL for an absent operand. */
static inline void *op_address(const struct op *op, enum op_role role,
                               const struct bindings *bindings)
{
    const struct operand operand = op->operands[role];
    char *space = (char *)bindings->spaces[operand.space];

    return space ? space + operand.offset : NULL;
}

/* The pixels of one sample. */
static inline size_t extent_area(struct extent extent)
{
    return (size_t)extent.height * (size_t)extent.width;
}

static inline size_t extent_pixels(struct extent extent)
{
    return (size_t)extent.samples * extent_area(extent);
}

static inline size_t extent_count(struct extent extent)
{
    return extent_pixels(extent) * (size_t)extent.channels;
}

#endif
