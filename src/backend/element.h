/* The types of a tensor's elements, and the precisions that a run can compute in. */
#ifndef STINT_BACKEND_ELEMENT_H
#define STINT_BACKEND_ELEMENT_H

#include <stddef.h>

enum element {
    ELEMENT_F32,
    ELEMENT_BF16,
    ELEMENT_F16,
    ELEMENT_U8,
    ELEMENT_I32
};

/* Weights, their gradients and all sums are fp32 in each. The precision sets the type of the
 * activations and their gradients, and what convolutions and matrix products multiply in. */
enum precision {
    PRECISION_FP32,
    PRECISION_TF32,
    PRECISION_BF16,
    PRECISION_FP16
};

static inline size_t element_bytes(enum element element)
{
    if (element == ELEMENT_U8)
        return 1;
    return element == ELEMENT_BF16 || element == ELEMENT_F16 ? 2 : 4;
}

/* The type of activations. */
static inline enum element precision_element(enum precision precision)
{
    if (precision == PRECISION_BF16)
        return ELEMENT_BF16;
    return precision == PRECISION_FP16 ? ELEMENT_F16 : ELEMENT_F32;
}

#endif
