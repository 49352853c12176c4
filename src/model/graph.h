/* Builds a model's graph, a layer at a time. */
#ifndef STINT_MODEL_GRAPH_H
#define STINT_MODEL_GRAPH_H

#include "base/text.h"
#include "model/model.h"

/* After a failure further layers are ignored, so a builder needs one check, at its end. */
struct graph {
    struct model *model;
    struct error *error;
    bool failed;
};

/* Starts a model whose layer 0 is the input. */
struct graph graph_begin(const struct sample_form *form, struct error *error);

/* Adds a layer with the given settings after `input`, and returns its index. A second input, for a
 * layer that takes one, is settings.inputs[1]. */
int graph_add(struct graph *graph, int input, struct layer settings, const char *name_format, ...)
    PRINTF_LIKE(4, 5);

/* Lays the tensors out, and hands the model over; NULL after any failure. */
struct model *graph_end(struct graph *graph);

struct window window_square(int size, int stride, int padding);

const char *layer_kind_name(enum layer_kind kind);

/* "28x28x32", or "128" for a vector. */
struct phrase shape_text(struct shape shape);

#endif
