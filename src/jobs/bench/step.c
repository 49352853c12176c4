#include "jobs/bench/step.h"

#include "base/clock.h"
#include "cluster/consensus.h"
#include "jobs/request/load.h"
#include "train/feed.h"
#include "train/step.h"

#include <stdlib.h>

/* Each side of each task is first warmed up, and on a GPU then recorded. */
static int64_t warm_up_steps(const struct step_bench *bench)
{
    return (int64_t)SIDES * bench->resolved->task_count * (bench->backend->on_host ? 1 : 2);
}

static int collect(struct engine *engine, struct supply *supply, int left, struct error *error)
{
    for (struct step_outcome outcome; step_pending(engine) > left;
         supply_give_back(supply, outcome.step)) {
        if (step_collect(engine, &outcome, error) < 0)
            return -1;
    }
    return 0;
}

/* Collective, with one outcome. A rate of 0 does all the work, and cannot diverge. */
static int time_steps(struct step_bench *bench, double seconds, struct error *error)
{
    struct engine *engine = bench->training.engine;
    const struct cluster *cluster = bench->backend->options.cluster;
    const int64_t warm_up = warm_up_steps(bench);
    struct supply supply;
    double began = 0;
    int result = supply_open(&supply, engine, 0, INT32_MAX, error);

    for (int64_t step = 1;; step++) {
        const double asked_at = clock_seconds();

        if (step == warm_up + 1)
            began = asked_at;
        if (result == 0)
            result = supply_take(&supply, step, error);

        struct consensus consensus = {.finish = bench->steps > 0 && asked_at - began >= seconds,
                                      .data_wait = clock_seconds() - asked_at};
        result = consensus_reach(cluster, &consensus, result, error);
        if (result == 0 && consensus.signals)
            result = error_set(error, STINT_INTERRUPTED, "interrupted");
        if (result < 0 || consensus.finish)
            break;

        backend_label(bench->backend, "step");
        step_submit(engine, supply.batches, (struct step_controls){step, 0});
        result = collect(engine, &supply, step == warm_up ? 0 : bench->backend->lag, error);
        backend_label(bench->backend, NULL);
        bench->steps += step > warm_up;
        bench->data_seconds += step > warm_up ? consensus.data_wait : 0;
    }

    if (result == 0)
        result = cluster_agree(cluster, collect(engine, &supply, 0, error), error);
    bench->step_seconds = (clock_seconds() - began) / (double)MAX_OF(bench->steps, 1);
    bench->data_seconds /= (double)MAX_OF(bench->steps, 1);
    supply_close(&supply);
    return result;
}

/* Collective, with one outcome. The steps start from the file's weights, whatever run.dir holds. */
static struct resolved_run *resolve(struct config *config, const struct cluster *cluster,
                                    struct error *error)
{
    const char *file = cluster->rank == 0 ? config_text(config, "model.file") : NULL;
    struct import *import = file ? import_open(file, error) : NULL;

    if (import_share(&import, file && !import ? -1 : 0, cluster, error) < 0)
        return NULL;
    return resolved_create(config, import, cluster, error);
}

int bench_step(struct step_bench *bench, const struct request *request, double seconds,
               const struct cluster *cluster, struct error *error)
{
    const struct job no_job = {.command = ""};
    struct layout layout;

    *bench = (struct step_bench){.config = request_config(request, &no_job, cluster, error)};
    bench->resolved = bench->config ? resolve(bench->config, cluster, error) : NULL;
    if (!bench->resolved)
        return -1;

    const struct backend_options options = backend_options(bench->config, cluster);
    bench->backend = backend_create(&options, error);
    if (!bench->backend ||
        cluster_agree(cluster, layout_fit(&layout, bench->resolved, bench->backend, error), error) <
            0)
        return -1;

    layout = layout_agree(&layout, bench->resolved, bench->backend);
    bench->training.engine = engine_create(bench->resolved, &layout, bench->backend, NULL, error);
    if (!bench->training.engine || training_load(&bench->training, NULL, error) < 0 ||
        time_steps(bench, seconds, error) < 0)
        return -1;

    for (int task = 0; task < bench->resolved->task_count; task++) {
        if (profile_task(&bench->profiles[task], bench->training.engine, task, error) < 0)
            return -1;
    }
    return 0;
}

void bench_step_release(struct step_bench *bench)
{
    for (size_t task = 0; task < COUNT_OF(bench->profiles); task++)
        free(bench->profiles[task].ops);
    training_release(&bench->training);
    engine_destroy(bench->training.engine);
    backend_destroy(bench->backend);
    resolved_destroy(bench->resolved);
    config_destroy(bench->config);
}
