/* The engine: a rank's device memory and programs, made once, so that a step allocates nothing.
 *
 * With tasks, the run's engine owns all memory. Each task's is a copy of it with its own resolved
 * run, program, stages, batches, class weights and outputs, which the run's own then lacks. */
#ifndef STINT_TRAIN_ENGINE_H
#define STINT_TRAIN_ENGINE_H

#include "train/exchange/shm_exchange.h"
#include "train/layout.h"
#include "train/residency.h"

/* One step may be queued while the one before runs, so what the host feeds or reads comes in two
 * sides, which the steps take in turn. */
enum {
    SIDES = 2
};

enum {
    ZERO_FLOATS = 1 << 14
};

enum {
    DEVICE_EVENT_UPLOADED = DEVICE_EVENT_FIRST_FREE,
    DEVICE_EVENT_DONE = DEVICE_EVENT_UPLOADED + SIDES,
    DEVICE_EVENT_WORKERS =
        DEVICE_EVENT_DONE + SIDES /* then, for each worker, one for each bucket */
};

struct worker {
    struct span range; /* its slots, as the tree has them */
    void *scratch;
    float *vectors[TREE_MAX_SPANS]; /* a stack of partial sums; if sharded, one window */
};

/* A bucket, and how many of the plan's operations a slot runs before its part of it is final. */
struct stage {
    struct bucket bucket;
    size_t ready_after;
};

/* What passes between host and device for one step. */
struct mailbox {
    struct step_controls controls;
    float losses[MAX_TASKS][2]; /* as OP_LOSS has them, for the tasks that the step takes */
};

struct engine {
    struct backend *backend;
    const struct resolved_run *resolved;
    struct layout layout;

    /* `state`, `validated` and the vectors in `optimizer` have only the ranges of `sharding`. So
     * every size and offset in optimizer space is to be taken from `own_update`, which under
     * SHARD_NONE is like the resolved run's. */
    struct sharding sharding;
    struct update own_update;
    size_t state_floats;

    struct program *program;
    struct program *update;
    struct exchange *exchange; /* NULL if the ranks share memory */
    struct shm_exchange *shm_exchange;
    struct shared_memory *shared_memory; /* which then holds the result vectors */
    struct engine *tasks;                /* as in the resolved run */
    char *plans; /* the back end's choices, a line for each task; NULL if it has none to make */

    struct worker *workers;
    struct stage *stages; /* in the order in which they become ready */
    int stage_count;
    struct term *terms; /* what the workers leave on their stacks */
    int term_count;
    struct residency residency; /* in place of the stages, if it is sharded */
    size_t *loss_cuts;          /* which give the loss's bucket to the route's first part */
    size_t loss_offset;         /* in `total` */
    int64_t submitted;          /* steps */
    int64_t collected;

    /* On a back end that is `on_host`: called, unless NULL, before a step changes the state or the
     * optimizer's space, so that whoever still reads those can trade them for copies. */
    void (*before_update)(void *borrower);
    void *borrower;

    /* Device memory. */
    float *state;
    char *optimizer;  /* its space, as the update has it */
    float *validated; /* the state that validation uses: the moving average, if there is one */
    float *class_weights;
    float *total;                /* a step's summed result */
    float *sums[TREE_MAX_SPANS]; /* if sharded: the stack of partial sums, `total` first */
    float *gathered;             /* and the window of weights */
    float *zeros;                /* and ZERO_FLOATS of them */
    struct loss_scaler *scaler;
    char *batches[SIDES];
    struct step_controls *controls[SIDES];
    char *outputs; /* of evaluation, for each of this rank's slots */

    struct mailbox *mailboxes; /* on the host, for each side */
    void **allocations;
    size_t allocation_count;
    size_t allocation_capacity;
};

/* Collective, with one outcome. Rank 0 chooses the back end's plans, or follows its `plans` if
 * those are not NULL, and the others follow it. With several ranks, the layout is layout_agree()'s.
 * The resolved run and the back end outlive the engine. */
struct engine *engine_create(const struct resolved_run *resolved, const struct layout *layout,
                             struct backend *backend, const char *plans, struct error *error);
void engine_destroy(struct engine *engine);

/* On a back end that is `on_host`, between steps or in before_update(). Takes these as its state
 * and its optimizer space, of the same sizes, and leaves in their place the ones that it had. */
void engine_trade_memory(struct engine *engine, float **state, float **optimizer);

/* The engine that runs resolved_task() of the same index. */
static inline struct engine *engine_task(struct engine *engine, int index)
{
    return engine->tasks ? &engine->tasks[index] : engine;
}

/* In device memory: the int64_t that counts the steps of a task's head, or for NONE the run's. */
static inline void *engine_optimizer_steps(const struct engine *engine, int task)
{
    return engine->optimizer + update_progress(&engine->own_update, task) +
           offsetof(struct optimizer_progress, steps);
}

/* For a worker to run a slot, numbered as in its range, on that side's batch. */
struct bindings engine_bind(const struct engine *engine, int worker, int slot, int side);

static inline int engine_event(const struct engine *engine, int worker, int stage)
{
    return DEVICE_EVENT_WORKERS + worker * engine->stage_count + stage;
}

#endif
