/* Writes a new run's outputs for its first slot of validation samples, as bare floats:
 *
 *     dump_outputs CONFIG OUT [key=value ...]
 *
 * They come from the plan, the loader and the back end that `stint train` would use. */
#include "jobs/train/check.h"
#include "train/feed.h"
#include "train/training.h"

#include <stdio.h>
#include <stdlib.h>

static void run_first_slot(void *context, int worker)
{
    const struct engine *engine = context;
    const struct bindings bindings = engine_bind(engine, worker, 0, 0);
    struct backend *backend = engine->backend;

    backend->type->run(engine->program, STREAM_WORKERS, engine->resolved->plan->evaluation.first,
                       engine->resolved->plan->evaluation.end, &bindings);
    backend->type->record_event(backend, STREAM_WORKERS, engine_event(engine, worker, 0));
}

static int write_outputs(struct engine *engine, const char *path, struct error *error)
{
    const size_t row_bytes = (size_t)engine->resolved->model->form.outputs * sizeof(float);
    const size_t bytes = row_bytes * (size_t)engine->resolved->plan_options.micro_batch;
    struct backend *backend = engine->backend;
    void *outputs = memory_allocate(bytes, 1, error);
    struct feed feed = {0};
    struct batch batch;
    int result = -1;

    if (outputs &&
        feed_open(&feed, engine, data_find_set(engine->resolved->data, "val"), 0, 1, error) == 0 &&
        loader_take(feed.loader, &batch, error) == 0) {
        backend->type->refresh(engine->program, engine->state);
        backend->type->copy_in(backend, STREAM_MAIN, engine->batches[0], batch.buffer,
                               engine->layout.batch.bytes);
        backend->type->each_worker(backend, 1, run_first_slot, engine);
        backend->type->await(backend, STREAM_MAIN, engine_event(engine, 0, 0));
        if (backend_download(backend, outputs, engine->outputs, bytes, error) == 0)
            result = file_write(path, outputs, bytes, error);
    }

    feed_close(&feed);
    free(outputs);
    return result;
}

static int run(struct check *check, const char *path, struct error *error)
{
    const struct backend_options options = backend_options(check->config, &check->cluster);
    struct backend *backend = backend_create(&options, error);
    struct training training = {.weights = check->weights};
    struct layout layout;
    int result = -1;

    check->weights = NULL;
    if (backend && layout_fit(&layout, check->resolved, backend, error) == 0)
        training.engine = engine_create(check->resolved, &layout, backend, NULL, error);
    if (training.engine && training_load(&training, NULL, error) == 0)
        result = write_outputs(training.engine, path, error);

    matched_weights_destroy(training.weights);
    engine_destroy(training.engine);
    backend_destroy(backend);
    return result;
}

int main(int argc, char **argv)
{
    struct error error = {STINT_BAD_INPUT, "usage: dump_outputs CONFIG OUT [key=value ...]"};
    struct check check;
    int result = -1;

    if (argc >= 3 &&
        check_load(&check, &(struct request){argv[1], argc - 3, argv + 3},
                   &(struct job){.command = ""}, &error) == 0 &&
        check_complete(&check, NULL, &error) == 0) {
        result = run(&check, argv[2], &error);
        check_close(&check);
    }

    if (result < 0)
        fprintf(stderr, "stint: %s\n", error.message);
    return result < 0 ? (int)error.status : STINT_OK;
}
