/* The update: the operations that turn a step's summed result into the next state. Every rank runs
 * them on the whole vector, unless train/optimizer/sharded_update.h has cut them down.
 *
 * With tasks, the trunk and each head are parts that move alone, and count their own steps. A head
 * that sits a step out is in none of its operations. */
#ifndef STINT_TRAIN_OPTIMIZER_UPDATE_H
#define STINT_TRAIN_OPTIMIZER_UPDATE_H

#include "model/plan.h"
#include "store/checkpoint/header.h"
#include "train/optimizer/optimizer.h"
#include "train/task_schedule.h"

struct update {
    struct op *ops;
    size_t op_count;

    /* For each task: what follows the sum of its slots, and what ends a step that begins with it.
     * Without tasks, the first is all of it. */
    struct op_range after_slots[MAX_TASKS];
    struct op_range after_step[MAX_TASKS];

    struct op_piece *pieces; /* every table of them */
    size_t piece_count;

    /* Optimizer space begins with what checkpoints keep: a vector like the trained part of the
     * state for each of these names, up to a NULL, and then any moving average, a whole state. */
    const char *moment_names[3];
    bool has_average;
    size_t moment_floats;
    size_t kept_floats;

    /* Where the rest is, and its end, in bytes. */
    size_t progress_offset;
    size_t work_offset;
    size_t sums_offset; /* of the tasks' gradients */
    size_t pieces_offset;
    size_t bytes;
};

/* What the update needs to know of a task, and of the run. */
struct update_task {
    const struct model *model;
    const struct plan *plan;
    double weight;
};

struct update_run {
    const struct model *model;
    const struct plan *plan;         /* of the first task */
    const struct update_task *tasks; /* NULL in a run without tasks */
    int task_count;
    int slots;
    struct task_schedule task_schedule;
};

/* Release the update even if this fails. */
int update_plan(struct update *update, const struct optimizer *optimizer,
                const struct update_run *resolved, struct error *error);
void update_release(struct update *update);

/* Where the struct optimizer_progress of a task's head is, or for NONE the run's own. */
static inline size_t update_progress(const struct update *update, int task)
{
    return update->progress_offset + (size_t)(task + 1) * OP_ALIGNMENT;
}

#endif
