/* The passes over memory that batch norm, group norm and their gradients are made of. Private to
 * src/backend/cpu/. */
#ifndef STINT_BACKEND_CPU_NORM_PASSES_H
#define STINT_BACKEND_CPU_NORM_PASSES_H

#include "backend/cpu/isa.h"
#include "backend/cpu/kernel.h"

/* For each channel, filled up with zeros to whole lines of the cache:
 *
 *   y = (x - mean) * scale + bias
 *   dx = gradient * scale - (x - mean) * slope - offset */
struct coefficients {
    float *mean, *scale, *bias, *slope, *offset;
};

struct norm_piece {
    struct range pixels; /* of Y, but of X for `measure` and `spread_outside` */
    struct coefficients by;

    /* Of a pass that sums: what it adds to, and as many floats to use, which are zeros. */
    double *totals[2];
    float *runs[2];
};

typedef void norm_pass(const struct cpu_call *call, const struct norm_piece *piece);

/* Sums x - mean and its square. */
ISA_DECLARE(norm_pass, norm_measure);
ISA_DECLARE(norm_pass, norm_apply);

/* Sums the gradient and its product with x - mean, and writes DSKIP if there is a ReLU. */
ISA_DECLARE(norm_pass, norm_sum_back);

/* These write DX: where a pool's windows reach, if there is one, and where they do not. */
ISA_DECLARE(norm_pass, norm_spread);
ISA_DECLARE(norm_pass, norm_spread_outside);

#endif
