#include "model/model.h"

#include "base/random.h"
#include "graph/ops/kernels.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

struct phrase layer_shape_text(struct layer_shape shape)
{
    struct phrase phrase;

    if (shape.tokens)
        snprintf(phrase.text, sizeof phrase.text, "%dx%d", shape_pixels(shape), shape.channels);
    else if (shape.depth > 0)
        snprintf(phrase.text, sizeof phrase.text, "%dx%dx%dx%d", shape.depth, shape.height,
                 shape.width, shape.channels);
    else if (shape_pixels(shape) == 1)
        snprintf(phrase.text, sizeof phrase.text, "%d", shape.channels);
    else
        snprintf(phrase.text, sizeof phrase.text, "%dx%dx%d", shape.height, shape.width,
                 shape.channels);
    return phrase;
}

struct phrase layer_output_text(const struct layer *layer)
{
    struct phrase phrase = {""};

    for (int axis = 1, length = 0; axis < layer->output.rank && length < (int)sizeof phrase.text;
         axis++)
        length += snprintf(phrase.text + length, sizeof phrase.text - (size_t)length, "%s%lld",
                           axis > 1 ? "x" : "", (long long)layer->output.extents[axis]);
    return layer->shape.channels > 0 ? layer_shape_text(layer->shape) : phrase;
}

/* Takes `count` floats at the end of the state, and gives their offset. */
static size_t reserve(struct model *model, size_t count)
{
    const size_t offset = model->state_count;

    model->state_count += ROUND_UP(count, OP_ALIGNMENT / sizeof(float));
    return offset;
}

static size_t place_tensors(struct model *model, enum tensor_kind kind)
{
    struct tensor *end = model->tensors + model->tensor_count;

    for (struct tensor *first = model->tensors; first < end; first++) {
        const bool begins = first->kind == kind && first->offset == SIZE_MAX;

        for (struct tensor *tensor = first; begins && tensor < end; tensor++) {
            if (tensor->kind == kind &&
                (kind != TENSOR_RUNNING || tensor->momentum == first->momentum))
                tensor->offset = reserve(model, tensor->count);
        }
    }
    return model->state_count;
}

void model_lay_out(struct model *model)
{
    model->state_count = 0;
    for (int i = 0; i < model->tensor_count; i++)
        model->tensors[i].offset = SIZE_MAX;

    model->trained_end = place_tensors(model, TENSOR_TRAINED);
    model->running_end = place_tensors(model, TENSOR_RUNNING);
    place_tensors(model, TENSOR_FROZEN);
    place_tensors(model, TENSOR_FROZEN_RUNNING);
    model_place_statistics(model, model);
}

void model_place_statistics(struct model *model, struct model *whole)
{
    const struct sample_shape *form = &model->form;

    model->input_mean = reserve(whole, (size_t)sample_channels(form));
    model->input_std = reserve(whole, (size_t)sample_channels(form));
    if (form->target == TARGET_REAL)
        model->target_units = reserve(whole, 2 * (size_t)form->outputs);
}

void model_set_target_units(const struct model *model, const float *std, const float *mean,
                            const double *origin, float *units)
{
    const int count = model->form.target == TARGET_REAL ? model->form.outputs : 0;
    double largest = 0;

    for (int i = 0; i < count; i++)
        largest = fmax(largest, std[i] + fabs(mean[i] + origin[i]));
    for (int i = 0; i < count; i++) {
        units[i] = (float)(std[i] / largest);
        units[count + i] = (float)((mean[i] + origin[i]) / largest);
    }
}

void model_destroy(struct model *model)
{
    if (!model)
        return;
    exported_destroy(model->exported);
    free(model->decoder);
    free(model->layers);
    if (model->task == 0)
        free(model->tensors);
    free(model);
}

static int load_field(struct graph *graph, enum op_space space, const struct field *field,
                      int samples)
{
    struct shape shape = {field->shape.rank + 1, {samples}};

    memcpy(shape.extents + 1, field->shape.extents, (size_t)field->shape.rank * sizeof(int64_t));
    return graph_load(graph, floats_at(space, 0), field->element, shape);
}

/* The samples, standardised. */
static int add_input(const struct model *model, struct graph *graph, struct model_ends *ends)
{
    const struct sample_shape *form = &model->form;
    const struct shape channels = SHAPE(sample_channels(form));
    struct node node = {&input_operation};

    graph->layer = model->layers[0].name;
    node.at[ROLE_X] = ends->raw_input =
        load_field(graph, SPACE_INPUT, &form->fields[FIELD_INPUT], ends->samples);
    if (sample_has_tokens(form))
        return ends->raw_input;

    node.at[ROLE_MEAN] =
        graph_load(graph, floats_at(SPACE_STATE, model->input_mean), ELEMENT_F32, channels);
    node.at[ROLE_STD] =
        graph_load(graph, floats_at(SPACE_STATE, model->input_std), ELEMENT_F32, channels);
    return graph_add(graph, &node);
}

void model_build(const struct model *model, struct graph *graph, struct model_ends *ends)
{
    ends->input = add_input(model, graph, ends);
    ends->target =
        load_field(graph, SPACE_TARGET, &model->form.fields[FIELD_TARGET], ends->samples);
    model->front_end(model, graph, ends);
}

int model_load(const struct model *model, struct graph *graph, int tensor, struct shape shape)
{
    const struct tensor *own = &model->tensors[tensor];

    return graph_parameter(
        graph, floats_at(SPACE_STATE, own->offset),
        floats_at(own->kind == TENSOR_TRAINED ? SPACE_RESULT : SPACE_NONE, own->offset), shape);
}

void model_store(const struct model *model, struct graph *graph, int tensor, int value)
{
    graph_store(graph, value, floats_at(SPACE_RESULT, model->tensors[tensor].offset));
}

int model_head(const struct model *model)
{
    const struct layer *layers = model->layers;
    int head = model->layer_count - 1;

    while (head > 0 && layers[head].kind != LAYER_LINEAR && layers[head].kind != LAYER_CONVOLUTION)
        head--;
    return head;
}

int64_t model_parameters(const struct model *model)
{
    int64_t count = 0;

    for (int i = 0; i < model->tensor_count; i++)
        count += tensor_is_parameter(&model->tensors[i]) ? (int64_t)model->tensors[i].count : 0;
    return count;
}

int64_t model_trained_parameters(const struct model *model)
{
    int64_t count = 0;

    for (int i = 0; i < model->tensor_count; i++)
        count += model->tensors[i].kind == TENSOR_TRAINED ? (int64_t)model->tensors[i].count : 0;
    return count;
}

static double draw(enum tensor_start start, struct random_stream *random)
{
    if (start == START_NORMAL)
        return random_normal(random);
    return start == START_UNIFORM ? 2 * random_uniform(random) - 1 : 1;
}

/* Keyed by name, so that a tensor starts the same whatever other layers the model has. */
void tensor_initialise(const struct tensor *tensor, uint64_t seed, size_t first, size_t count,
                       float *values)
{
    struct random_stream random =
        random_stream(seed, RANDOM_WEIGHTS, XXH64(tensor->name, strlen(tensor->name), 0), 0);

    random_skip(&random, tensor->start == START_NORMAL ? 2 * first : first);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(draw(tensor->start, &random) * tensor->spread);
}

static int read_file(const struct model *model, float *state, struct error *error)
{
    int result = 0;

    for (int i = 0; result == 0 && i < model->tensor_count; i++) {
        const struct tensor *tensor = &model->tensors[i];
        const bool reorders = tensor->places > 1;
        float *values = reorders ? memory_allocate(tensor->count, sizeof *values, error)
                                 : state + tensor->offset;

        result =
            values ? exported_read(model->exported,
                                   (int)(tensor->source - model->exported->tensors), values, error)
                   : -1;
        if (reorders && result == 0)
            tensor_import(tensor, values, state);
        if (reorders)
            free(values);
    }
    return result;
}

int model_initialise(const struct model *model, uint64_t seed, float *state, struct error *error)
{
    if (model->exported)
        return read_file(model, state, error);
    for (int i = 0; i < model->tensor_count; i++)
        tensor_initialise(&model->tensors[i], seed, 0, model->tensors[i].count,
                          state + model->tensors[i].offset);
    return 0;
}

static void transpose_each(const float *from, float *to, size_t count, size_t rows, size_t columns)
{
    if (rows == 1 || columns == 1) {
        memcpy(to, from, count * sizeof *to);
        return;
    }

    for (size_t start = 0; start < count; start += rows * columns) {
        for (size_t row = 0; row < rows; row++) {
            for (size_t column = 0; column < columns; column++)
                to[start + column * rows + row] = from[start + row * columns + column];
        }
    }
}

void tensor_export(const struct tensor *tensor, const float *vector, float *values)
{
    transpose_each(vector + tensor->offset, values, tensor->count, (size_t)tensor->places,
                   (size_t)tensor->channels);
}

void tensor_import(const struct tensor *tensor, const float *values, float *vector)
{
    transpose_each(values, vector + tensor->offset, tensor->count, (size_t)tensor->channels,
                   (size_t)tensor->places);
}
