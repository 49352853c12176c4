#include "train/evaluation/evaluate_dense.h"

#include "train/evaluation/sliding.h"

#include <stdlib.h>

struct scoring {
    struct data *data;
    int set;
    struct scorer *scorer;
    struct scorer_state sums; /* the scorer's, of the part at hand */
    double *parts;            /* those of each part; zeros for another rank's */
};

static int load(void *context, int64_t sample, struct volume *volume, struct error *error)
{
    const struct scoring *scoring = context;

    return volume_read(volume, scoring->data, scoring->set, sample, true, error);
}

static void take_loss(void *context, float loss, float weight)
{
    const struct scoring *scoring = context;

    scorer_add(scoring->scorer, MERGE_IN_ORDER,
               (struct scored_sample){.loss = loss, .weight = weight});
}

static int take(void *context, int64_t sample, struct volume *volume, float *outputs,
                struct error *error)
{
    const struct scoring *scoring = context;
    const struct scored_sample scored = {(size_t)sample, outputs, volume->target,
                                         .places = sides_places(volume->sides)};

    (void)error;
    scorer_add(scoring->scorer, MERGE_SUM, scored);
    scorer_add(scoring->scorer, MERGE_IN_ORDER, scored);
    return 0;
}

static void end_part(void *context, int part)
{
    const struct scoring *scoring = context;
    const size_t bytes = scoring->sums.count * sizeof(double);

    memcpy(scoring->parts + (size_t)part * scoring->sums.count, scoring->sums.values, bytes);
    memset(scoring->sums.values, 0, bytes);
}

int evaluate_dense(struct engine *engine, int set, struct scorer *scorer, struct error *error)
{
    struct scoring scoring = {engine->resolved->data, set, scorer};
    struct sliding_job job = {
        data_samples(scoring.data, set), .context = &scoring, .load = load,
        .take_loss = take_loss,          .take = take,        .end_part = end_part};
    size_t count = 0;
    unsigned signals;

    volume_sides(scoring.data, set, 0, job.first_sides);
    if (scorer) {
        scoring.sums = scorer_state(scorer, MERGE_IN_ORDER);
        count = (size_t)MIN_OF(job.samples, SLIDING_MAX_PARTS) * scoring.sums.count;
        scoring.parts = memory_allocate(count, sizeof *scoring.parts, error);
    }

    const int result =
        sliding_run(engine, &job, scoring.parts ? volume_begin_set(scoring.data, set, error) : -1,
                    &signals, error);
    volume_end_set(scoring.data, set);

    /* Only one rank has anything but 0 for a part, so that sum is exact. */
    if (result > 0 && scoring.parts) {
        cluster_sum_counts(engine->backend->options.cluster, scoring.parts, count);
        for (size_t i = 0; i < count; i++)
            scoring.sums.values[i % scoring.sums.count] += scoring.parts[i];
    }
    free(scoring.parts);
    return result;
}
