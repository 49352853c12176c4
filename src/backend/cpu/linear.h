/* Linear layers, convolutions with a window of one pixel, and their gradients, as matrix products
 * in fp32. They read the weights as op.h has them and keep no copy. Private to src/backend/cpu/. */
#ifndef STINT_BACKEND_CPU_LINEAR_H
#define STINT_BACKEND_CPU_LINEAR_H

#include "backend/cpu/kernel.h"

bool linear_suits(const struct op *op);
room_rule linear_room;
cpu_kernel linear_run;

#endif
