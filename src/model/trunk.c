#include "model/trunk.h"

#include "model/freeze.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int find_head(const struct network *network, const char *name)
{
    const struct model *model = network->model;
    const size_t length = strlen(name);
    const char *nearest = model->layers[model->layer_count - 1].name;

    for (int i = 1; i < model->layer_count; i++) {
        const char *layer = model->layers[i].name;

        if (strncmp(layer, name, length) == 0 && (layer[length] == '\0' || layer[length] == '.'))
            return i;
        if (text_distance(name, layer) < text_distance(name, nearest))
            nearest = layer;
    }
    return error_input(network->error,
                       "model.head is '%.160s', which is no layer or block; did you mean '%s'? "
                       "stint check lists the layers",
                       name, nearest);
}

static int make_own(struct tensor *tensor, const char *task, struct error *error)
{
    const struct tensor plain = *tensor;
    const int length =
        snprintf(tensor->name, sizeof tensor->name, TASK_PREFIX "%s.%s", task, plain.name);

    if (length >= TENSOR_NAME_BYTES)
        return error_input(error, "the name of %s is too long for a task; shorten it", plain.name);
    tensor->prefix_length = length - (int)strlen(plain.name);
    return 0;
}

int trunk_set_apart(const struct network *network, const struct config *config, const char *task)
{
    struct model *model = network->model;
    const char *given = config_text(config, "model.head");
    const int last = model_head(network->model);
    const int head = given ? find_head(network, given) : last;

    if (head < 0)
        return -1;
    if (head > last)
        return error_input(network->error,
                           "model.head is %s, but each task needs its own %s, which gives its "
                           "outputs; name that layer or an earlier one",
                           given, model->layers[last].name);

    model->trunk_layers = head;
    for (int i = 0; i < model->layer_count; i++) {
        for (int which = 0; which < LAYER_TENSORS; which++) {
            const int index = model->layers[i].tensors[which];

            if (index == NONE)
                continue;
            if (text_starts_with(model->tensors[index].name, TASK_PREFIX))
                return error_input(network->error, "the name 'tasks' is taken; rename the layer %s",
                                   model->layers[i].name);
            if ((i >= head || !tensor_is_parameter(&model->tensors[index])) &&
                make_own(&model->tensors[index], task, network->error) < 0)
                return -1;
        }
    }
    return 0;
}

static bool are_alike(const struct tensor *first, const struct tensor *second)
{
    return strcmp(first->name, second->name) == 0 && shape_equal(first->shape, second->shape) &&
           first->channels == second->channels && first->places == second->places;
}

/* The trunk's tensors come first, so they have the same places in both, unless a user's layer has
 * taken more tensors for one task's shapes. */
static int check_trunks(const struct model *first, const char *first_task,
                        const struct model *other, const char *other_task, struct error *error)
{
    for (int i = 0; i < first->tensor_count; i++) {
        const struct tensor *tensor = &first->tensors[i];

        if (tensor->prefix_length == 0 &&
            (i >= other->tensor_count || !are_alike(tensor, &other->tensors[i])))
            return error_input(error,
                               "the tasks cannot share %s, as the inputs of %s are %s and those of "
                               "%s are %s; give them the same channels, and one augment.size",
                               tensor->name, first_task,
                               layer_shape_text(first->layers[0].shape).text, other_task,
                               layer_shape_text(other->layers[0].shape).text);
    }
    return 0;
}

/* The trunk's tensors come first in the table, and each task's own follow. */
static void move_in(struct model *whole, struct model *model, int task, bool own)
{
    int shared = 0;

    for (int i = 0; i < model->tensor_count; i++) {
        struct tensor *tensor = &model->tensors[i];

        if ((tensor->prefix_length > 0) != own)
            continue;

        /* Until the model gives its table up, an offset is the place in the new one. */
        tensor->offset = (size_t)(own ? whole->tensor_count : shared++);
        tensor->task = own ? task : 0;
        if (own || task == 1)
            whole->tensors[whole->tensor_count++] = *tensor;
    }
}

static void share_table(struct model *whole, struct model *model, int task)
{
    for (struct layer *layer = model->layers; layer < model->layers + model->layer_count; layer++) {
        for (int *tensor = layer->tensors; tensor < layer->tensors + LAYER_TENSORS; tensor++)
            *tensor = *tensor == NONE ? NONE : (int)model->tensors[*tensor].offset;
    }
    free(model->tensors);
    model->task = task;
    model->tensors = whole->tensors;
    model->tensor_count = whole->tensor_count;
    model->trained_end = whole->trained_end;
    model->running_end = whole->running_end;
    model_place_statistics(model, whole);
}

struct model *trunk_join(struct model *const *models, const char *const *tasks, int count,
                         const struct config *config, struct error *error)
{
    size_t tensors = (size_t)models[0]->tensor_count;

    for (int i = 1; i < count; i++) {
        if (check_trunks(models[0], tasks[0], models[i], tasks[i], error) < 0 ||
            check_trunks(models[i], tasks[i], models[0], tasks[0], error) < 0)
            return NULL;
        tensors += (size_t)models[i]->tensor_count;
    }

    struct model *whole = memory_allocate(1, sizeof *whole, error);
    if (!whole)
        return NULL;

    whole->name = models[0]->name;
    whole->tensors = memory_allocate(tensors, sizeof *whole->tensors, error);
    for (int i = 0; whole->tensors && i < 2 * count; i++)
        move_in(whole, models[i % count], i % count + 1, i >= count);
    if (!whole->tensors || freeze_check(whole, config, error) < 0) {
        model_destroy(whole);
        return NULL;
    }

    model_lay_out(whole);
    for (int i = 0; i < count; i++)
        share_table(whole, models[i], i + 1);
    for (int i = 0; i < count; i++)
        models[i]->state_count = whole->state_count;
    return whole;
}

struct region trunk_region(const struct model *model, enum tensor_kind kind, int task)
{
    struct region region = {0};

    for (int i = 0; i < model->tensor_count; i++) {
        const struct tensor *tensor = &model->tensors[i];

        if (tensor->kind != kind || tensor->task != task)
            continue;
        if (region.end == 0)
            region.first = tensor->offset;
        region.end = tensor->offset + ROUND_UP(tensor->count, OP_ALIGNMENT / sizeof(float));
    }
    return region;
}
