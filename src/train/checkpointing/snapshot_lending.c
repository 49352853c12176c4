#include "train/checkpointing/snapshot_lending.h"

#include "base/clock.h"
#include "train/checkpointing/snapshot.h"
#include "train/checkpointing/writer.h"

/* A step that outlasts a write at this rate seldom needs a copy, and is long beside the page faults
 * of a first one. */
#define MODEST_BYTES_A_SECOND 2e8

/* More is taken only when a copy is needed. That is too much memory to spend on a guess. */
#define MAX_EARLY_BYTES 1e9

/* Of the optimizer's space, it takes that many bytes. */
static void copy_to_snapshot(struct training *training, size_t optimizer_bytes)
{
    const struct engine *engine = training->engine;

    snapshot_copy_out(engine->backend, training->snapshot.state, engine->state,
                      engine->resolved->model->state_count * sizeof(float));
    snapshot_copy_out(engine->backend, training->snapshot.moments, engine->optimizer,
                      optimizer_bytes);
}

/* A checkpoint writer that is not done keeps what it was lent, and the engine goes on in a copy. */
static void end_loan(void *context)
{
    struct training *training = context;
    struct engine *engine = training->engine;
    struct checkpoint_arrays *snapshot = &training->snapshot;
    const double began = clock_seconds();
    struct error ignored;

    engine->before_update = NULL;
    if (checkpoint_writer_poll(training->writer, false, &ignored) != 0)
        return;

    copy_to_snapshot(training, engine->resolved->update.work_offset);
    engine_trade_memory(engine, &snapshot->state, &snapshot->moments);
    *snapshot = snapshot_in(engine->resolved, snapshot->state, snapshot->moments);
    training->late_copy_seconds += clock_seconds() - began;
}

static bool copies_are_likely(const struct engine *engine, double step_seconds)
{
    const size_t floats =
        engine->resolved->model->state_count + engine->resolved->update.kept_floats;
    const double bytes = (double)(floats * sizeof(float));

    return step_seconds * MODEST_BYTES_A_SECOND < bytes && bytes <= MAX_EARLY_BYTES;
}

/* Sooner, it would delay the first step. The host times the second, as the first has page faults of
 * its own. */
void lending_anticipate(struct training *training)
{
    const struct engine *engine = training->engine;

    if (engine->submitted == 1)
        training->first_step_ended = clock_seconds();
    if (engine->backend->on_host
            ? engine->submitted == 2 &&
                  copies_are_likely(engine, clock_seconds() - training->first_step_ended)
            : engine->submitted == 1)
        checkpoint_writer_provide_snapshot(training->writer);
}

struct checkpoint_arrays lending_arrays(struct training *training)
{
    struct engine *engine = training->engine;

    if (!engine->backend->on_host)
        return training->snapshot;

    engine->before_update = end_loan;
    engine->borrower = training;
    return snapshot_in(engine->resolved, engine->state, (float *)engine->optimizer);
}

int lending_prepare(struct training *training, bool is_lent, struct error *error)
{
    const struct engine *engine = training->engine;
    struct backend *backend = engine->backend;
    struct checkpoint_header *header = &training->header;

    if (is_lent && !backend->on_host)
        copy_to_snapshot(training, engine->resolved->update.kept_floats * sizeof(float));
    snapshot_copy_out(backend, &header->optimizer_steps, engine_optimizer_steps(engine, NONE),
                      sizeof(int64_t));
    snapshot_copy_out(backend, &header->scaler, engine->scaler, sizeof *engine->scaler);
    return backend_finish(backend, error);
}
