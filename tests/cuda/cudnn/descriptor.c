/* Creating descriptors, and setting and reading their attributes. */
#include "base/memory.h"
#include "cuda/cudnn/stand_in.h"

#define LINK CUDNN_TYPE_BACKEND_DESCRIPTOR

/* The attributes that can be set, which cuDNN numbers in a range for each type of descriptor. */
static const struct rule {
    cudnnBackendDescriptorType_t owner;
    cudnnBackendAttributeName_t first;
    cudnnBackendAttributeName_t last;
    cudnnBackendAttributeType_t type;
    int64_t most;
} rules[] = {
#define RULES(owner, first, last, type, most)                                                      \
    {                                                                                              \
        CUDNN_BACKEND_##owner##_DESCRIPTOR, CUDNN_ATTR_##first, CUDNN_ATTR_##last, type, most      \
    }
#define RULE(owner, name, type, most) RULES(owner, owner##_##name, owner##_##name, type, most)
#define OPERATION(owner, prefix, last)                                                             \
    RULES(OPERATION_CONVOLUTION_##owner, OPERATION_CONVOLUTION_##prefix##_ALPHA,                   \
          OPERATION_CONVOLUTION_##prefix##_BETA, CUDNN_TYPE_FLOAT, 1),                             \
        RULES(OPERATION_CONVOLUTION_##owner, OPERATION_CONVOLUTION_##prefix##_CONV_DESC,           \
              OPERATION_CONVOLUTION_##prefix##_##last, LINK, 1)
    RULE(TENSOR, UNIQUE_ID, CUDNN_TYPE_INT64, 1),
    RULE(TENSOR, DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1),
    RULE(TENSOR, BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1),
    RULE(TENSOR, DIMENSIONS, CUDNN_TYPE_INT64, AXES),
    RULE(TENSOR, STRIDES, CUDNN_TYPE_INT64, AXES),
    RULE(TENSOR, IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, 1),
    RULE(TENSOR, IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, 1),
    RULE(POINTWISE, MODE, CUDNN_TYPE_POINTWISE_MODE, 1),
    RULE(POINTWISE, MATH_PREC, CUDNN_TYPE_DATA_TYPE, 1),
    RULE(POINTWISE, AXIS, CUDNN_TYPE_INT64, 1),
    RULES(OPERATION_POINTWISE, OPERATION_POINTWISE_PW_DESCRIPTOR, OPERATION_POINTWISE_YDESC, LINK,
          1),
    RULE(OPERATION_POINTWISE, TDESC, LINK, 1),
    RULE(MATMUL, COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1),
    RULES(OPERATION_MATMUL, OPERATION_MATMUL_ADESC, OPERATION_MATMUL_DESC, LINK, 1),
    RULE(REDUCTION, OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, 1),
    RULE(REDUCTION, COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1),
    RULES(OPERATION_REDUCTION, OPERATION_REDUCTION_XDESC, OPERATION_REDUCTION_DESC, LINK, 1),
    RULES(OPERATION_RESHAPE, OPERATION_RESHAPE_XDESC, OPERATION_RESHAPE_YDESC, LINK, 1),
    RULE(CONVOLUTION, COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1),
    RULE(CONVOLUTION, CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1),
    RULE(CONVOLUTION, SPATIAL_DIMS, CUDNN_TYPE_INT64, 1),
    RULES(CONVOLUTION, CONVOLUTION_DILATIONS, CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, 2),
    OPERATION(FORWARD, FORWARD, Y),
    OPERATION(BACKWARD_DATA, BWD_DATA, DY),
    OPERATION(BACKWARD_FILTER, BWD_FILTER, DY),
    RULE(OPERATIONGRAPH, HANDLE, CUDNN_TYPE_HANDLE, 1),
    RULE(OPERATIONGRAPH, OPS, LINK, MAX_STEPS),
    RULE(ENGINEHEUR, MODE, CUDNN_TYPE_HEUR_MODE, 1),
    RULE(ENGINEHEUR, OPERATION_GRAPH, LINK, 1),
    RULE(ENGINE, OPERATION_GRAPH, LINK, 1),
    RULE(ENGINE, GLOBAL_INDEX, CUDNN_TYPE_INT64, 1),
    RULE(KNOB_CHOICE, KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 1),
    RULE(KNOB_CHOICE, KNOB_VALUE, CUDNN_TYPE_INT64, 1),
    RULE(ENGINECFG, ENGINE, LINK, 1),
    RULE(ENGINECFG, KNOB_CHOICES, LINK, 1),
    RULE(EXECUTION_PLAN, ENGINE_CONFIG, LINK, 1),
    RULE(VARIANT_PACK, UNIQUE_IDS, CUDNN_TYPE_INT64, MAX_VALUES),
    RULE(VARIANT_PACK, DATA_POINTERS, CUDNN_TYPE_VOID_PTR, MAX_VALUES),
    RULE(VARIANT_PACK, WORKSPACE, CUDNN_TYPE_VOID_PTR, 1),
};

/* Those that can be read. */
static const struct rule results[] = {
    RULE(ENGINEHEUR, RESULTS, LINK, 0),
    RULE(ENGINECFG, ENGINE, LINK, 0),
    RULE(ENGINECFG, KNOB_CHOICES, LINK, 0),
    RULE(ENGINE, GLOBAL_INDEX, CUDNN_TYPE_INT64, 0),
    RULE(ENGINE, NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, 0),
    RULE(KNOB_CHOICE, KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 0),
    RULE(KNOB_CHOICE, KNOB_VALUE, CUDNN_TYPE_INT64, 0),
    RULE(EXECUTION_PLAN, WORKSPACE_SIZE, CUDNN_TYPE_INT64, 0),
};

static const struct rule *find_rule(const struct rule *table, size_t count,
                                    const struct descriptor *descriptor,
                                    cudnnBackendAttributeName_t name,
                                    cudnnBackendAttributeType_t type)
{
    for (const struct rule *rule = table; rule < table + count; rule++)
        if (rule->owner == descriptor->type && name >= rule->first && name <= rule->last &&
            rule->type == type)
            return rule;
    emulator_refuse("cuDNN: descriptors of type %d have no such attribute as %d of type %d",
                    descriptor->type, name, type);
}

static size_t type_bytes(cudnnBackendAttributeType_t type)
{
    const bool wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR ||
                      type == CUDNN_TYPE_HANDLE || type == LINK;

    return wide ? 8 : type == CUDNN_TYPE_BOOLEAN ? sizeof(bool) : 4;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t descriptorType,
                                           cudnnBackendDescriptor_t *descriptor)
{
    struct descriptor *self = stand_in_allocate(1, sizeof *self);

    self->type = descriptorType;
    *descriptor = self;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor)
{
    expect(descriptor, "a null descriptor is destroyed");
    free(descriptor);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t elementCount, const void *arrayOfElements)
{
    struct descriptor *self = descriptor;
    const struct rule *rule = find_rule(rules, COUNT_OF(rules), self, attributeName, attributeType);

    expect(!self->finalized, "attribute %d is set after finalizing", attributeName);
    expect(elementCount >= 1 && elementCount <= rule->most, "attribute %d is given %d values",
           attributeName, (int)elementCount);
    expect(self->setting_count < MAX_SETTINGS, "an attribute is set twice");

    struct setting *setting = &self->settings[self->setting_count++];

    setting->name = attributeName;
    setting->count = elementCount;
    memcpy(setting->integers, arrayOfElements, elementCount * type_bytes(attributeType));
    expect(attributeType != LINK || ((struct descriptor *)setting->pointers[0])->finalized,
           "attribute %d is a descriptor that is not finalized", attributeName);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor)
{
    struct descriptor *self = descriptor;

    expect(!self->finalized, "a descriptor is finalized twice");

    const cudnnStatus_t status = descriptor_interpret(self);

    self->finalized = status == CUDNN_STATUS_SUCCESS;
    return status;
}

/* Fills one of the caller's descriptors with a part of `whole`. */
static struct descriptor *fill(const struct descriptor *whole, void *part,
                               cudnnBackendDescriptorType_t type)
{
    struct descriptor *self = part;

    expect(self && self->type == type && !self->finalized,
           "results need new descriptors of type %d", type);
    *self = (struct descriptor){.type = type,
                                .finalized = true,
                                .problem = whole->problem,
                                .engine = whole->engine,
                                .turn = whole->turn};
    return self;
}

/* Each engine is offered with its slowest turn, and then its fastest. */
static int64_t suggest(const struct descriptor *heuristics, int64_t most, void **configs)
{
    const int32_t mode = setting_of(heuristics, CUDNN_ATTR_ENGINEHEUR_MODE)->enumerator;
    int64_t count = 0;

    for (int64_t index = 0; index < 2 * engine_count && count < most; index++) {
        if ((int32_t)engines[index / 2].mode != mode)
            continue;

        struct descriptor *config =
            fill(heuristics, configs[count++], CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);

        config->engine = index / 2;
        config->turn = index % 2 == 0 ? 1 : MAX_TURNS;
    }
    return count;
}

static int64_t report(const struct descriptor *self, cudnnBackendAttributeName_t name, int64_t most,
                      void *values)
{
    switch (name) {
    case CUDNN_ATTR_ENGINEHEUR_RESULTS:
        return suggest(self, most, values);
    case CUDNN_ATTR_ENGINECFG_ENGINE:
        fill(self, *(void **)values, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
        return 1;
    case CUDNN_ATTR_ENGINECFG_KNOB_CHOICES:
        fill(self, *(void **)values, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR);
        return 1;
    case CUDNN_ATTR_ENGINE_GLOBAL_INDEX:
        *(int64_t *)values = self->engine;
        return 1;
    case CUDNN_ATTR_ENGINE_NUMERICAL_NOTE:
        *(cudnnBackendNumericalNote_t *)values = engines[self->engine].note;
        return 1;
    case CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE:
        *(cudnnBackendKnobType_t *)values = TURN_KNOB;
        return 1;
    case CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE:
        *(int64_t *)values = self->turn;
        return 1;
    default:
        *(int64_t *)values = plan_workspace_bytes(self);
        return 1;
    }
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t requestedElementCount, int64_t *elementCount,
                                       void *arrayOfElements)
{
    const struct descriptor *self = descriptor;

    find_rule(results, COUNT_OF(results), self, attributeName, attributeType);
    expect(self->finalized, "attribute %d is read before finalizing", attributeName);
    expect(requestedElementCount >= 1, "the stand-in does not answer queries for a count alone");

    *elementCount = report(self, attributeName, requestedElementCount, arrayOfElements);
    return CUDNN_STATUS_SUCCESS;
}
