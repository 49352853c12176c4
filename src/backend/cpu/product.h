/* The convolutions and matrix products of a program that oneDNN computes. Operations of one
 * geometry share a primitive, and those with one WEIGHT in the state also share its packed copy.
 * Private to src/backend/cpu/. */
#ifndef STINT_BACKEND_CPU_PRODUCT_H
#define STINT_BACKEND_CPU_PRODUCT_H

#include "backend/cpu/choice.h"

struct cpu_products;

/* oneDNN's version, and the instruction set that it uses here. */
void cpu_products_identify(char *library, size_t size, const char **instructions);
bool cpu_products_have_bf16(void);

/* oneDNN's bits change with its own threads, so it gets none. An operation is cut into equal pieces
 * by its shapes, and any of the pool's `threads` may run one. With none, the products are only
 * measured, and cannot run. */
struct cpu_products *cpu_products_create(const struct program_options *options,
                                         enum precision precision, int threads,
                                         struct error *error);
void cpu_products_destroy(struct cpu_products *products);

struct room cpu_products_room(const struct cpu_products *products);
size_t cpu_products_packed_bytes(const struct cpu_products *products);

/* These take an operation's index, and return false if oneDNN fails. Several threads may call them
 * at once. Of the operations that share packed weights, only one refreshes them. */
bool cpu_products_refresh(const struct cpu_products *products, size_t index, int thread,
                          const void *state, void *work);
bool cpu_products_run(const struct cpu_products *products, size_t index,
                      const struct cpu_call *call);

#endif
