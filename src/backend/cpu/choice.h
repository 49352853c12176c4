/* Which kernel runs an operation on the CPU. Private to src/backend/cpu/. */
#ifndef STINT_BACKEND_CPU_CHOICE_H
#define STINT_BACKEND_CPU_CHOICE_H

#include "backend/cpu/kernel.h"

struct cpu_choice {
    uint64_t kinds;                                                  /* a bit for each */
    bool (*supports)(const struct op *op, enum precision precision); /* NULL for all */
    cpu_kernel *run; /* NULL for oneDNN's, which product.h prepares and runs */
    cut_rule *cut;   /* NULL if `run` does the whole operation */
    room_rule *room; /* NULL for none */
};

/* The first row that supports the operation, or NULL. It does not depend on the threads. */
const struct cpu_choice *cpu_choose(const struct op *op, enum precision precision);

#endif
