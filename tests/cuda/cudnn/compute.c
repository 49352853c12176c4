/* Convolutions as matrix products, a group at a time. Each tensor of a group is a matrix with a row
 * for each N,H,W and a column for each of its channels. */
#include "cuda/cudnn/stand_in.h"

static int64_t group_count(const struct problem *problem)
{
    return problem->tensors[X].dimensions[C] / problem->tensors[W].dimensions[C];
}

/* The part of a tensor that belongs to one group, which starts at element `*first`. */
static struct tensor group_part(const struct problem *problem, enum role role, int64_t group,
                                int64_t *first)
{
    const int axis = role == W ? N : C;
    struct tensor part = problem->tensors[role];

    part.dimensions[axis] /= group_count(problem);
    *first = group * part.dimensions[axis] * part.strides[axis];
    return part;
}

static int64_t pixel_count(const struct tensor *tensor)
{
    return tensor->dimensions[N] * tensor->dimensions[HEIGHT] * tensor->dimensions[WIDTH];
}

static int64_t pixel_offset(const struct tensor *tensor, int64_t pixel)
{
    const int64_t line = pixel / tensor->dimensions[WIDTH];

    return line / tensor->dimensions[HEIGHT] * tensor->strides[N] +
           line % tensor->dimensions[HEIGHT] * tensor->strides[HEIGHT] +
           pixel % tensor->dimensions[WIDTH] * tensor->strides[WIDTH];
}

/* An engine's note is true of its results. */
static int input_fraction(const struct engine *engine)
{
    if (engine->note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS)
        return FRACTION_BF16;
    return engine->note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE ? FRACTION_TF32 : FRACTION_FP32;
}

static struct matrix load(const struct job *job, enum role role, int64_t group)
{
    int64_t first;
    const struct tensor part = group_part(&job->problem, role, group, &first);
    const struct matrix matrix = matrix_create(pixel_count(&part), part.dimensions[C]);
    const int fraction = input_fraction(job->engine);

    for (int64_t row = 0; row < matrix.rows; row++) {
        const int64_t offset = first + pixel_offset(&part, row);

        for (int64_t column = 0; column < matrix.columns; column++)
            matrix.values[row * matrix.columns + column] = number_round(
                number_load(job->memory[role], part.element, offset + column * part.strides[C]),
                fraction);
    }
    return matrix;
}

/* Frees the values. */
static void store(const struct job *job, int64_t group, float *values)
{
    const struct problem *problem = &job->problem;
    const bool reduced = job->engine->note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION;
    void *memory = job->memory[problem->result];
    int64_t first;
    const struct tensor part = group_part(problem, problem->result, group, &first);
    const float *next = values;
    const float beta = stand_in_fusion_is("wrong") ? 0 : problem->beta;

    for (int64_t row = 0; row < pixel_count(&part); row++) {
        const int64_t offset = first + pixel_offset(&part, row);

        for (int64_t column = 0; column < part.dimensions[C]; column++) {
            const int64_t index = offset + column * part.strides[C];
            float value = problem->alpha * number_round(*next++, reduced ? 4 : FRACTION_FP32);

            if (beta != 0)
                value += beta * number_load(memory, part.element, index);
            number_store(memory, part.element, index, value);
        }
    }
    free(values);
}

/* The pixel of X that a place of the filter covers for a pixel of Y; -1 in the padding. */
static int64_t covered_pixel(const struct problem *problem, int64_t pixel, int64_t place)
{
    const struct window *window = &problem->window;
    const int64_t *x = problem->tensors[X].dimensions;
    const int64_t *w = problem->tensors[W].dimensions;
    const int64_t *y = problem->tensors[Y].dimensions;
    const int64_t tap = window->flipped ? w[HEIGHT] * w[WIDTH] - 1 - place : place;
    const int64_t line = pixel / y[WIDTH];
    const int64_t row = line % y[HEIGHT] * window->stride[0] - window->before[0] +
                        tap / w[WIDTH] * window->dilation[0];
    const int64_t column = pixel % y[WIDTH] * window->stride[1] - window->before[1] +
                           tap % w[WIDTH] * window->dilation[1];

    if (row < 0 || row >= x[HEIGHT] || column < 0 || column >= x[WIDTH])
        return -1;
    return (line / y[HEIGHT] * x[HEIGHT] + row) * x[WIDTH] + column;
}

/* Patches have a row for each pixel of Y, holding what the filter covers. This adds X into them,
 * or them into X. */
static void add_patches(const struct problem *problem, struct matrix x, struct matrix patches,
                        bool into_x)
{
    const int64_t places = patches.columns / x.columns;

    for (int64_t pixel = 0; pixel < patches.rows; pixel++) {
        for (int64_t place = 0; place < places; place++) {
            const int64_t covered = covered_pixel(problem, pixel, place);

            if (covered < 0)
                continue;

            float *in_x = &x.values[covered * x.columns];
            float *in_patch = &patches.values[(pixel * places + place) * x.columns];
            float *restrict to = into_x ? in_x : in_patch;
            const float *restrict from = into_x ? in_patch : in_x;

            for (int64_t channel = 0; channel < x.columns; channel++)
                to[channel] += from[channel];
        }
    }
}

static int64_t patch_length(const struct problem *problem)
{
    const int64_t *w = problem->tensors[W].dimensions;

    return w[HEIGHT] * w[WIDTH] * w[C];
}

static struct matrix load_patches(const struct job *job, int64_t group)
{
    const struct problem *problem = &job->problem;
    const struct matrix x = load(job, X, group);
    const struct matrix patches =
        matrix_create(pixel_count(&problem->tensors[Y]), patch_length(problem));

    add_patches(problem, x, patches, false);
    free(x.values);
    return patches;
}

/* A row for each output channel. */
static struct matrix load_filters(const struct job *job, int64_t group)
{
    const struct matrix w = load(job, W, group);
    const int64_t length = patch_length(&job->problem);

    return (struct matrix){w.rows * w.columns / length, length, w.values};
}

static struct matrix compute_group(const struct job *job, int64_t group, int64_t turn)
{
    const struct problem *problem = &job->problem;

    if (problem->result == Y)
        return matrix_multiply(load_patches(job, group), matrix_transpose(load_filters(job, group)),
                               turn);
    if (problem->result == W)
        return matrix_multiply(matrix_transpose(load(job, Y, group)), load_patches(job, group),
                               turn);

    const struct matrix patches =
        matrix_multiply(load(job, Y, group), load_filters(job, group), turn);
    const struct matrix x =
        matrix_create(pixel_count(&problem->tensors[X]), problem->tensors[W].dimensions[C]);

    add_patches(problem, x, patches, true);
    free(patches.values);
    return x;
}

void job_compute(const void *arguments)
{
    static int64_t races;
    const struct job *job = arguments;
    const bool racing = job->engine->note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC ||
                        (job->turn == 1 && stand_in_lies());
    const int64_t turn = racing ? ++races : job->turn;

    if (job->problem.steps)
        steps_compute(job, turn);
    for (int64_t group = 0; !job->problem.steps && group < group_count(&job->problem); group++)
        store(job, group, compute_group(job, group, turn).values);

    workspace_verify(&job->workspace);
    emulator_spend(job->engine->milliseconds / (float)job->turn);
}
