/* The gradient of a depthwise convolution's weights. For windows larger than 3x3, oneDNN has no
 * kernel of this kind, and takes ten or more times as long. Private to src/backend/cpu/. */
#ifndef STINT_BACKEND_CPU_DEPTHWISE_H
#define STINT_BACKEND_CPU_DEPTHWISE_H

#include "backend/cpu/kernel.h"

bool depthwise_suits(const struct op *op);
room_rule depthwise_room;
cpu_kernel depthwise_run;

#endif
