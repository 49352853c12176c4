/* What the tests of products share: operations to plan, and the notes that planning raises. */
#ifndef STINT_TESTS_PRODUCT_OPS_H
#define STINT_TESTS_PRODUCT_OPS_H

#include "base/log.h"
#include "support/trial.h"
#include "support/unit.h"

#include <stdio.h>

/* A layer's operations: forward, and the gradients of its data and its weights. */
enum {
    DIRECTIONS = 3
};

/* Square, and padded to keep the size at stride 1. A window of 0 makes a linear layer. */
struct product_layer {
    int side;
    int inputs;
    int outputs;
    int window;
    int stride;
    int dilation;
    int groups;
};

static inline void product_ops(struct op ops[DIRECTIONS], int samples, struct product_layer layer)
{
    const int padding = layer.dilation * (layer.window - 1) / 2;
    struct op op = {.kind = OP_LINEAR,
                    .layer = "layer1.0",
                    .in = {samples, layer.side, layer.side, layer.inputs},
                    .out = {samples, layer.side, layer.side, layer.outputs}};

    if (layer.window > 0) {
        op.kind = OP_CONVOLUTION;
        op.groups = layer.groups;
        op.window = (struct window){{layer.window, layer.window},
                                    {layer.stride, layer.stride},
                                    {padding, padding},
                                    {layer.dilation, layer.dilation}};
        op.out = trial_windowed(op.in, op.window, layer.outputs);
    }
    for (int direction = 0; direction < DIRECTIONS; direction++, op.kind++)
        ops[direction] = op;
}

static char notes[8192];

static inline void keep_note(const char *line)
{
    snprintf(notes + strlen(notes), sizeof notes - strlen(notes), "%s\n", line);
}

static inline void start_notes(void)
{
    notes[0] = '\0';
    log_set_sink(keep_note);
}

#endif
