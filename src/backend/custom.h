/* The operations that a user's own functions compute: on the host and in fp32, whatever the back
 * end and the precision. Private to src/backend/. */
#ifndef STINT_BACKEND_CUSTOM_H
#define STINT_BACKEND_CUSTOM_H

#include "backend/backend.h"

#include <stdatomic.h>

enum passage {
    PASSAGE_NONE,
    PASSAGE_IN, /* the user's function reads the operand */
    PASSAGE_OUT
};

/* Host memory with a place for each operand as the user's function has it, and for ROLE_WORK. */
struct custom_stage {
    size_t offsets[ROLE_COUNT];
    size_t bytes;
};

/* The first failure of any such function, which may come on any thread. It starts as zeros. */
struct custom_failure {
    atomic_bool claimed;
    atomic_bool told;
    struct error error;
};

struct custom_call {
    const struct op *op;
    void *at[ROLE_COUNT];
    bool training;
    int first_sample;
    struct custom_failure *failure;
};

static inline bool op_is_custom(const struct op *op)
{
    return op->custom.part != NULL;
}

enum passage custom_passage(const struct op *op, enum op_role role, bool training);
struct custom_stage custom_stage(const struct op *op);

/* The bytes of a stage that suits all the operations; 0 if none is custom. */
size_t custom_stage_bytes(const struct program_options *options);

/* After a failure, results are zeros, so that the ranks stay in step until they hear of it. */
void custom_run(const struct custom_call *call);
int custom_report(const struct custom_failure *failure, struct error *error);

#endif
