/* What finalizing a descriptor checks, and works out. */
#include "base/memory.h"
#include "cuda/cudnn/stand_in.h"

#define HEURISTICS .mode = CUDNN_HEUR_MODE_A
#define TENSOR_CORE .note = CUDNN_NUMERICAL_NOTE_TENSOR_CORE

/* In the order of the heuristics, which put first all that a caller has to pass over. */
const struct engine engines[] = {
    {HEURISTICS, .note = CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS, .milliseconds = 0.01f},
    {HEURISTICS, .note = CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION, .milliseconds = 0.01f},
    {HEURISTICS, TENSOR_CORE, .workspace_bytes = (int64_t)1 << 40, .milliseconds = 0.01f},
    {HEURISTICS, TENSOR_CORE, .finalizing = CUDNN_STATUS_NOT_SUPPORTED_SHAPE},
    {HEURISTICS, TENSOR_CORE, .executing = CUDNN_STATUS_NOT_SUPPORTED_BAD_LAUNCH_PARAM},
    {HEURISTICS, .note = CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, .milliseconds = 0.02f},
    {HEURISTICS, TENSOR_CORE, .workspace_bytes = 4000, .milliseconds = 0.1f},
    {.mode = CUDNN_HEUR_MODE_FALLBACK,
     .note = CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP,
     .workspace_bytes = 1000,
     .milliseconds = 20},
};

const int64_t engine_count = COUNT_OF(engines);

const struct setting *find_setting(const struct descriptor *descriptor,
                                   cudnnBackendAttributeName_t name)
{
    for (int index = 0; index < descriptor->setting_count; index++)
        if (descriptor->settings[index].name == name)
            return &descriptor->settings[index];
    return NULL;
}

const struct setting *setting_of(const struct descriptor *descriptor,
                                 cudnnBackendAttributeName_t name)
{
    const struct setting *setting = find_setting(descriptor, name);

    expect(setting, "attribute %d is required", name);
    return setting;
}

static int64_t integer_of(const struct descriptor *self, cudnnBackendAttributeName_t name)
{
    return setting_of(self, name)->integers[0];
}

static void read_integers(const struct descriptor *self, cudnnBackendAttributeName_t name,
                          int64_t *values, int count, int64_t least)
{
    const struct setting *setting = setting_of(self, name);

    expect(setting->count == count, "attribute %d needs %d values", name, count);
    for (int index = 0; index < count; index++) {
        values[index] = setting->integers[index];
        expect(values[index] >= least, "attribute %d has a value below %d", name, (int)least);
    }
}

static const struct descriptor *link_of(const struct descriptor *self,
                                        cudnnBackendAttributeName_t name,
                                        cudnnBackendDescriptorType_t type)
{
    const struct descriptor *link = setting_of(self, name)->pointers[0];

    expect(link->type == type, "attribute %d needs a descriptor of type %d", name, type);
    return link;
}

static void interpret_tensor(struct descriptor *self)
{
    const int32_t type = setting_of(self, CUDNN_ATTR_TENSOR_DATA_TYPE)->enumerator;
    struct tensor *tensor = &self->tensor;
    const struct setting *is_virtual = find_setting(self, CUDNN_ATTR_TENSOR_IS_VIRTUAL);
    const struct setting *is_by_value = find_setting(self, CUDNN_ATTR_TENSOR_IS_BY_VALUE);

    tensor->is_virtual = is_virtual && is_virtual->enumerator;
    tensor->is_by_value = is_by_value && is_by_value->enumerator;
    expect(type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_HALF || type == CUDNN_DATA_BFLOAT16 ||
               (tensor->is_virtual && (type == CUDNN_DATA_INT32 || type == CUDNN_DATA_BOOLEAN)),
           "a tensor is of type %d", type);
    tensor->element = type == CUDNN_DATA_BFLOAT16 ? ELEMENT_BF16
                      : type == CUDNN_DATA_HALF   ? ELEMENT_F16
                                                  : ELEMENT_F32;
    tensor->id = integer_of(self, CUDNN_ATTR_TENSOR_UNIQUE_ID);
    read_integers(self, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, &tensor->alignment, 1,
                  (int64_t)element_bytes(tensor->element));
    read_integers(self, CUDNN_ATTR_TENSOR_DIMENSIONS, tensor->dimensions, AXES, 1);
    read_integers(self, CUDNN_ATTR_TENSOR_STRIDES, tensor->strides, AXES, 1);
}

static void interpret_window(struct descriptor *self)
{
    struct window *window = &self->problem.window;

    expect(integer_of(self, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS) == 2, "a window is not 2-D");
    expect(setting_of(self, CUDNN_ATTR_CONVOLUTION_COMP_TYPE)->enumerator == CUDNN_DATA_FLOAT,
           "the stand-in sums in fp32 only");
    window->flipped =
        setting_of(self, CUDNN_ATTR_CONVOLUTION_CONV_MODE)->enumerator == CUDNN_CONVOLUTION;
    read_integers(self, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, window->before, 2, 0);
    read_integers(self, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, window->after, 2, 0);
    read_integers(self, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, window->stride, 2, 1);
    read_integers(self, CUDNN_ATTR_CONVOLUTION_DILATIONS, window->dilation, 2, 1);
}

static void check_shapes(const struct problem *problem)
{
    const struct window *window = &problem->window;
    const struct tensor *tensors = problem->tensors;
    const int64_t *x = tensors[X].dimensions;
    const int64_t *w = tensors[W].dimensions;
    const int64_t *y = tensors[Y].dimensions;

    expect(x[N] == y[N] && w[N] == y[C] && x[C] % w[C] == 0 && y[C] % (x[C] / w[C]) == 0,
           "the tensors' samples or channels do not match");
    for (int axis = 0; axis < 2; axis++) {
        const int64_t padded = window->before[axis] + x[HEIGHT + axis] + window->after[axis];
        const int64_t reach = (w[HEIGHT + axis] - 1) * window->dilation[axis] + 1;

        expect(y[HEIGHT + axis] == (padded - reach) / window->stride[axis] + 1,
               "the output's size does not follow from the input's");
    }

    /* The real library accepts both of these, and then has no engine, or misbehaves. */
    for (enum role role = 0; role < ROLES; role++) {
        expect(tensors[role].element == tensors[X].element, "the tensors' types differ");
        expect(tensors[role].id != tensors[(role + 1) % ROLES].id, "two tensors share an id");
    }
}

/* An operation's attributes are numbered alpha, beta, window, and then its tensors. */
static void interpret_operation(struct descriptor *self, enum role result,
                                cudnnBackendAttributeName_t alpha)
{
    static const enum role order[] = {W, X, Y};
    struct problem *problem = &self->problem;

    problem->result = result;
    problem->alpha = setting_of(self, alpha)->real;
    problem->beta = setting_of(self, alpha + 1)->real;
    problem->window =
        link_of(self, alpha + 2, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)->problem.window;
    for (int index = 0; index < ROLES; index++)
        problem->tensors[order[index]] =
            link_of(self, alpha + 3 + index, CUDNN_BACKEND_TENSOR_DESCRIPTOR)->tensor;
    check_shapes(problem);
}

static void interpret_graph(struct descriptor *self)
{
    const struct setting *ops = setting_of(self, CUDNN_ATTR_OPERATIONGRAPH_OPS);
    const struct descriptor *op = ops->pointers[0];

    if (ops->count > 1) {
        self->problem.steps = steps_interpret(self);
        return;
    }
    expect(op->type >= CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR &&
               op->type <= CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
           "a graph's one operation is not a convolution");
    self->problem = op->problem;
}

static void inherit(struct descriptor *self, cudnnBackendAttributeName_t name,
                    cudnnBackendDescriptorType_t type)
{
    const struct descriptor *parent = link_of(self, name, type);

    self->problem = parent->problem;
    self->engine = parent->engine;
    self->turn = parent->turn;
}

static cudnnStatus_t interpret_engine(struct descriptor *self)
{
    inherit(self, CUDNN_ATTR_ENGINE_OPERATION_GRAPH, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    self->engine = integer_of(self, CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
    if (self->engine < 0 || self->engine >= engine_count)
        return decline(CUDNN_STATUS_BAD_PARAM, "no such engine");
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t interpret_knob(struct descriptor *self)
{
    self->turn = integer_of(self, CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE);
    if (setting_of(self, CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE)->enumerator != TURN_KNOB ||
        self->turn < 1 || self->turn > MAX_TURNS)
        return decline(CUDNN_STATUS_BAD_PARAM, "no such knob or value");
    return CUDNN_STATUS_SUCCESS;
}

static void interpret_config(struct descriptor *self)
{
    inherit(self, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    self->turn = 1;
    if (find_setting(self, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES))
        self->turn =
            link_of(self, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR)
                ->turn;
}

static cudnnStatus_t interpret_plan(struct descriptor *self)
{
    expect(!emulator_is_capturing(), "a plan is built during a capture");
    inherit(self, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);

    if (self->problem.steps && stand_in_fusion_is("refused"))
        return decline(CUDNN_STATUS_EXECUTION_FAILED, "the driver has not loaded the kernel");
    if (self->problem.beta != 0 && stand_in_fusion_is("refused"))
        return decline(CUDNN_STATUS_NOT_SUPPORTED_GRAPH_PATTERN, "this library fuses nothing");
    if (self->problem.tensors[X].dimensions[N] > UINT16_MAX)
        return decline(CUDNN_STATUS_NOT_SUPPORTED_SHAPE, "too many samples");
    return decline(engines[self->engine].finalizing, "this engine never has a plan");
}

cudnnStatus_t descriptor_interpret(struct descriptor *descriptor)
{
    switch (descriptor->type) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR:
        interpret_tensor(descriptor);
        break;
    case CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR:
        interpret_window(descriptor);
        break;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
        interpret_operation(descriptor, Y, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA);
        break;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
        interpret_operation(descriptor, X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA);
        break;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
        interpret_operation(descriptor, W, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA);
        break;
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR:
        interpret_graph(descriptor);
        break;
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR:
        inherit(descriptor, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH,
                CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
        break;
    case CUDNN_BACKEND_ENGINE_DESCRIPTOR:
        return interpret_engine(descriptor);
    case CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR:
        return interpret_knob(descriptor);
    case CUDNN_BACKEND_ENGINECFG_DESCRIPTOR:
        interpret_config(descriptor);
        break;
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
        return interpret_plan(descriptor);
    case CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR:
        expect(setting_of(descriptor, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS)->count ==
                   setting_of(descriptor, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)->count,
               "a variant pack needs as many ids as pointers");
        break;
    default:
        expect(step_interpret(descriptor), "the stand-in has no descriptors of type %d",
               descriptor->type);
    }
    return CUDNN_STATUS_SUCCESS;
}
