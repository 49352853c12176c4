#include "jobs/evaluate/sampling.h"

#include "base/finite.h"
#include "base/random.h"
#include "cluster/signals.h"
#include "cluster/watchdog.h"
#include "data/tokens/spelling.h"
#include "jobs/evaluate/trained.h"
#include "train/evaluation/forward.h"

#include <math.h>
#include <stdlib.h>

struct candidate {
    float logit;
    int32_t id;
};

struct sampling {
    const struct sampling_options *options;
    struct spelling spelling;
    struct forward forward;
    char *batch;
    int32_t *ids; /* the prompt's, and then those that were drawn */
    int64_t count;
    struct candidate *candidates;
};

static int likeliest_first(const void *left, const void *right)
{
    const struct candidate *first = left;
    const struct candidate *second = right;

    return first->logit != second->logit ? (first->logit < second->logit ? 1 : -1)
                                         : first->id - second->id;
}

static int32_t draw(const struct sampling *sampling, const float *logits, int64_t turn)
{
    const struct sampling_options *options = sampling->options;
    struct candidate *candidates = sampling->candidates;
    const int known = sampling->spelling.vocabulary;
    const int64_t count = options->top_k > 0 ? MIN_OF(options->top_k, known) : known;
    struct random_stream stream =
        random_stream((uint64_t)options->seed, RANDOM_SAMPLING, (uint64_t)turn, 0);
    double total = 0;

    for (int32_t id = 0; id < known; id++)
        candidates[id] = (struct candidate){logits[id], id};
    qsort(candidates, (size_t)known, sizeof *candidates, likeliest_first);
    if (options->temperature == 0)
        return candidates[0].id;

    const double largest = candidates[0].logit;
    for (int64_t i = 0; i < count; i++)
        total += exp((candidates[i].logit - largest) / options->temperature);

    double left = random_uniform(&stream) * total;
    int64_t chosen = 0;
    while (chosen < count - 1 &&
           (left -= exp((candidates[chosen].logit - largest) / options->temperature)) >= 0)
        chosen++;
    return candidates[chosen].id;
}

/* The model sees as many of the last tokens as its window holds. */
static int add_token(struct sampling *sampling, int64_t turn, struct error *error)
{
    const struct engine *engine = sampling->forward.engine;
    const int64_t seen = MIN_OF(sampling->count, sample_context(&engine->resolved->model->form));
    const int32_t position = (int32_t)seen - 1;

    memcpy(sampling->batch, sampling->ids + sampling->count - seen, (size_t)seen * sizeof(int32_t));
    memcpy(sampling->batch + engine->layout.batch.offsets[FIELD_TARGET], &position,
           sizeof position);
    if (forward_run(&sampling->forward, sampling->batch, 1, error) < 0)
        return -1;
    watchdog_progress();

    const float *logits = forward_outputs(&sampling->forward, 0);
    if (!finite_all(logits, (size_t)sampling->spelling.vocabulary))
        return error_failure(error, "the model's outputs are not finite; sample from an earlier "
                                    "checkpoint");
    sampling->ids[sampling->count++] = draw(sampling, logits, turn);
    return 0;
}

static int prepare(struct sampling *sampling, struct engine *engine, struct error *error)
{
    const struct data *data = engine->resolved->data;
    const struct sampling_options *options = sampling->options;

    if (spelling_open(&sampling->spelling, data_stored(data), data_characters(data), error) < 0 ||
        !(sampling->ids = memory_allocate(strlen(options->prompt) + (size_t)options->tokens,
                                          sizeof *sampling->ids, error)) ||
        !(sampling->candidates = memory_allocate((size_t)sampling->spelling.vocabulary,
                                                 sizeof *sampling->candidates, error)) ||
        !(sampling->batch = forward_allocate_batch(engine, error)) ||
        forward_open(&sampling->forward, engine, 0, error) < 0)
        return -1;

    sampling->count = spelling_read(&sampling->spelling, options->prompt, sampling->ids, error);
    if (sampling->count > 0)
        return 0;
    if (sampling->count == 0)
        error_describe(error, STINT_BAD_INPUT, "it is empty; give the model a token to go on from");
    error_prepend(error, "--prompt: ");
    return -1;
}

static int continue_prompt(struct sampling *sampling, FILE *output, struct error *error)
{
    int result = 0;

    for (int64_t i = 0; i < sampling->count; i++)
        spelling_print(&sampling->spelling, sampling->ids[i], output);
    for (int64_t turn = 0; turn < sampling->options->tokens && result == 0 && fflush(output) == 0;
         turn++) {
        result = signals_received() ? forward_interrupted(signals_received(), error)
                                    : add_token(sampling, turn, error);
        if (result == 0)
            spelling_print(&sampling->spelling, sampling->ids[sampling->count - 1], output);
    }
    spelling_end_line(&sampling->spelling, output);
    return result;
}

int sampling_run(const struct trained_request *request, const struct sampling_options *options,
                 FILE *output, struct error *error)
{
    const struct cluster alone = cluster_alone();
    struct trained_request whole = *request;
    struct sampling sampling = {options};
    struct trained trained;

    whole.sets = (struct data_choice){.set = ""};
    whole.sampled_tokens = (int64_t)strlen(options->prompt) + options->tokens;

    int result = trained_open(&trained, &whole, &alone, error);
    if (result == 0)
        result = prepare(&sampling, trained.engine, error) < 0
                     ? -1
                     : continue_prompt(&sampling, output, error);

    if (sampling.batch)
        trained.backend->type->release_host(trained.backend, sampling.batch);
    forward_close(&sampling.forward);
    free(sampling.candidates);
    free(sampling.ids);
    spelling_close(&sampling.spelling);
    trained_close(&trained);
    return result;
}
