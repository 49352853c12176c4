/* Multi-head attention, a head of a sample at a time so that its matrices stay in cache. The caller
 * does the matrix products. Private to src/backend/cpu/. */
#ifndef STINT_BACKEND_CPU_ATTENTION_H
#define STINT_BACKEND_CPU_ATTENTION_H

#include "backend/cpu/kernel.h"
#include "backend/cpu/onednn.h"

enum {
    ATTENTION_MAX_PRODUCTS = 4
};

/* How many different products an operation takes: none unless it is attention or its gradient. */
int attention_product_count(const struct op *op);

/* The left factor, the right factor and the result of one of them. */
void attention_product(const struct op *op, int product, struct onednn_matrix matrices[3]);

/* Computes that product of the three matrices that begin there. Returns false if it fails. */
typedef bool attention_multiply(void *context, int product, void *const *matrices);

/* A unit is one head of one sample. */
cut_rule attention_cut;
bool attention_run(const struct cpu_call *call, attention_multiply *multiply, void *context);

/* The same in fp32, through matrix.h. */
room_rule attention_plain_room;
cpu_kernel attention_plain_run;

#endif
