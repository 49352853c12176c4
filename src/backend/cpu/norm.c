/* Batch norm, group norm and their gradients: one pass for two sums by channel, and one that uses
 * them.
 *
 * A *set* is the pixels that share statistics: all of a slot's for batch norm, and one sample's for
 * group norm. */
#include "backend/cpu/norm_passes.h"
#include "backend/cpu/pieces.h"
#include "backend/cpu/prefetch.h"

#include <math.h>

enum {
    COEFFICIENTS = sizeof(struct coefficients) / sizeof(float *),
    MIN_PART_PIXELS = 64
};

/* Each has its coefficients in the shared work space, and then its parts' totals. */
struct set {
    size_t index;
    size_t channels;
    size_t members; /* of a group of channels */
    size_t width;   /* the channels, filled up to whole lines */
    size_t parts;
    struct range in, out; /* pixels */
    struct coefficients by;
    double *totals;
};

static size_t set_count(const struct op *op)
{
    return op->groups > 0 ? (size_t)op->in.samples : 1;
}

static size_t set_bytes(const struct set *set)
{
    return set->width * (COEFFICIENTS * sizeof(float) + 2 * set->parts * sizeof(double));
}

/* Without its work space. */
static struct set set_of(const struct op *op, size_t index)
{
    const size_t channels = (size_t)op->in.channels;
    const size_t in = extent_pixels(op->in) / set_count(op);
    const size_t out = op->pool ? extent_pixels(op->out) / set_count(op) : in;
    const size_t parts = MIN_OF(out / MIN_PART_PIXELS, in * channels / PIECE_SIZE);

    return (struct set){index,
                        channels,
                        op->groups > 0 ? channels / (size_t)op->groups : 1,
                        ROUND_UP(channels, LINE),
                        parts_up_to(parts),
                        {index * in, in},
                        {index * out, out}};
}

struct room cpu_norm_room(const struct op *op)
{
    const struct set set = set_of(op, 0);

    return (struct room){2 * set.width * sizeof(float), set_count(op) * set_bytes(&set)};
}

static struct set set_at(const struct cpu_call *call, size_t index)
{
    struct set set = set_of(call->op, index);
    float *floats = (float *)((char *)call->shared + index * set_bytes(&set));
    const size_t width = set.width;

    set.by = (struct coefficients){floats, floats + width, floats + 2 * width, floats + 3 * width,
                                   floats + 4 * width};
    set.totals = (double *)(floats + COEFFICIENTS * width);
    return set;
}

static struct set set_begin(const struct cpu_call *call, size_t index)
{
    const struct set set = set_at(call, index);

    memset(set.by.mean, 0, COEFFICIENTS * set.width * sizeof(float));
    return set;
}

struct passing {
    const struct set *set;
    norm_pass *pass;
    struct range pixels;
    size_t pieces;
    bool sums;
    bool backwards;
};

static void pass_piece(const struct cpu_call *call, const void *context, size_t index)
{
    const struct passing *passing = context;
    const size_t width = passing->set->width;
    const size_t own = passing->backwards ? passing->pieces - 1 - index : index;
    struct norm_piece piece = {range_share(passing->pixels.count, 1, passing->pieces, own),
                               passing->set->by};

    piece.pixels.first += passing->pixels.first;
    for (size_t i = 0; passing->sums && i < 2; i++) {
        piece.totals[i] =
            memset(passing->set->totals + (2 * own + i) * width, 0, width * sizeof(double));
        piece.runs[i] = memset((float *)call->work + i * width, 0, width * sizeof(float));
    }
    passing->pass(call, &piece);
}

VECTORISED static void join_totals(const struct set *set)
{
    const size_t count = 2 * set->width;
    double *totals = set->totals;

    for (size_t part = 1; part < set->parts; part++) {
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            totals[i] += totals[part * count + i];
    }
}

/* Leaves both sums in the first part's totals. A lone thread begins at the end, which the operation
 * before has left in its caches, and so ends where the next pass begins. */
static void sum_over(const struct cpu_call *call, const struct set *set, norm_pass *pass,
                     struct range pixels)
{
    cpu_each_piece(call, set->parts, pass_piece,
                   &(struct passing){set, pass, pixels, set->parts, true, call->team.size == 1});
    join_totals(set);
}

static void pass_over(const struct cpu_call *call, const struct set *set, norm_pass *pass)
{
    const size_t pieces = cpu_piece_count(call, (struct cut){set->out.count, set->channels});

    cpu_each_piece(call, pieces, pass_piece, &(struct passing){set, pass, set->out, pieces});
}

/* Sums of squares lose a variance that is small beside the mean, so they are taken around an
 * estimate of the mean, from pixels spread over the set. */
VECTORISED static void estimate_mean(const struct cpu_call *call, const struct set *set)
{
    enum {
        PROBES = 17
    };
    const void *x = call->at[ROLE_X];
    const size_t channels = set->channels;
    const bool bf16 = call->bf16;
    float *mean = set->by.mean;

    for (size_t probe = 0; probe < PROBES; probe++) {
        const size_t start = (set->in.first + probe * set->in.count / PROBES) * channels;

        for (size_t c = 0; c < channels; c++)
            mean[c] += load(x, start + c, bf16) * (1.0F / PROBES);
    }
}

static double group_mean(const struct set *set, const double *values, size_t first)
{
    double sum = 0;

    for (size_t c = first; c < first + set->members; c++)
        sum += values[c];
    return set->members == 1 ? sum : sum / (double)set->members;
}

/* Leaves the inverse deviations in `scale`. */
static void measure(const struct cpu_call *call, const struct set *set)
{
    const double count = (double)set->in.count;
    const double share = 1 / count;
    double *means = set->totals;
    double *variances = means + set->width;
    float *batch_mean = call->at[ROLE_BATCH_MEAN];
    float *batch_variance = call->at[ROLE_BATCH_VARIANCE];

    estimate_mean(call, set);
    sum_over(call, set, ISA_CHOSEN(norm_measure), set->in);
    for (size_t c = 0; c < set->channels; c++) {
        const double offset = means[c] * share;
        const double spread = variances[c] * share - offset * offset;

        means[c] = set->by.mean[c] + offset;
        variances[c] = spread < 0 ? 0 : spread;
    }

    for (size_t first = 0; first < set->channels; first += set->members) {
        const double mean = group_mean(set, means, first);

        for (size_t c = first; c < first + set->members; c++)
            variances[c] += (means[c] - mean) * (means[c] - mean);

        const double variance = group_mean(set, variances, first);
        const float inverse = (float)(1 / sqrt(variance + call->op->epsilon));
        for (size_t c = first; c < first + set->members; c++) {
            set->by.mean[c] = (float)mean;
            set->by.scale[c] = inverse;
        }
        if (call->op->groups == 0) {
            batch_mean[first] = (float)mean;
            batch_variance[first] = (float)(variance * (count / MAX_OF(count - 1, 1)));
        }
    }
}

static void recall(const struct cpu_call *call, const struct set *set)
{
    const float *variance = call->at[ROLE_VARIANCE];

    memcpy(set->by.mean, call->at[ROLE_MEAN], set->channels * sizeof(float));
    for (size_t c = 0; c < set->channels; c++)
        set->by.scale[c] = 1 / sqrtf(variance[c] + call->op->epsilon);
}

/* The set's means, or with `half` 1 its inverse deviations. */
static float *saved_of(const struct cpu_call *call, const struct set *set, size_t half)
{
    return (float *)call->at[ROLE_SAVED] +
           (half * set_count(call->op) + set->index) * set->channels;
}

static void restore(const struct cpu_call *call, const struct set *set)
{
    memcpy(set->by.mean, saved_of(call, set, 0), set->channels * sizeof(float));
    memcpy(set->by.scale, saved_of(call, set, 1), set->channels * sizeof(float));
}

static void take_parameters(const struct cpu_call *call, const struct set *set)
{
    const float *weight = call->at[ROLE_WEIGHT];

    for (size_t c = 0; c < set->channels; c++)
        set->by.scale[c] *= weight[c];
    if (call->at[ROLE_BIAS])
        memcpy(set->by.bias, call->at[ROLE_BIAS], set->channels * sizeof(float));
}

static void normalise_set(const struct cpu_call *call, const void *unused, size_t index)
{
    const struct op *op = call->op;
    const struct set set = set_begin(call, index);

    (void)unused;
    if (op->repeats)
        restore(call, &set);
    else if (op->groups > 0 || (call->training && !op->frozen))
        measure(call, &set);
    else
        recall(call, &set);
    if (call->training && !op->repeats) {
        memcpy(saved_of(call, &set, 0), set.by.mean, set.channels * sizeof(float));
        memcpy(saved_of(call, &set, 1), set.by.scale, set.channels * sizeof(float));
    }

    take_parameters(call, &set);
    pass_over(call, &set, ISA_CHOSEN(norm_apply));
}

/* From the set's gradients of the biases and of the weights. */
static void find_slopes(const struct cpu_call *call, const struct set *set)
{
    const double share = 1 / ((double)set->in.count * (double)set->members);
    const float *weight = call->at[ROLE_WEIGHT];
    const float *inverse = saved_of(call, set, 1);

    for (size_t first = 0; first < set->channels; first += set->members) {
        double gradients = 0;
        double products = 0;

        for (size_t c = first; c < first + set->members; c++) {
            gradients += weight[c] * set->totals[c];
            products += weight[c] * set->totals[set->width + c];
        }
        for (size_t c = first; c < first + set->members; c++) {
            set->by.slope[c] = (float)(products * share * inverse[c] * inverse[c]);
            set->by.offset[c] = (float)(gradients * share * inverse[c]);
        }
    }
}

static void differentiate_set(const struct cpu_call *call, const void *unused, size_t index)
{
    const struct op *op = call->op;
    const struct set set = set_begin(call, index);
    const float *inverse = saved_of(call, &set, 1);

    (void)unused;
    restore(call, &set);
    take_parameters(call, &set);
    if (!op->frozen || call->at[ROLE_DWEIGHT] || call->at[ROLE_DBIAS] || call->at[ROLE_DSKIP]) {
        sum_over(call, &set, ISA_CHOSEN(norm_sum_back), set.out);
        for (size_t c = 0; c < set.channels; c++)
            set.totals[set.width + c] *= inverse[c];
    }
    if (!op->frozen)
        find_slopes(call, &set);

    pass_over(call, &set, ISA_CHOSEN(norm_spread));
    if (op->pool)
        ISA_CHOSEN(norm_spread_outside)(call, &(struct norm_piece){set.in, set.by});
}

/* A thread takes whole sets, which then stay in its caches, if there are enough of them. */
static void each_set(const struct cpu_call *call, cpu_piece *run)
{
    const size_t sets = set_count(call->op);
    const size_t threads = (size_t)call->team.size;

    if (sets % threads == 0 || sets >= 4 * threads) {
        cpu_each_piece(call, sets, run, NULL);
        return;
    }
    for (size_t index = 0; index < sets; index++)
        run(call, NULL, index);
}

void cpu_norm(const struct cpu_call *call)
{
    each_set(call, normalise_set);
}

void cpu_norm_back(const struct cpu_call *call)
{
    float *const gradients[] = {call->at[ROLE_DBIAS], call->at[ROLE_DWEIGHT]};
    const struct set first = set_at(call, 0);

    each_set(call, differentiate_set);
    for (size_t index = 1; index < set_count(call->op); index++) {
        const double *totals = set_at(call, index).totals;

        for (size_t i = 0; i < 2 * first.width; i++)
            first.totals[i] += totals[i];
    }
    for (size_t i = 0; i < COUNT_OF(gradients); i++) {
        for (size_t c = 0; gradients[i] && c < first.channels; c++)
            gradients[i][c] = (float)first.totals[i * first.width + c];
    }

    if (call->at[ROLE_DSKIP] && !call->op->relu)
        memcpy(call->at[ROLE_DSKIP], call->at[ROLE_DY],
               extent_count(call->op->in) * activation_bytes(call->bf16));
}
