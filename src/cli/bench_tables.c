#include "cli/bench_tables.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    MIN_WIDTH = 28
};

/* A slot's seconds. */
struct passes {
    double forward;
    double backward;
};

/* Of one layer, or for NULL of all. */
static struct passes sum_passes(const struct plan *plan, const double *seconds, const char *layer)
{
    struct passes passes = {0};

    for (size_t op = 0; op < plan->step_count; op++) {
        if (!layer || strcmp(plan->ops[op].layer, layer) == 0)
            *(op < plan->forward_count ? &passes.forward : &passes.backward) += seconds[op];
    }
    return passes;
}

static bool is_first_of_layer(const struct plan *plan, size_t op)
{
    for (size_t before = 0; before < op; before++) {
        if (strcmp(plan->ops[before].layer, plan->ops[op].layer) == 0)
            return false;
    }
    return true;
}

static void print_layers(const struct plan *plan, const double *seconds, double slot_seconds)
{
    int width = MIN_WIDTH;

    for (size_t op = 0; op < plan->step_count; op++)
        width = MAX_OF(width, (int)strlen(plan->ops[op].layer));

    printf("%-*s %11s %12s %7s\n", width, "layer, for one slot", "forward ms", "backward ms",
           "share");
    for (size_t op = 0; op < plan->step_count; op++) {
        if (!is_first_of_layer(plan, op))
            continue;

        const struct passes passes = sum_passes(plan, seconds, plan->ops[op].layer);
        printf("%-*s %11.3f %12.3f %6.1f%%\n", width, plan->ops[op].layer, 1e3 * passes.forward,
               1e3 * passes.backward, 100 * (passes.forward + passes.backward) / slot_seconds);
    }
}

static void print_row(const char *name, double seconds, double whole)
{
    printf("%-*s %11.3f %6.1f%%\n", MIN_WIDTH, name, 1e3 * seconds, 100 * seconds / whole);
}

static void print_kinds(const struct plan *plan, const double *seconds, double slot_seconds)
{
    double kinds[OP_KINDS] = {0};

    for (size_t op = 0; op < plan->step_count; op++)
        kinds[plan->ops[op].kind] += seconds[op];

    printf("\n%-*s %11s %7s\n", MIN_WIDTH, "operation, for one slot", "ms", "share");
    for (int kind = 0; kind < OP_KINDS; kind++) {
        if (kinds[kind] > 0)
            print_row(op_name((enum op_kind)kind), kinds[kind], slot_seconds);
    }
}

static void print_task(const struct step_bench *bench, int index)
{
    const struct resolved_run *task = resolved_task(bench->resolved, index);
    const struct profile *profile = &bench->profiles[index];
    const struct layout *layout = &bench->training.engine->layout;
    const struct passes slot = sum_passes(task->plan, profile->ops, NULL);
    const int turns = DIVIDE_UP(span_size(layout->slots), layout->workers);
    const struct {
        const char *name;
        double seconds;
    } phases[] = {
        {"waiting for data", bench->data_seconds}, {"laying out the weights", profile->refresh},
        {"forward", turns * slot.forward},         {"backward", turns * slot.backward},
        {"exchange", profile->exchange},           {"update", profile->update}};
    double whole = 0;

    if (task->task)
        printf("task %s\n\n", task->task);
    print_layers(task->plan, profile->ops, slot.forward + slot.backward);
    print_kinds(task->plan, profile->ops, slot.forward + slot.backward);

    for (size_t i = 0; i < COUNT_OF(phases); i++)
        whole += phases[i].seconds;
    printf("\n%-*s %11s %7s\n", MIN_WIDTH, "phase, each by itself", "ms", "share");
    for (size_t i = 0; i < COUNT_OF(phases); i++)
        print_row(phases[i].name, phases[i].seconds, whole);
    putchar('\n');
}

void bench_tables_print(const struct step_bench *bench)
{
    const int ranks = bench->backend->options.cluster->size;
    const int workers = bench->training.engine->layout.workers;

    for (int task = 0; task < bench->resolved->task_count; task++)
        print_task(bench, task);

    printf("step  %.3f ms, %.1f samples/s, over %" PRId64
           " step%s on %d rank%s of %d worker%s; %s\n",
           1e3 * bench->step_seconds, bench->resolved->plan_options.batch / bench->step_seconds,
           bench->steps, text_plural(bench->steps), ranks, text_plural(ranks), workers,
           text_plural(workers), bench->backend->processor);

    const struct sample_shape *shape = &resolved_task(bench->resolved, 0)->model->form;
    if (sample_has_tokens(shape))
        printf("      %.0f tokens/s\n", (double)bench->resolved->plan_options.batch *
                                            sample_context(shape) / bench->step_seconds);
}
