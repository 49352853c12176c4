#include "train/evaluation/sliding.h"

#include "cluster/consensus.h"
#include "data/dense/settings.h"
#include "train/evaluation/forward.h"
#include "train/evaluation/window_grid.h"

#include <stdlib.h>

/* A sample whose windows are under way. */
struct open_sample {
    int64_t sample;
    struct volume volume;
    struct window_grid grid;
    int64_t cut; /* windows so far */
    float *blended;
};

/* What one place of the batch holds. */
struct placed_window {
    struct open_sample *owner; /* NULL for padding */
    int64_t number;
};

struct sliding {
    const struct sliding_job *job;
    const struct resolved_run *resolved;
    struct forward forward;
    char *buffer;
    struct placed_window *placed;
    int64_t patch[SPATIAL_AXES];
    int64_t part_samples;
    int working; /* ranks */

    int64_t next;                /* this rank's next sample to open */
    struct open_sample *cutting; /* or NULL */
};

static struct window_grid grid_over(const struct sliding *sliding, const int64_t *sides)
{
    return window_grid_make(sides, sliding->patch,
                            dense_settings_overlap(sliding->resolved->config));
}

static void close_sample(struct open_sample *open)
{
    if (!open)
        return;

    volume_clear(&open->volume);
    window_grid_release(&open->grid);
    free(open->blended);
    free(open);
}

static bool ends_part(const struct sliding *sliding, int64_t sample)
{
    return (sample + 1) % sliding->part_samples == 0 || sample + 1 == sliding->job->samples;
}

static bool is_last(const struct placed_window *window)
{
    return window->number + 1 == sides_places(window->owner->grid.counts);
}

static int open_next(struct sliding *sliding, struct error *error)
{
    const struct sliding_job *job = sliding->job;
    struct open_sample *open = sliding->cutting = memory_allocate(1, sizeof *open, error);

    if (!open)
        return -1;

    open->sample = sliding->next++;
    if (sliding->next % sliding->part_samples == 0)
        sliding->next += (sliding->working - 1) * sliding->part_samples;
    if (job->load(job->context, open->sample, &open->volume, error) < 0)
        return -1;
    open->grid = grid_over(sliding, open->volume.sides);
    return window_grid_weigh(&open->grid, error);
}

static bool has_windows(const struct sliding *sliding)
{
    return sliding->cutting || sliding->next < sliding->job->samples;
}

static char *field_at(const struct sliding *sliding, enum field_index field, int place)
{
    return sliding->buffer + sliding->forward.engine->layout.batch.offsets[field] +
           (size_t)place * field_bytes(&sliding->resolved->model->form.fields[field]);
}

/* Returns how many places it has filled, up to the last that is no padding, or -1. */
static int fill_batch(struct sliding *sliding, struct error *error)
{
    const int slot = sliding->resolved->plan_options.micro_batch;
    const int places = forward_places(&sliding->forward);
    int filled = 0;

    memset(sliding->buffer, 0, sliding->forward.engine->layout.batch.bytes);
    for (int place = 0; place < places && has_windows(sliding); place++) {
        if (!sliding->cutting && open_next(sliding, error) < 0)
            return -1;

        struct open_sample *open = sliding->cutting;
        struct placed_window *window = &sliding->placed[place];
        int64_t start[SPATIAL_AXES];

        *window = (struct placed_window){open, open->cut++};
        window_grid_start(&open->grid, window->number, start);
        volume_cut(&open->volume, sliding->resolved->data, start,
                   (float *)field_at(sliding, FIELD_INPUT, place),
                   field_at(sliding, FIELD_TARGET, place));
        filled = place + 1;
        if (!is_last(window))
            continue;

        free(open->volume.input);
        open->volume.input = NULL;
        sliding->cutting = NULL;
        if (!ends_part(sliding, open->sample))
            continue;

        /* A model's own loss can be had of only one slot that is not full. */
        if (sliding->resolved->model->has_own_loss && filled % slot != 0)
            break;
        place = ROUND_UP(filled, slot) - 1;
    }
    return filled;
}

static int take_window(const struct sliding *sliding, int place, struct error *error)
{
    const struct sliding_job *job = sliding->job;
    const struct placed_window *window = &sliding->placed[place];
    struct open_sample *open = window->owner;
    const int channels = sliding->resolved->model->form.outputs;

    if (!open->blended &&
        !(open->blended = memory_allocate((size_t)(sides_places(open->volume.sides) * channels),
                                          sizeof(float), error)))
        return -1;

    if (!sliding->resolved->model->lacks_outputs)
        window_grid_blend(&open->grid, window->number, forward_outputs(&sliding->forward, place),
                          channels, open->blended);
    if (job->take_loss)
        job->take_loss(job->context, forward_loss(&sliding->forward, place),
                       forward_weight(&sliding->forward, place));
    if (!is_last(window))
        return 0;

    if (job->take(job->context, open->sample, &open->volume, open->blended, error) < 0)
        return -1;
    if (job->end_part && ends_part(sliding, open->sample))
        job->end_part(job->context, (int)(open->sample / sliding->part_samples));
    return 0;
}

static int run_round(struct sliding *sliding, struct error *error)
{
    const int filled = has_windows(sliding) ? fill_batch(sliding, error) : 0;
    int result = MIN_OF(filled, 0);

    if (filled > 0)
        result = forward_batch(&sliding->forward, &(struct batch){sliding->buffer, filled},
                               sliding->job->take_loss != NULL, error);

    for (int place = 0; place < forward_places(&sliding->forward); place++) {
        struct placed_window *window = &sliding->placed[place];

        if (window->owner && result == 0)
            result = take_window(sliding, place, error);
        if (window->owner && is_last(window))
            close_sample(window->owner);
        window->owner = NULL;
    }
    return result;
}

/* A part has enough samples to fill a slot, if they are like the first. */
static int prepare(struct sliding *sliding, struct engine *engine, struct error *error)
{
    const struct cluster *cluster = engine->backend->options.cluster;
    const struct sample_shape *shape = &engine->resolved->model->form;

    sliding->patch[0] = sample_depth(shape);
    sliding->patch[1] = sample_height(shape);
    sliding->patch[2] = sample_width(shape);

    const struct window_grid first = grid_over(sliding, sliding->job->first_sides);
    const int64_t least =
        MAX_OF(engine->resolved->plan_options.micro_batch / sides_places(first.counts), 1);

    sliding->part_samples = ROUND_UP(DIVIDE_UP(sliding->job->samples, SLIDING_MAX_PARTS), least);
    sliding->working = MIN_OF(cluster->size, engine->resolved->slots);
    sliding->next = cluster->position < sliding->working ? cluster->position * sliding->part_samples
                                                         : sliding->job->samples;
    if (forward_open_own(&sliding->forward, engine, error) < 0 ||
        !(sliding->buffer = forward_allocate_batch(engine, error)))
        return -1;
    sliding->placed =
        memory_allocate((size_t)forward_places(&sliding->forward), sizeof *sliding->placed, error);
    return sliding->placed ? 0 : -1;
}

int sliding_run(struct engine *engine, const struct sliding_job *job, int result, unsigned *signals,
                struct error *error)
{
    const struct cluster *cluster = engine->backend->options.cluster;
    struct sliding sliding = {job, engine->resolved};
    struct consensus consensus = {0};
    const bool is_ready = result == 0 && prepare(&sliding, engine, error) == 0;

    do {
        result = is_ready ? run_round(&sliding, error) : -1;
        forward_serve(engine);
        result = consensus_reach(cluster, &consensus, result, error);
        if (result == 0 && job->end_round)
            result = job->end_round(job->context, error);
    } while (result == 0 && !consensus.signals && cluster_any(cluster, has_windows(&sliding)));

    close_sample(sliding.cutting);
    free(sliding.placed);
    engine->backend->type->release_host(engine->backend, sliding.buffer);
    forward_close(&sliding.forward);
    *signals = consensus.signals;
    return result < 0 ? -1 : !consensus.signals;
}
