/* Graphs of matrix products, functions, reductions and reshapings: reading them from their
 * descriptors, and computing them a step at a time. Nothing here knows what attention is. */
#include "cuda/cudnn/stand_in.h"

enum {
    ROWS = HEIGHT,
    COLUMNS = WIDTH
};

#define OPERATION(name) CUDNN_BACKEND_OPERATION_##name##_DESCRIPTOR

static const struct descriptor *linked(const struct descriptor *self,
                                       cudnnBackendAttributeName_t name)
{
    const struct setting *setting = find_setting(self, name);

    return setting ? setting->pointers[0] : NULL;
}

static void check_extents(const struct step *step)
{
    const int64_t *first = step->tensors[PORT_FIRST].dimensions;
    const int64_t *second = step->tensors[PORT_SECOND].dimensions;
    const int64_t *result = step->tensors[PORT_RESULT].dimensions;

    if (step->type == OPERATION(RESHAPE))
        expect(tensor_span(&step->tensors[PORT_FIRST]) == tensor_span(&step->tensors[PORT_RESULT]),
               "a reshaping changes the memory that a tensor spans");
    if (step->type == OPERATION(MATMUL))
        expect(first[N] == result[N] && second[N] == result[N] && first[C] == result[C] &&
                   result[C] % second[C] == 0 && first[ROWS] == result[ROWS] &&
                   first[COLUMNS] == second[ROWS] && second[COLUMNS] == result[COLUMNS],
               "a product's matrices do not match");

    for (int axis = 0; axis < AXES; axis++) {
        if (step->type == OPERATION(REDUCTION))
            expect(first[axis] % result[axis] == 0, "a reduction's extents do not match");
        for (enum port port = 0; port < PORT_RESULT && step->type == OPERATION(POINTWISE); port++)
            expect(step->tensors[port].dimensions[axis] <= 1 ||
                       step->tensors[port].dimensions[axis] == result[axis],
                   "a function's extents do not match");
    }
}

/* `ports` has the attribute for each tensor, or 0. */
static void read_step(struct descriptor *self, const struct descriptor *settings,
                      const cudnnBackendAttributeName_t ports[PORTS])
{
    if (settings)
        self->step = settings->step;
    self->step.type = self->type;
    for (enum port port = 0; port < PORTS; port++)
        if (ports[port] && linked(self, ports[port]))
            self->step.tensors[port] = linked(self, ports[port])->tensor;
    expect(self->step.tensors[PORT_FIRST].alignment && self->step.tensors[PORT_RESULT].alignment,
           "an operation lacks its input or its result");
    check_extents(&self->step);
}

bool step_interpret(struct descriptor *descriptor)
{
#define NAME(name) CUDNN_ATTR_OPERATION_##name
#define READ(settings, ...)                                                                        \
    read_step(descriptor, settings, (const cudnnBackendAttributeName_t[PORTS]){__VA_ARGS__})
#define SETTINGS(name) setting_of(descriptor, NAME(name))->pointers[0]

    struct step *step = &descriptor->step;

    switch (descriptor->type) {
    case CUDNN_BACKEND_POINTWISE_DESCRIPTOR:
        step->mode = setting_of(descriptor, CUDNN_ATTR_POINTWISE_MODE)->enumerator;
        if (step->mode == CUDNN_POINTWISE_GEN_INDEX)
            step->axis = setting_of(descriptor, CUDNN_ATTR_POINTWISE_AXIS)->integers[0];
        return true;
    case CUDNN_BACKEND_REDUCTION_DESCRIPTOR:
        step->mode = setting_of(descriptor, CUDNN_ATTR_REDUCTION_OPERATOR)->enumerator;
        return step->mode == CUDNN_REDUCE_TENSOR_ADD || step->mode == CUDNN_REDUCE_TENSOR_MAX;
    case CUDNN_BACKEND_MATMUL_DESCRIPTOR:
        return setting_of(descriptor, CUDNN_ATTR_MATMUL_COMP_TYPE)->enumerator == CUDNN_DATA_FLOAT;
    case OPERATION(POINTWISE):
        READ(SETTINGS(POINTWISE_PW_DESCRIPTOR), NAME(POINTWISE_XDESC), NAME(POINTWISE_BDESC),
             NAME(POINTWISE_TDESC), NAME(POINTWISE_YDESC));
        return true;
    case OPERATION(REDUCTION):
        READ(SETTINGS(REDUCTION_DESC), NAME(REDUCTION_XDESC), 0, 0, NAME(REDUCTION_YDESC));
        return true;
    case OPERATION(MATMUL):
        READ(SETTINGS(MATMUL_DESC), NAME(MATMUL_ADESC), NAME(MATMUL_BDESC), 0, NAME(MATMUL_CDESC));
        return true;
    case OPERATION(RESHAPE):
        READ(NULL, NAME(RESHAPE_XDESC), 0, 0, NAME(RESHAPE_YDESC));
        return true;
    default:
        return false;
    }
}

/* The step before `end` that makes the tensor, or -1. */
static int maker_of(const struct steps *steps, int end, const struct tensor *tensor)
{
    while (end-- > 0 && steps->list[end].tensors[PORT_RESULT].id != tensor->id)
        continue;
    return end;
}

const struct steps *steps_interpret(const struct descriptor *graph)
{
    static struct kept {
        struct steps steps;
        struct kept *next;
    } * all;
    const struct setting *ops = setting_of(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS);
    struct kept *kept = stand_in_allocate(1, sizeof *kept);
    struct steps *steps = &kept->steps;

    kept->next = all;
    all = kept;
    for (; steps->count < ops->count; steps->count++) {
        const struct step *step = &((const struct descriptor *)ops->pointers[steps->count])->step;

        expect(step->tensors[PORT_RESULT].alignment, "a graph has something that is no operation");
        expect(maker_of(steps, steps->count, &step->tensors[PORT_RESULT]) < 0,
               "two results share an id");
        for (enum port port = 0; port < PORT_RESULT; port++)
            expect(!step->tensors[port].is_virtual ||
                       maker_of(steps, steps->count, &step->tensors[port]) >= 0,
                   "a virtual tensor is read before it is made");
        steps->list[steps->count] = *step;
    }
    return steps;
}

int64_t plan_workspace_bytes(const struct descriptor *plan)
{
    const struct steps *steps = stand_in_fusion_is("atomic") ? NULL : plan->problem.steps;
    int64_t kept = 0;

    for (int index = 0; steps && index < steps->count && kept == 0; index++)
        if (steps->list[index].type == OPERATION(RESHAPE))
            kept = tensor_span(&steps->list[index].tensors[PORT_RESULT]);
    return engines[plan->engine].workspace_bytes + kept * (int64_t)sizeof(uint16_t);
}

/* A tensor with its memory. */
struct array {
    const struct tensor *tensor;
    void *memory;
};

/* A tensor with fewer heads than `extents` serves neighbouring ones with each, and an axis of one
 * serves all. */
static int64_t offset_of(const struct array *array, const int64_t *extents, const int64_t *at)
{
    const struct tensor *tensor = array->tensor;
    int64_t offset = 0;

    for (int axis = 0; axis < AXES; axis++)
        offset += at[axis] * tensor->dimensions[axis] / extents[axis] * tensor->strides[axis];
    return offset;
}

/* The matrix of the sample and the head in `at`, repeated to fill `extents`. */
static struct matrix load(const struct array *array, const int64_t *extents, const int64_t *at)
{
    const struct tensor *tensor = array->tensor;
    const struct matrix matrix = matrix_create(extents[ROWS], extents[COLUMNS]);

    if (!array->memory)
        return matrix;

    const int64_t first = offset_of(array, extents, at);
    const int64_t down = tensor->dimensions[ROWS] > 1 ? tensor->strides[ROWS] : 0;
    const int64_t across = tensor->dimensions[COLUMNS] > 1 ? tensor->strides[COLUMNS] : 0;

    for (int64_t row = 0; row < matrix.rows; row++)
        for (int64_t column = 0; column < matrix.columns; column++)
            matrix.values[row * matrix.columns + column] =
                number_load(array->memory, tensor->element, first + row * down + column * across);
    return matrix;
}

/* Frees the matrix. */
static void store(const struct array *array, const int64_t *at, struct matrix matrix)
{
    const struct tensor *tensor = array->tensor;
    const int64_t first = offset_of(array, tensor->dimensions, at);

    for (int64_t row = 0; row < matrix.rows; row++)
        for (int64_t column = 0; column < matrix.columns; column++)
            number_store(array->memory, tensor->element,
                         first + row * tensor->strides[ROWS] + column * tensor->strides[COLUMNS],
                         matrix.values[row * matrix.columns + column]);
    free(matrix.values);
}

static float apply(int32_t mode, float x, float b, float test, int64_t place)
{
    switch (mode) {
    case CUDNN_POINTWISE_ADD:
        return x + b;
    case CUDNN_POINTWISE_SUB:
        return x - b;
    case CUDNN_POINTWISE_MUL:
        return x * b;
    case CUDNN_POINTWISE_DIV:
        return x / b;
    case CUDNN_POINTWISE_EXP:
        return expf(x);
    case CUDNN_POINTWISE_LOG:
        return logf(x);
    case CUDNN_POINTWISE_GEN_INDEX:
        return (float)place;
    case CUDNN_POINTWISE_CMP_GE:
        return x >= b ? 1 : 0;
    case CUDNN_POINTWISE_BINARY_SELECT:
        return test != 0 ? x : b;
    default:
        emulator_refuse("cuDNN: the stand-in has no function %d", mode);
    }
}

static struct matrix map(const struct step *step, const struct array *arrays, const int64_t *at)
{
    const int64_t *extents = step->tensors[PORT_RESULT].dimensions;
    const struct matrix x = load(&arrays[PORT_FIRST], extents, at);
    const struct matrix b = load(&arrays[PORT_SECOND], extents, at);
    const struct matrix test = load(&arrays[PORT_TEST], extents, at);

    for (int64_t row = 0, index = 0; row < x.rows; row++) {
        for (int64_t column = 0; column < x.columns; column++, index++) {
            const int64_t places[AXES] = {at[N], at[C], row, column};

            x.values[index] = apply(step->mode, x.values[index], b.values[index],
                                    test.values[index], places[step->axis]);
        }
    }
    free(b.values);
    free(test.values);
    return x;
}

static struct matrix reduce(const struct step *step, const struct array *from, const int64_t *at)
{
    const int64_t *whole = from->tensor->dimensions;
    const int64_t *left = step->tensors[PORT_RESULT].dimensions;
    const int64_t group = whole[C] / left[C];
    const bool sums = step->mode == CUDNN_REDUCE_TENSOR_ADD;
    const struct matrix result = matrix_create(left[ROWS], left[COLUMNS]);

    expect(whole[N] == left[N] && whole[ROWS] == left[ROWS], "the stand-in keeps samples and rows");
    for (int64_t index = 0; !sums && index < result.rows * result.columns; index++)
        result.values[index] = -INFINITY;

    for (int64_t head = at[C] * group; head < (at[C] + 1) * group; head++) {
        const struct matrix x = load(from, whole, (const int64_t[AXES]){at[N], head});

        for (int64_t index = 0; index < x.rows * x.columns; index++) {
            float *to = &result.values[index / (x.columns / result.columns)];

            *to = sums ? *to + x.values[index] : fmaxf(*to, x.values[index]);
        }
        free(x.values);
    }
    return result;
}

static struct matrix multiply(const struct array *arrays, const int64_t *at, int64_t turn)
{
    const int64_t *left = arrays[PORT_FIRST].tensor->dimensions;
    const int64_t *right = arrays[PORT_SECOND].tensor->dimensions;
    const int64_t repeated[AXES] = {left[N], left[C], right[ROWS], right[COLUMNS]};
    const struct matrix product = matrix_multiply(load(&arrays[PORT_FIRST], left, at),
                                                  load(&arrays[PORT_SECOND], repeated, at), turn);

    if (stand_in_fusion_is("wrong"))
        memset(product.values, 0, (size_t)product.columns * sizeof(float));
    return product;
}

/* A reshaping only takes another view of the same memory. */
static void compute_step(const struct step *step, const struct array *arrays, int64_t turn)
{
    const struct array *result = &arrays[PORT_RESULT];
    const struct tensor *tensor = result->tensor;
    struct tensor view = *tensor;
    int64_t at[AXES] = {0};

    view.element = step->tensors[PORT_FIRST].element;
    for (at[N] = 0; at[N] < tensor->dimensions[N]; at[N]++) {
        for (at[C] = 0; at[C] < tensor->dimensions[C]; at[C]++) {
            if (step->type == OPERATION(POINTWISE))
                store(result, at, map(step, arrays, at));
            else if (step->type == OPERATION(REDUCTION))
                store(result, at, reduce(step, &arrays[PORT_FIRST], at));
            else if (step->type == OPERATION(MATMUL))
                store(result, at, multiply(arrays, at, turn));
            else
                store(result, at,
                      load(&(struct array){&view, arrays[PORT_FIRST].memory}, view.dimensions, at));
        }
    }
}

void steps_compute(const struct job *job, int64_t turn)
{
    const struct steps *steps = job->problem.steps;
    void *virtuals[MAX_STEPS] = {0};

    for (int index = 0; index < steps->count; index++) {
        const struct step *step = &steps->list[index];
        struct array arrays[PORTS];

        if (step->tensors[PORT_RESULT].is_virtual)
            virtuals[index] =
                stand_in_allocate((size_t)tensor_span(&step->tensors[PORT_RESULT]), sizeof(float));
        for (enum port port = 0; port < PORTS; port++) {
            const struct tensor *tensor = &step->tensors[port];

            arrays[port] = (struct array){tensor, job->step_memory[index][port]};
            if (tensor->is_by_value)
                arrays[port].memory = (void *)&job->step_scalars[index][port];
            if (tensor->is_virtual)
                arrays[port].memory = virtuals[maker_of(steps, index + 1, tensor)];
        }
        compute_step(step, arrays, turn);
    }
    for (int index = 0; index < steps->count; index++)
        free(virtuals[index]);
}
