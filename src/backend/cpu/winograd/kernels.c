/* Finds the kernels in the weights, and in their gradient. */
#include "backend/cpu/transpose.h"
#include "backend/cpu/winograd/job.h"

/* A line of inputs of a line of outputs. The weights have the inputs side by side, and the forward
 * pass wants the outputs so. */
VECTORISED static void turn(const struct job *job, const float *weights,
                            float turned[KERNEL_PLACES][LINE * LINE])
{
    const size_t row = row_floats(job);

    for (size_t place = 0; place < KERNEL_PLACES; place++, weights += job->op->in.channels) {
        for (size_t output = 0; output < LINE; output += 4) {
            UNROLLED
            for (size_t i = 0; i < 4; i++) {
                __builtin_prefetch(weights + (output + i) * row + LINE, 0, 2);
                transpose_quads(&turned[place][4 * i * LINE + output], LINE,
                                weights + output * row + 4 * i, row);
            }
        }
    }
}

static void for_outputs(const struct job *job, const float *weights, size_t line,
                        struct range inputs, struct squares *squares)
{
    _Alignas(64) float turned[KERNEL_PLACES][LINE * LINE];

    squares->step = LINE;
    squares->count = LINE;
    for (size_t done = 0; done < inputs.count; done += LINE) {
        turn(job, weights + line * LINE * row_floats(job) + inputs.first + done, turned);
        for (size_t place = 0; place < KERNEL_PLACES; place++)
            squares->places[place] = turned[place];
        winograd_transform(FROM_KERNEL, squares);
        squares->points += (size_t)LINE * LINE;
    }
}

static void for_inputs(const struct job *job, float *weights, size_t line, struct range outputs,
                       struct squares *squares)
{
    squares->step = row_floats(job);
    squares->ahead = 4 * squares->step;
    squares->count = outputs.count;
    for (size_t place = 0; place < KERNEL_PLACES; place++)
        squares->places[KERNEL_PLACES - 1 - place] = weights + outputs.first * row_floats(job) +
                                                     place * (size_t)job->op->in.channels +
                                                     line * LINE;
    winograd_transform(FROM_KERNEL, squares);
}

static void for_gradient(const struct job *job, enum transform transform, float *gradient,
                         size_t line, struct range inputs, struct squares *squares)
{
    squares->step = LINE;
    squares->ahead = row_floats(job);
    squares->line_step = (size_t)LINE * CELL;
    squares->count = inputs.count / LINE;
    for (size_t output = line * LINE; output < (line + 1) * LINE; output++) {
        for (size_t place = 0; place < KERNEL_PLACES; place++)
            squares->places[place] = gradient + output * row_floats(job) +
                                     place * (size_t)job->op->in.channels + inputs.first;
        winograd_transform(transform, squares);
        squares->points += CELL;
    }
}

void kernels_transform(const struct job *job, enum transform transform, float *weights, size_t line,
                       struct range channels)
{
    const size_t each = (size_t)job->patched.channels;
    const size_t end = channels.first + channels.count;
    float *points = job_kernels(job, line, channels.first);

    for (size_t first = channels.first, count; first < end; first += count) {
        const struct range own = {first % each, MIN_OF(each - first % each, end - first)};
        float *slice = weights + first / each * KERNEL_PLACES * (size_t)job->op->in.channels;
        struct squares squares = {
            .points = points, .point_step = plane_floats(job->depth), .line_step = LINE};

        if (job->op->kind == OP_CONVOLUTION)
            for_outputs(job, slice, line, own, &squares);
        else if (job->op->kind == OP_CONVOLUTION_DATA)
            for_inputs(job, slice, line, own, &squares);
        else
            for_gradient(job, transform, slice, line, own, &squares);
        count = own.count;
        points += count * (job->op->kind == OP_CONVOLUTION_WEIGHTS ? CELL : LINE);
    }
}
