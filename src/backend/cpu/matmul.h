/* The kernels of OP_MATMUL, each with the work space that it needs. Private to src/backend/cpu/. */
#ifndef STINT_BACKEND_CPU_MATMUL_H
#define STINT_BACKEND_CPU_MATMUL_H

#include "backend/cpu/kernel.h"

/* A unit is some rows of one product. */
cut_rule matmul_cut;

/* For any type and strides. With AVX-512 it is the faster for small matrices. */
room_rule matmul_room;
cpu_kernel matmul_run;

/* In fp32, through matrix.h. */
bool matmul_packed_suits(const struct op *op);
room_rule matmul_packed_room;
cpu_kernel matmul_packed_run;

#endif
