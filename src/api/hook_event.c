/* What a hook can learn from an event, and do with it. */
#include "jobs/train/hooks.h"

#include "base/callback.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct resolved_run *resolved_of(const struct stint_event *event)
{
    return event->event->engine->resolved;
}

enum stint_event_kind stint_event_kind_of(const struct stint_event *event)
{
    return event->kind;
}

const char *stint_event_folder(const struct stint_event *event)
{
    return config_text(resolved_of(event)->config, "run.dir");
}

int64_t stint_event_step(const struct stint_event *event)
{
    return event->event->step;
}

int64_t stint_event_epoch(const struct stint_event *event)
{
    return DIVIDE_UP(event->event->step, resolved_of(event)->epoch_steps);
}

int64_t stint_event_steps(const struct stint_event *event)
{
    return resolved_of(event)->steps;
}

double stint_event_loss(const struct stint_event *event)
{
    return event->kind == STINT_ON_STEP_END ? event->event->loss : NAN;
}

double stint_event_rate(const struct stint_event *event)
{
    return event->kind & (STINT_ON_STEP_START | STINT_ON_STEP_END) ? event->event->rate : NAN;
}

const char *stint_event_stream(const struct stint_event *event)
{
    return event->kind == STINT_ON_EVALUATION ? event->event->stream : "";
}

const char *stint_event_metric(const struct stint_event *event, size_t index)
{
    const struct scores *scores = event->event->scores;

    return scores && index < scores->count ? scores->metrics[index].name : NULL;
}

double stint_event_score(const struct stint_event *event, const char *metric)
{
    const char *name;

    for (size_t i = 0; (name = stint_event_metric(event, i)); i++) {
        if (strcmp(name, metric) == 0)
            return event->event->scores->metrics[i].value;
    }
    return NAN;
}

enum stint_status stint_event_status(const struct stint_event *event)
{
    return event->event->status;
}

/* Tied weights have several names. */
static bool is_called(const struct tensor *tensor, const char *name)
{
    for (int i = 0; tensor->source && i < tensor->source->alias_count; i++) {
        if (strcmp(tensor->source->aliases[i], name) == 0)
            return true;
    }
    return strcmp(tensor->name, name) == 0;
}

static const struct tensor *find_tensor(const struct model *model, const char *name,
                                        struct error *error)
{
    const struct tensor *nearest = model->tensors;

    for (const struct tensor *each = nearest; each < model->tensors + model->tensor_count; each++) {
        if (is_called(each, name))
            return each;
        if (text_distance(name, each->name) < text_distance(name, nearest->name))
            nearest = each;
    }
    error_describe(error, STINT_BAD_INPUT, "the model has no tensor '%.160s'; did you mean '%s'?",
                   name, nearest->name);
    return NULL;
}

static int copy_tensor(const struct engine *engine, struct tensor tensor, float *values,
                       struct error *error)
{
    if (engine->layout.shard == SHARD_ALL)
        return error_input(
            error,
            "no rank has all of '%.160s', as the weights are sharded; read it from a "
            "checkpoint, or use train.shard=optimizer",
            tensor.name);

    const float *state = engine->layout.shard == SHARD_NONE ? engine->state : engine->gathered;
    float *stored = memory_allocate(tensor.count, sizeof *stored, error);
    const int result = stored ? backend_download(engine->backend, stored, state + tensor.offset,
                                                 tensor.count * sizeof *stored, error)
                              : -1;

    tensor.offset = 0;
    if (result == 0)
        tensor_export(&tensor, stored, values);
    free(stored);
    return result;
}

size_t stint_event_tensor(struct stint_event *event, const char *name, float *values,
                          size_t capacity)
{
    struct error error;
    const struct tensor *tensor = find_tensor(resolved_of(event)->model, name, &error);

    if (tensor && (capacity < tensor->count ||
                   copy_tensor(event->event->engine, *tensor, values, &error) == 0))
        return tensor->count;

    callback_spoil(-1, &error);
    return 0;
}

static int log_value(const struct stint_event *event, const char *name, double value,
                     struct error *error)
{
    struct metrics *metrics = event->training->metrics;
    struct metric metric = {.value = value};

    if (part_check_name(name, error) < 0)
        return -1;
    if (event->kind & (STINT_ON_CHECKPOINT | STINT_ON_RUN_END | STINT_ON_STINT_END))
        return error_input(
            error,
            "it logs %s after the checkpoint that would keep it; log at the end of a "
            "step or an epoch, or at an evaluation",
            name);

    snprintf(metric.name, sizeof metric.name, "%s", name);
    return metrics ? metrics_append(metrics, "user", event->event->step, &metric, 1, error) : 0;
}

enum stint_status stint_event_log(struct stint_event *event, const char *name, double value)
{
    struct error error;

    return callback_spoil(log_value(event, name, value, &error), &error);
}

void stint_event_stop(struct stint_event *event)
{
    if (event->heard != HEARD_FINISH)
        event->heard = HEARD_STOP;
}

void stint_event_finish(struct stint_event *event)
{
    event->heard = HEARD_FINISH;
}
