/* Convolutions of one group in fp32 and their gradients, of images or volumes, with any window.
 * They are matrix products whose rows are the windows, read from a padded copy of a part of the
 * input. They take the weights as op.h has them, and keep no copy. Private to src/backend/cpu/. */
#ifndef STINT_BACKEND_CPU_DIRECT_H
#define STINT_BACKEND_CPU_DIRECT_H

#include "backend/cpu/kernel.h"

/* OP_CONVOLUTION and OP_CONVOLUTION_DATA. */
room_rule direct_room;
cpu_kernel direct_run;

/* Another way for OP_CONVOLUTION_DATA, where DY is much smaller than DX or DX has few channels. */
bool fold_suits(const struct op *op);
room_rule fold_room;
cpu_kernel fold_run;

room_rule direct_weights_room;
cpu_kernel direct_weights_run;

#endif
