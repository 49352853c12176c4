/* Trials that several tests start from. */
#include "support/trial.h"

void trial_leave_as_drawn(const struct op *op, double *const *at)
{
    (void)op;
    (void)at;
}

struct trial trial_of_convolution(struct extent in, int outputs, struct window window, int groups)
{
    return (struct trial){
        .op = {.in = in,
               .out = trial_windowed(in, window, outputs),
               .window = window,
               .groups = groups},
        .passes = {{OP_CONVOLUTION, OPERAND(X) | OPERAND(WEIGHT), OPERAND(Y)},
                   {OP_CONVOLUTION_DATA, OPERAND(DY) | OPERAND(WEIGHT), OPERAND(DX)},
                   {OP_CONVOLUTION_WEIGHTS, OPERAND(X) | OPERAND(DY), OPERAND(DWEIGHT)}},
    };
}

struct trial trial_of_norm(struct extent in, bool relu, bool skip, bool pool, bool evaluating)
{
    const uint64_t inputs = OPERAND(X) | OPERAND(WEIGHT) | OPERAND(BIAS) | skip * OPERAND(SKIP);
    const uint64_t results = OPERAND(Y) | pool * OPERAND(CHOICE);
    const uint64_t running = OPERAND(MEAN) | OPERAND(VARIANCE);
    const uint64_t measured = OPERAND(BATCH_MEAN) | OPERAND(BATCH_VARIANCE) | OPERAND(SAVED);
    const struct extent out = {in.samples, in.height >> pool, in.width >> pool, in.channels};
    struct trial trial = {
        .op = {.in = in, .out = out, .relu = relu, .pool = pool, .epsilon = 1e-5F},
        .passes = {{OP_NORM, inputs | running, results}},
        .untouched = measured,
        .evaluating = evaluating,
    };

    if (evaluating)
        return trial;

    trial.untouched = 0;
    trial.passes[0].results |= measured;
    trial.passes[1] = (struct pass){
        OP_NORM_BACK,
        OPERAND(X) | OPERAND(WEIGHT) | OPERAND(SAVED) | OPERAND(DY) | relu * OPERAND(Y) |
            pool * OPERAND(CHOICE) | (relu && !skip) * OPERAND(BIAS),
        OPERAND(DX) | OPERAND(DWEIGHT) | OPERAND(DBIAS) | skip * OPERAND(DSKIP)};
    return trial;
}
