/* A model: its layers, their tensors, and the front end that makes its graph for a size of slot.
 *
 * All tensors lie in one vector of floats, the state: first the trained ones, then the running
 * statistics, then whatever is frozen or constant. A slot's result has a gradient or a batch
 * statistic at the same offset as each of the first two kinds, and then the loss. */
#ifndef STINT_MODEL_MODEL_H
#define STINT_MODEL_MODEL_H

#include "base/text.h"
#include "config/config.h"
#include "graph/graph.h"
#include "model/exported/exported.h"
#include "model/sample_shape.h"

enum {
    NAME_BYTES = 128,
    TENSOR_NAME_BYTES = NAME_BYTES + 56, /* with a task's prefix, and an ending such as ".bias" */
    MAX_LAYERS = 4096,
    MAX_ACTIVATIONS = 1 << 28 /* in one sample of one layer's output */
};

enum layer_kind {
    LAYER_INPUT,
    LAYER_CONVOLUTION,
    LAYER_LINEAR,
    LAYER_BATCH_NORM,
    LAYER_LAYER_NORM,
    LAYER_DROPOUT,
    LAYER_MAX_POOL,
    LAYER_AVERAGE_POOL,
    LAYER_GLOBAL_POOL,
    LAYER_FLATTEN,
    LAYER_ADD,
    LAYER_CONCATENATE,
    LAYER_PATCH_EMBEDDING,    /* a convolution whose pixels become tokens */
    LAYER_POSITION_EMBEDDING, /* whose `bias` is the class token */
    LAYER_ATTENTION,          /* without the linear layers before and after it */
    LAYER_CLASS_TOKEN,        /* keeps the first token alone */
    LAYER_FUNCTION,           /* the element-wise function that its type names */
    LAYER_CUSTOM,             /* one that the user's program has registered */
    LAYER_GROUP_NORM,
    LAYER_HALVE,      /* a max pool of 2 along every axis, which rounds odd sides up */
    LAYER_TRANSPOSED, /* a transposed convolution, cut to the sides of its second input */
    LAYER_MODULE,     /* of an imported model, unless it is a batch norm */
    LAYER_KINDS
};

/* Of one sample. */
struct layer_shape {
    int height;
    int width;
    int channels;

    /* How many pixels were flattened into the channels, or 1. Flattening leaves them in H,W,C
     * order, where PyTorch has C,H,W, so the tensors of later layers are permuted to match. */
    int folded;

    bool tokens; /* the pixels are a sequence, which PyTorch too keeps with its channels last */
    int depth;   /* 0 unless it is a volume */
};

/* How the weight and bias of a convolution or a linear layer start. */
enum layer_start {
    LAYER_START_UNIFORM, /* PyTorch's default */
    LAYER_START_KAIMING, /* torchvision's: normal, by the fan out */
    LAYER_START_NORMAL   /* timm's: a deviation of 0.02 */
};

enum layer_tensor {
    LAYER_WEIGHT,
    LAYER_BIAS,
    LAYER_MEAN,
    LAYER_VARIANCE,
    LAYER_TENSORS = OP_MAX_ARGUMENTS /* a user's layer numbers its own from 0 */
};

struct layer {
    enum layer_kind kind;
    const char *type;      /* as `stint check` shows it; NULL for the name of its kind */
    char name[NAME_BYTES]; /* PyTorch's for the module */
    int inputs[2];         /* earlier layers */
    int outputs;           /* channels of a convolution or a linear layer */
    struct window window;  /* in a volume, the same along the depth as along the width */
    bool is_1d;            /* a convolution whose weight has no height in PyTorch */
    int groups;
    bool bias;
    enum layer_start start;
    int heads;
    float epsilon;     /* of a norm; 0 for PyTorch's default */
    float probability; /* of dropout */
    double argument;   /* a function's second */
    struct stint_options custom;

    /* Filled in when the layer is added. */
    struct layer_shape shape;
    struct shape output; /* in place of that, in an imported model: a batch's, as PyTorch has it */
    int tensors[LAYER_TENSORS];
    double flops; /* of one sample's forward pass; a multiply-add is two */
};

enum tensor_kind {
    TENSOR_TRAINED,
    TENSOR_RUNNING,
    TENSOR_FROZEN,        /* a parameter that is not trained */
    TENSOR_FROZEN_RUNNING /* a statistic of a frozen batch norm */
};

enum tensor_start {
    START_CONSTANT,
    START_UNIFORM, /* within the spread on either side of 0 */
    START_NORMAL   /* the spread is the deviation */
};

struct tensor {
    char name[TENSOR_NAME_BYTES]; /* PyTorch's, as is the shape */
    int prefix_length;            /* of "tasks.NAME." in the name, if it is a task's own; else 0 */
    int task;                     /* whose own it is, from 1, once the tasks are joined; else 0 */
    struct shape shape;
    const struct exported_tensor *source; /* in an imported model */
    enum tensor_kind kind;
    bool in_head;   /* of the last linear layer or convolution, or after it */
    bool is_weight; /* to weight decay: no bias, norm, position embedding or class token */
    bool is_kernel; /* of an imported convolution */
    float momentum; /* with which a running one moves towards the mean of the slots' results */
    enum tensor_start start;
    double spread; /* or the constant */
    double lead;   /* is added to the first value */

    /* Where PyTorch has [rest][channels][places], the state has [rest][places][channels]. */
    int channels;
    int places;
    size_t count;
    size_t offset; /* in floats */
};

struct model;

/* The values at either end of a model's graph. */
struct model_ends {
    int samples;
    bool training;             /* an imported model has another graph for evaluation */
    float *momenta;            /* NULL, or where an imported model notes those of its tensors */
    const char *feature_layer; /* NULL, or as model/features.h has it */

    int raw_input; /* N, and then the axes of the sample's input */
    int input;     /* standardised; or tokens as they are, [N, T] */
    int target;
    int outputs;  /* with the channels last; 0 if the model returns its loss alone */
    int loss;     /* its own mean loss, or 0 */
    int features; /* of that layer: the samples, and then PyTorch's axes */
};

/* Adds the nodes that lead to the outputs, and stores the batch's statistics. */
typedef void front_end(const struct model *model, struct graph *graph, struct model_ends *ends);

struct model {
    front_end *front_end;
    const char *name; /* for messages */
    struct sample_shape form;
    struct layer *layers; /* the input first, the output last */
    int layer_count;
    int trunk_layers; /* of a task's model: how many come before its head */
    struct tensor *tensors;
    int tensor_count;
    int task; /* from 1 once the tasks are joined, when its table of tensors is theirs together */

    struct decoder *decoder; /* the sizes of gpt or llama */

    /* Of an imported model. */
    struct exported *exported;
    int fixed_samples; /* the one size of slot that it allows, or 0 */
    bool has_own_loss;
    bool lacks_outputs;
    int ignore_index; /* what its own loss is given for a place that does not count */

    /* Offsets in floats. */
    size_t trained_end;
    size_t running_end; /* where a result has the loss */
    size_t input_mean;
    size_t input_std;
    size_t target_units; /* of real targets: see model_set_target_units() */
    size_t state_count;

    size_t layer_capacity;
    size_t tensor_capacity;
};

void model_destroy(struct model *model);

/* Gives each tensor its offset, by kind, momentum and order, and the samples' statistics theirs. */
void model_lay_out(struct model *model);

/* Takes room for the statistics of the model's samples at the end of the state of `whole`, which is
 * the model itself unless there are tasks. */
void model_place_statistics(struct model *model, struct model *whole);

/* Notes, for the state's `target_units`, how real targets were standardised: a factor for each
 * output, and then a term for each, which give them back in their own units, but for one scale that
 * keeps them near 1. */
void model_set_target_units(const struct model *model, const float *std, const float *mean,
                            const double *origin, float *units);

/* Adds all from the samples to the outputs, and fills in the values of `ends`. */
void model_build(const struct model *model, struct graph *graph, struct model_ends *ends);

/* A tensor as a value of that shape; and the value that a running one is to move towards. */
int model_load(const struct model *model, struct graph *graph, int tensor, struct shape shape);
void model_store(const struct model *model, struct graph *graph, int tensor, int value);

static inline int shape_pixels(struct layer_shape shape)
{
    return MAX_OF(shape.depth, 1) * shape.height * shape.width;
}

/* "28x28x32" for an image, "8x28x28x32" for a volume, "197x192" for tokens, or "128" for a vector.
 */
struct phrase layer_shape_text(struct layer_shape shape);
struct phrase layer_output_text(const struct layer *layer);

/* The last linear layer or convolution; 0 if there is none. */
int model_head(const struct model *model);

/* All of them, frozen or not; and those that are trained. */
int64_t model_parameters(const struct model *model);
int64_t model_trained_parameters(const struct model *model);

static inline bool tensor_is_parameter(const struct tensor *tensor)
{
    return tensor->kind == TENSOR_TRAINED || tensor->kind == TENSOR_FROZEN;
}

/* Its name in a model without tasks. */
static inline const char *tensor_plain_name(const struct tensor *tensor)
{
    return tensor->name + tensor->prefix_length;
}

/* Fills the tensors of a state in host memory with their first values, which an imported
 * model reads from its file. */
int model_initialise(const struct model *model, uint64_t seed, float *state, struct error *error);

/* The same for `count` of a tensor's values, from `first` on, in a model that is not imported. */
void tensor_initialise(const struct tensor *tensor, uint64_t seed, size_t first, size_t count,
                       float *values);

/* Copy one tensor between PyTorch's order and a vector in host memory laid out like the state. */
void tensor_export(const struct tensor *tensor, const float *vector, float *values);
void tensor_import(const struct tensor *tensor, const float *values, float *vector);

#endif
