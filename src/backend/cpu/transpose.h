/* Turns blocks of floats over, in vectors. Private to src/backend/cpu/. */
#ifndef STINT_BACKEND_CPU_TRANSPOSE_H
#define STINT_BACKEND_CPU_TRANSPOSE_H

#include "backend/cpu/kernel.h"

typedef float quad __attribute__((vector_size(4 * sizeof(float)), aligned(4), may_alias));

/* Four rows of four. The strides are in floats. */
INLINE void transpose_quads(float *to, size_t to_stride, const float *from, size_t from_stride)
{
    quad pairs[4];

    UNROLLED
    for (size_t i = 0; i < 4; i += 2) {
        const quad upper = *(const quad *)(from + i * from_stride);
        const quad lower = *(const quad *)(from + (i + 1) * from_stride);

        pairs[i] = (quad){upper[0], lower[0], upper[1], lower[1]};
        pairs[i + 1] = (quad){upper[2], lower[2], upper[3], lower[3]};
    }

    UNROLLED
    for (size_t i = 0; i < 2; i++) {
        const quad left = pairs[i];
        const quad right = pairs[i + 2];

        *(quad *)(to + 2 * i * to_stride) = (quad){left[0], left[1], right[0], right[1]};
        *(quad *)(to + (2 * i + 1) * to_stride) = (quad){left[2], left[3], right[2], right[3]};
    }
}

#endif
