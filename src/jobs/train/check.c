#include "jobs/train/check.h"

#include "jobs/request/load.h"
#include "jobs/train/identity.h"
#include "jobs/train/model_file.h"
#include "jobs/train/reference.h"
#include "jobs/weights/weights.h"
#include "track/keys.h"
#include "train/layout.h"
#include "train/slots.h"

#include <stdlib.h>

/* A GPU's CPUs only load samples, and decoding pictures is most of that. */
enum {
    GPU_CPUS = 4,
    DECODING_GPU_CPUS = 16
};

int check_load(struct check *check, const struct request *request, const struct job *job,
               struct error *error)
{
    *check = (struct check){.request = request, .job = *job, .cluster = cluster_alone()};
    check->config = request_config(request, job, &check->cluster, error);
    return check->config ? 0 : -1;
}

static int find_beginning(struct check *check, const char *parent, struct error *error)
{
    struct folder folder;

    if (folder_locate(&folder, config_text(check->config, "run.dir"), error) < 0)
        return -1;

    const bool holds_run = folder_holds_run(&folder);
    if ((holds_run ? resume_find(&check->resumption, &folder, check->resolved, error)
                   : folder_check_vacant(&folder, error)) < 0)
        return -1;

    if (check->resumption.found)
        return 0;
    if (verify_import(check->resolved->model, &check->verification, error) < 0)
        return -1;
    if (parent)
        return resume_branch(&check->resumption, parent, check->resolved, error);
    return weights_load(&check->weights, check->resolved, error);
}

int check_complete(struct check *check, const char *parent, struct error *error)
{
    check->resolved = model_file_resolve(check->config, check->request, &check->job, parent,
                                         &check->cluster, error);
    if (!check->resolved || reference_check(check->config, error) < 0 ||
        track_check(check->config, error) < 0 ||
        identity_check(check->config, check->request, check->resolved, error) < 0 ||
        find_beginning(check, parent, error) < 0)
        return -1;

    const struct layout layout = layout_plan(check->resolved, &check->cluster, SHARD_NONE, 1, 0);
    check->rank_bytes = layout.bytes;
    check->worker_bytes = layout.scratch_bytes + layout.result_floats * sizeof(float);
    for (int i = 0; i < check->resolved->task_count; i++) {
        const struct resolved_run *task = resolved_task(check->resolved, i);

        check->data_bytes +=
            data_memory_bytes(task->data) + LOADER_BUFFERS * layout_batch(&layout, task).bytes;
    }
    return 0;
}

bool check_is_finished(const struct check *check)
{
    return resume_is_finished(&check->resumption, check->resolved);
}

struct footprint check_footprint(struct check *check, int ranks, int cpus, bool on_gpu)
{
    check->cluster.cpus = cpus;
    return footprint_plan(check->resolved, &check->cluster, MIN_OF(ranks, check->resolved->slots),
                          on_gpu);
}

void check_close(struct check *check)
{
    resume_release(&check->resumption);
    matched_weights_destroy(check->weights);
    resolved_destroy(check->resolved);
    config_destroy(check->config);
}

/* With less of each operation, a thread spends much of its time waiting for the others. */
#define THREAD_FLOPS 8e6
#define MAX_SLOT_THREADS 16

int check_gpu_cpus(const struct check *check)
{
    for (int i = 0; i < check->resolved->task_count; i++) {
        if (data_stored(resolved_task(check->resolved, i)->data)->encoded)
            return DECODING_GPU_CPUS;
    }
    return GPU_CPUS;
}

int check_slot_threads(const struct check *check)
{
    const struct resolved_run *task = resolved_task(check->resolved, 0);
    double flops = 0;

    for (int i = 0; i < task->model->layer_count; i++)
        flops += 3 * task->model->layers[i].flops * task->plan_options.micro_batch;

    const double threads = flops / (double)MAX_OF(task->plan->step_count, 1) / THREAD_FLOPS;
    return (int)MIN_OF(MAX_OF(threads, 1), MAX_SLOT_THREADS);
}

struct occupancy check_occupancy(const struct check *check, int workers, int slot_threads)
{
    const int slots = check->resolved->slots;
    const struct plan_options *options = &check->resolved->plan_options;
    const int team = MAX_OF(MIN_OF(workers / slots, slot_threads), 1);
    const int teams = workers / team;

    return (struct occupancy){
        .idle = slots_idle_share(slots, teams),
        .enough = DIVIDE_UP(slots, DIVIDE_UP(slots, teams)) * team,
        .micro_batch = check->resolved->model->fixed_samples
                           ? 0
                           : slots_size_to_fill(options->batch, options->micro_batch, workers),
        .batch = (int64_t)ROUND_UP(slots, workers) * options->micro_batch,
    };
}
