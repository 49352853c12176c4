/*
 * A model that PyTorch exported to a .pt2 file, in a form that owes nothing to the way PyTorch
 * stores it: one or two graphs as JSON, a table of tensors, and the check batch of stint.save.
 * Nothing in the file is executed or unpickled.
 *
 * A graph is an object with these members. All of it has been validated: every member is there and
 * has its type, every name is defined once, and is defined before it is used.
 *
 *   "batch"      0 if the first axis of the first input is dynamic, or else its extent
 *   "batches"    [least, most] batch for which the graph holds; most is 0 if there is no limit
 *   "inputs"     [VALUE...]: the tensors that the caller passes, at least one
 *   "outputs"    [name...]: what the model returns, flattened; null for anything but a value
 *   "tensors"    {name: index in the table}; tied weights give several names one index
 *   "mutations"  {name: index in the table}: the value replaces that tensor after the pass
 *   "nodes"      [NODE...], in the order in which they run
 *
 * VALUE is {"name", "dtype", "shape", "strides"}. The dtype is PyTorch's name for a tensor's type,
 * such as "float32", "int64" or "bool". A Python number that is known only when the graph runs has
 * "int", "float" or "boolean", and no axes. An output that is None has "none". Shape and strides
 * are lists of at most MAX_RANK integers, with -1 where symbolic. An extent may be 0.
 *
 * NODE is {"op", "overload", "args", "outputs", "module", "class", "source"}, and has
 * "no_grad": true where gradients were off.
 *
 *   "op"        "conv2d" or "add_" for ATen, "operator.mul" for Python's operators, and the
 *               qualified name of anything else, such as "higher_order.cond" or "torchvision.nms"
 *   "overload"  "default", "Tensor" and so on; "" if the operation has none
 *   "args"      {name in the operation's schema: ARG}, in the file's order. An argument that was
 *               left at its default is absent.
 *   "outputs"   [VALUE...]; a list of tensors, as split returns, is flattened
 *   "module"    the innermost module's path, "layer1.0.conv1", and "class" its class, "Conv2d"
 *   "source"    "model.py:12", the innermost frame outside torch. These three may be "".
 *
 * ARG is null, a boolean, an integer, a real, a string, {"value": name}, {"float": "inf"} (or
 * "-inf" or "nan"), or a list of those. Types, devices, layouts and memory formats are strings:
 * "float32", "cpu", "strided", "channels_last". An argument of a kind that stint has no use for,
 * such as a subgraph or a complex number, is {"unsupported": its kind}.
 *
 * Regions under no_grad and autocast are inlined, getitem is resolved, and assertions are dropped.
 *
 * A constant that only evaluation has is named "evaluation:NAME". form.h has the limits on sizes.
 */
#ifndef STINT_MODEL_EXPORTED_TYPES_H
#define STINT_MODEL_EXPORTED_TYPES_H

#include "backend/view.h"
#include "base/error.h"

#include <jansson.h>
#include <stddef.h>

enum exported_mode {
    EXPORTED_TRAINING,
    EXPORTED_EVALUATION,
    EXPORTED_MODES
};

enum exported_kind {
    EXPORTED_PARAMETER,
    EXPORTED_BUFFER,
    EXPORTED_CONSTANT
};

struct exported_tensor {
    const char *name;     /* unique in the table */
    const char **aliases; /* its further names in the state_dict: tied weights */
    int alias_count;
    enum exported_kind kind;
    bool in_state_dict;
    bool requires_grad; /* only ever of a parameter */
    const char *dtype;
    struct shape shape;
    bool empty; /* An extent is 0, which no other shape in stint has. There is nothing to read. */
};

/*
 * The check batch is what the eager model computed for a few samples, from the file's weights, in
 * fp64 where the model allows. Each pass starts from the file's buffers.
 *
 * The training pass has its randomness switched off:
 *   - dropout of every kind is the identity, also inside attention and recurrent layers;
 *   - bernoulli gives 1, whatever the probability;
 *   - every uniform draw from [0, 1) and every standard normal draw is 0.5, so uniform_(a, b) gives
 *     (a + b) / 2, and normal_(mean, std) gives mean + std / 2;
 *   - rrelu has the mean of its two slopes.
 * The evaluation pass follows the same rules. A pass that draws in any other way is left out.
 *
 * The gradients are those of sum(output[i] * exported_cotangent(i)), with i in row-major order,
 * over the objective: the first output or, if the model takes a target, its first without axes.
 */
struct exported_array {
    const char *dtype; /* as the model took or gave it */
    struct shape shape;
    int64_t step;  /* 1, except in a large output, of which only every step-th element is kept */
    int64_t count; /* of values */
    float *values; /* NULL for an output that is no tensor, or is empty */
    double fp32_error; /* the L2 distance of PyTorch's fp32 values from these */
};

struct exported_fingerprint {
    bool present;
    double norm;       /* L2 */
    double dots[2];    /* sum(element[i] * exported_sign(pattern, i)) for patterns 0 and 1 */
    double fp32_error; /* the L2 distance of PyTorch's fp32 tensor from this one */
};

struct exported_check {
    bool fp64; /* if not, all is from fp32, and every fp32_error is 0 */
    int input_count;
    struct exported_array *inputs; /* one for each input of the graphs; the batch comes first */
    /* One for each output of the evaluation graph, and the objective of training. The count
     * is 0 for a pass that was left out. */
    int output_counts[EXPORTED_MODES];
    struct exported_array *outputs[EXPORTED_MODES];
    /* One for each tensor of the table: a parameter's gradient, not present if none reached it, or
     * a buffer's value after the training pass. */
    struct exported_fingerprint *fingerprints;
};

struct exported {
    json_t *graphs[EXPORTED_MODES];  /* a file from plain torch.export.save has no evaluation */
    struct exported_tensor *tensors; /* the state_dict in its order, and then the rest */
    int tensor_count;
    bool has_check;
    bool sees_ahead; /* in that check, another last token changed the logits of earlier places */
    struct exported_file *file; /* NULL after exported_decode */
    json_t *table;              /* owns the tensors' strings */
};

/* A member that is a string, or else NULL. */
static inline const char *exported_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

#endif
