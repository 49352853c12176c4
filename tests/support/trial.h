/* A trial runs operations on a back end and on the reference, from the same random operands, and
 * fails the test unless they agree. STINT_TEST_DEVICE=cuda picks the GPU. */
#ifndef STINT_TESTS_TRIAL_H
#define STINT_TESTS_TRIAL_H

#include "backend/backend.h"
#include "reference/reference.h"

/* A set of roles: OPERAND(X) | OPERAND(WEIGHT). */
#define OPERAND(role) (UINT64_C(1) << ROLE_##role)

enum {
    TRIAL_FIRST_SAMPLE = 40,
    TRIAL_FILLER = 0xff /* bytes that make a NaN in every floating type */
};

/* One operation of a trial. An operand that it updates is among both its inputs and results. */
struct pass {
    enum op_kind kind;
    uint64_t inputs;
    uint64_t results;
};

struct trial {
    struct op op; /* the shapes and settings of every pass */

    /* The forward pass, then those for its gradients, which are also held against finite
     * differences. A later pass reads what the reference made in an earlier one. */
    struct pass passes[3];
    uint64_t untouched; /* operands that are present, and must be neither needed nor changed */
    bool evaluating;
    bool computed_weights; /* WEIGHT and BIAS lie in scratch space */
    bool in_place;         /* Y is X, and DX is DY */

    /* Changes inputs from their random values; may be NULL. */
    void (*prepare)(const struct op *op, double *const *at);
    double looseness; /* of the tolerance, for a badly conditioned case; 0 is 1 */
};

/* In every precision that the device has. */
void trial_run(const struct trial *given);

/* A `prepare` for sizes at which finite differences would take too long. */
void trial_leave_as_drawn(const struct op *op, double *const *at);

/* Of a convolution and its two gradients. */
struct trial trial_of_convolution(struct extent in, int outputs, struct window window, int groups);

/* Of a batch norm with these fused into it and, unless evaluating, of its gradient. */
struct trial trial_of_norm(struct extent in, bool relu, bool skip, bool pool, bool evaluating);

/* A back end with two workers, or NULL if the device lacks the precision. */
struct backend *trial_backend(enum precision precision);

/* How many threads the two workers of later back ends share; 0 for the usual three. */
void trial_use_threads(int count);

/* As trial_backend(), but in bf16 on any CPU, since only oneDNN needs instructions for that. */
struct backend *trial_backend_for_own_kernels(enum precision precision);

/* Runs the operation on each worker's own copy of the block, in which all spaces begin. The copies
 * must end with the same bits. The optimizer's operations run on the main stream instead. */
void trial_run_block(struct backend *backend, const struct op *op, bool training, char *block,
                     size_t bytes);

/* The extent that a window leaves. */
struct extent trial_windowed(struct extent in, struct window window, int channels);

#endif
