/* Convolutions and matrix products, through oneDNN or by a faster method. Private to
 * src/backend/cpu/. */
#ifndef STINT_BACKEND_CPU_PRODUCT_H
#define STINT_BACKEND_CPU_PRODUCT_H

#include "backend/cpu/kernel.h"

/* All those of one program. */
struct cpu_products;

/* oneDNN's version, and the instruction set that it uses here. */
void cpu_products_identify(char *library, size_t size, const char **instructions);
bool cpu_products_have_bf16(void);

/* At most what an operation takes: for the workers together, and for each of them. */
size_t cpu_product_shared_bytes(const struct op *op, enum precision precision, int threads);
size_t cpu_product_worker_bytes(const struct op *op, enum precision precision, int threads);

/* The weight gradient's bits change with the number of threads, so it is fixed here. */
struct cpu_products *cpu_products_create(const struct program_options *options,
                                         enum precision precision, int threads,
                                         struct error *error);
void cpu_products_destroy(struct cpu_products *products);

/* These take an operation's index, and return false if oneDNN fails. Each worker may call them at
 * the same time. Refreshing does nothing for an operation that keeps no weights. */
bool cpu_products_refresh(struct cpu_products *products, size_t index, int worker,
                          const void *state);
bool cpu_products_run(struct cpu_products *products, size_t index, int worker,
                      const struct cpu_call *call);

#endif
