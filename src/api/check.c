#include "api/check.h"

#include "api/identity.h"
#include "api/reference.h"
#include "api/weights.h"
#include "track/keys.h"
#include "train/layout.h"

#include <stdlib.h>

int check_open(struct check *check, const struct request *request, struct error *error)
{
    const struct job no_job = {.command = ""};
    struct folder folder;

    *check = (struct check){.cluster = cluster_alone()};
    check->config = request_config(request, &no_job, &check->cluster, error);
    check->recipe = check->config ? recipe_create(check->config, &check->cluster, error) : NULL;

    if (!check->recipe || reference_check(check->config, error) < 0 ||
        track_check(check->config, error) < 0 ||
        identity_check(check->config, request, check->recipe, error) < 0 ||
        folder_locate(&folder, config_text(check->config, "run.dir"), error) < 0 ||
        (folder_holds_run(&folder) ? resume_find(&check->resumption, &folder, check->recipe, error)
                                   : folder_check_vacant(&folder, error)) < 0 ||
        (!check->resumption.found && weights_load(&check->first_state, check->recipe, error) < 0)) {
        check_close(check);
        return -1;
    }

    const struct layout layout = layout_plan(check->recipe, &check->cluster, 1, 0);
    check->rank_bytes = layout.bytes;
    check->worker_bytes = layout.scratch_bytes + layout.result_floats * sizeof(float);
    for (int i = 0; i < check->recipe->task_count; i++) {
        const struct recipe *task = recipe_task(check->recipe, i);

        check->data_bytes +=
            data_memory_bytes(task->data) + LOADER_BUFFERS * layout_batch(&layout, task).bytes;
    }
    return 0;
}

void check_close(struct check *check)
{
    resume_release(&check->resumption);
    free(check->first_state);
    recipe_destroy(check->recipe);
    config_destroy(check->config);
}

static double idle_share(int slots, int workers)
{
    const int places = ROUND_UP(slots, workers);

    return 1 - (double)slots / places;
}

struct occupancy check_occupancy(const struct check *check, int workers)
{
    const int slots = check->recipe->slots;
    const struct plan_options *options = &check->recipe->plan_options;
    struct occupancy occupancy = {
        .idle = idle_share(slots, workers),
        .enough = DIVIDE_UP(slots, DIVIDE_UP(slots, workers)),
        .batch = (int64_t)ROUND_UP(slots, workers) * options->micro_batch,
    };

    for (int size = 1; size < options->micro_batch; size++) {
        if (options->batch % size == 0 &&
            idle_share(options->batch / size, workers) < CHECK_LITTLE_IDLE)
            occupancy.micro_batch = size;
    }
    return occupancy;
}
