/* 3x3 convolutions of stride 1 in fp32 and their gradients, in volumes too, by Winograd's method: a
 * quarter of the multiplications, as matrix products. The channels come in multiples of 16. It
 * reads the weights as op.h has them and keeps no copy. Private to src/backend/cpu/. */
#ifndef STINT_BACKEND_CPU_WINOGRAD_H
#define STINT_BACKEND_CPU_WINOGRAD_H

#include "backend/cpu/kernel.h"

/* Whether this method is the faster. */
bool winograd_suits(const struct op *op);
room_rule winograd_room;
cpu_kernel winograd_run;

#endif
