/* Describes operations to oneDNN, whose versions 2 and 3 do that differently. Private to
 * src/backend/cpu/. */
#ifndef STINT_BACKEND_CPU_ONEDNN_H
#define STINT_BACKEND_CPU_ONEDNN_H

#include "backend/op.h"

#include <oneapi/dnnl/dnnl.h>

#if DNNL_VERSION_MAJOR >= 3
typedef const_dnnl_memory_desc_t onednn_layout;
#else
typedef const dnnl_memory_desc_t *onednn_layout;
#endif

/* Whether it uses these instructions on this processor. */
bool onednn_uses(dnnl_cpu_isa_t instructions);

/* Any of the six convolution and linear operations. Activations are as op.h lays them out, and
 * oneDNN chooses the layout of the weights. The caller provides the scratchpad. */
dnnl_status_t onednn_describe(dnnl_primitive_desc_t *description, dnnl_engine_t engine,
                              const struct op *op, enum precision precision);

/* Each of its rows begins `stride` elements after the one before. */
struct onednn_matrix {
    size_t rows;
    size_t columns;
    size_t stride;
    bool transposed; /* the product takes its transpose */
    bool fp32;       /* else of the activations' type */
};

/* The third matrix as the product of the first two. The caller provides the scratchpad. */
dnnl_status_t onednn_describe_matrices(dnnl_primitive_desc_t *description, dnnl_engine_t engine,
                                       const struct onednn_matrix matrices[3],
                                       enum precision precision);

/* The copy between op.h's fp32 weights and `packed`: to it, or for a gradient, from it. Leaves
 * NULL if the two are the same. */
dnnl_status_t onednn_describe_packing(dnnl_primitive_desc_t *description, dnnl_engine_t engine,
                                      const struct op *op, onednn_layout packed, bool from_packed);

/* Of an argument such as DNNL_ARG_SRC. It lasts as long as the description. */
onednn_layout onednn_argument(const_dnnl_primitive_desc_t description, int argument);

#endif
