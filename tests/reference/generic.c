/* The generic operations, but for random numbers, which are beside dropout. */
#include "reference/reference.h"

#include "backend/functions_double.h"

#define EVALUATE(name, arguments, value, da, db, dc)                                               \
    static double evaluate_##name(int expression, real a, real b, real c, real y, real g)          \
    {                                                                                              \
        (void)a, (void)b, (void)c, (void)y, (void)g;                                               \
        return (double[]){value, da, db, dc}[expression];                                          \
    }
#define EVALUATOR(name, ...) evaluate_##name,

EACH_FUNCTION(EVALUATE)

static double evaluate(const struct map_step *step, const double *registers)
{
    static double (*const evaluators[])(int, real, real, real, real,
                                        real) = {EACH_FUNCTION(EVALUATOR)};
    const uint8_t *from = step->registers;

    return evaluators[step->function](step->expression, registers[from[VARIABLE_A]],
                                      registers[from[VARIABLE_B]], registers[from[VARIABLE_C]],
                                      registers[from[VARIABLE_Y]], registers[from[VARIABLE_G]]);
}

int64_t reference_place(const struct view *view, int64_t index)
{
    int64_t place = 0;

    for (int axis = view->shape.rank - 1; axis >= 0; axis--) {
        place += index % view->shape.extents[axis] * view->strides[axis];
        index /= view->shape.extents[axis];
    }
    return place;
}

static double *element_of(const struct reference_call *call, enum op_role role, int64_t index)
{
    return call->at[role] + reference_place(call->op->operands[role].view, index);
}

static const int64_t *extents_of(const struct reference_call *call, enum op_role role)
{
    return call->op->operands[role].view->shape.extents;
}

static int64_t count_of(const struct reference_call *call, enum op_role role)
{
    return shape_count(&call->op->operands[role].view->shape);
}

static double mapped(const struct reference_call *call, int64_t e)
{
    const struct op_map *map = &call->op->map;
    double registers[MAP_REGISTERS] = {0};

    for (int i = 0; i < map->constant_count; i++)
        registers[MAP_FIRST_CONSTANT + i] = map->constants[i];
    for (int i = 0; i < map->argument_count; i++)
        registers[i] = *element_of(call, ROLE_ARGUMENT + i, e);
    for (int i = 0; i < map->step_count; i++)
        registers[MAP_FIRST_STEP + i] = evaluate(&map->steps[i], registers);
    return registers[MAP_FIRST_STEP + map->step_count - 1];
}

void reference_map(const struct reference_call *call)
{
    for (int64_t e = 0; e < count_of(call, ROLE_Y); e++)
        *element_of(call, ROLE_Y, e) = mapped(call, e);
}

void reference_reduce(const struct reference_call *call)
{
    const int64_t length = extents_of(call, ROLE_X)[1];
    const int64_t inner = extents_of(call, ROLE_X)[2];

    for (int64_t e = 0; e < count_of(call, ROLE_Y); e++) {
        double results[] = {[REDUCE_SUM] = 0, [REDUCE_MAX] = 0, [REDUCE_ARGMAX] = 0};

        for (int64_t i = 0; i < length; i++) {
            const int64_t place = (e / inner * length + i) * inner + e % inner;
            const double x = call->at[ROLE_X] ? call->at[ROLE_X][place] : mapped(call, place);

            results[REDUCE_SUM] += x;
            if (i == 0 || (!isnan(results[REDUCE_MAX]) && !(x <= results[REDUCE_MAX]))) {
                results[REDUCE_MAX] = x;
                results[REDUCE_ARGMAX] = (double)i;
            }
        }
        call->at[ROLE_Y][e] = results[call->op->reduction];
    }
}

void reference_cumsum(const struct reference_call *call)
{
    const int64_t length = extents_of(call, ROLE_X)[1];
    const int64_t inner = extents_of(call, ROLE_X)[2];
    double *y = call->at[ROLE_Y];

    for (int64_t e = 0; e < count_of(call, ROLE_Y); e++)
        y[e] = call->at[ROLE_X][e] + (e / inner % length > 0 ? y[e - inner] : 0);
}

/* The element of that operand which element `e` of INDEX names, or NULL. */
static double *indexed(const struct reference_call *call, enum op_role role, int64_t e)
{
    const int64_t *extents = extents_of(call, role);
    const int64_t outer = e / extents[2] / extents_of(call, ROLE_INDEX)[1];
    const double index = *element_of(call, ROLE_INDEX, e);

    if (!(index >= 0 && index < (double)extents[1]))
        return NULL;
    return call->at[role] + (outer * extents[1] + (int64_t)index) * extents[2] + e % extents[2];
}

void reference_gather(const struct reference_call *call)
{
    for (int64_t e = 0; e < count_of(call, ROLE_Y); e++) {
        const double *x = indexed(call, ROLE_X, e);

        call->at[ROLE_Y][e] = x ? *x : NAN;
    }
}

void reference_scatter(const struct reference_call *call)
{
    for (int64_t e = 0; e < count_of(call, ROLE_Y) && !call->op->adds; e++)
        call->at[ROLE_Y][e] = 0;
    for (int64_t e = 0; e < count_of(call, ROLE_X); e++) {
        double *y = indexed(call, ROLE_Y, e);

        if (y)
            *y += call->at[ROLE_X][e];
    }
}

void reference_matmul(const struct reference_call *call)
{
    const struct view *left = call->op->operands[ROLE_ARGUMENT].view;
    const struct view *right = call->op->operands[ROLE_ARGUMENT + 1].view;
    const int64_t rows = left->shape.extents[2];
    const int64_t depth = left->shape.extents[3];
    const int64_t columns = right->shape.extents[3];

    for (int64_t e = 0; e < count_of(call, ROLE_Y); e++) {
        const double *row = element_of(call, ROLE_ARGUMENT, e / columns * depth);
        const double *column =
            element_of(call, ROLE_ARGUMENT + 1, e / columns / rows * depth * columns + e % columns);
        double sum = 0;

        for (int64_t k = 0; k < depth; k++)
            sum += row[k * left->strides[3]] * column[k * right->strides[2]];
        call->at[ROLE_Y][e] = sum;
    }
}

void reference_softmax(const struct reference_call *call)
{
    const int64_t length = extents_of(call, ROLE_Y)[1];

    for (int64_t first = 0; first < count_of(call, ROLE_Y); first += length) {
        const double *x = call->at[ROLE_X] + first;
        double largest = -INFINITY;
        double sum = 0;

        for (int64_t i = 0; i < length; i++)
            largest = isnan(x[i]) || x[i] > largest ? x[i] : largest;
        for (int64_t i = 0; i < length; i++)
            sum += exp(x[i] - largest);
        for (int64_t i = 0; i < length; i++)
            call->at[ROLE_Y][first + i] =
                call->op->clear && largest == -INFINITY ? 0 : exp(x[i] - largest) / sum;
    }
}

void reference_softmax_back(const struct reference_call *call)
{
    const int64_t length = extents_of(call, ROLE_Y)[1];
    double *const *at = call->at;

    for (int64_t first = 0; first < count_of(call, ROLE_Y); first += length) {
        double dot = 0;

        for (int64_t i = first; i < first + length; i++)
            dot += at[ROLE_Y][i] * at[ROLE_DY][i];
        for (int64_t i = first; i < first + length; i++)
            at[ROLE_DX][i] = at[ROLE_Y][i] * (at[ROLE_DY][i] - dot);
    }
}
