#include "model/imported/numbers.h"

#include "model/imported/arguments.h"
#include "model/imported/formula.h"

#include <string.h>

static const char *const formulas[][2] = {
    {"add", "a + b"},
    {"sub", "a - b"},
    {"mul", "a * b"},
    {"truediv", "a / b"},
    {"floordiv", "floor(a / b)"},
    {"mod", "a - floor(a / b) * b"},
    {"pow", "pow(a, b)"},
    {"neg", "-a"},
    {"pos|sym_float", "a"},
    {"abs", "abs(a)"},
    {"trunc|sym_int", "trunc(a)"},
    {"floor", "floor(a)"},
    {"ceil", "-floor(-a)"},
    {"sym_sqrt|_sym_sqrt", "sqrt(a)"},
    {"sym_max|or_", "maximum(a, b)"},
    {"sym_min|and_", "minimum(a, b)"},
    {"sym_not", "1 - a"},
    {"eq", "equal(a, b)"},
    {"ne", "unequal(a, b)"},
    {"lt", "a < b"},
    {"gt", "a > b"},
    {"le", "at_most(a, b)"},
    {"ge", "at_most(b, a)"},
};

static double number_of(struct importer *importer)
{
    const char *op = exported_text(importer->node, "op");
    const char *name = strrchr(op, '.') ? strrchr(op, '.') + 1 : op;
    int values[2] = {0};
    int count = 0;
    const char *key;
    json_t *item;

    if (is_op(importer, "sym_size|sym_numel")) {
        const struct shape shape = shape_of(importer, input_of(importer));

        return (double)(is_op(importer, "sym_numel")
                            ? shape_count(&shape)
                            : shape.extents[axis_of(importer, integer_argument(importer, "dim", 0),
                                                    shape.rank)]);
    }

    for (size_t i = 0; i < COUNT_OF(formulas); i++) {
        if (!name_is_among(name, strlen(name), formulas[i][0]))
            continue;
        json_object_foreach(json_object_get(importer->node, "args"), key, item)
        {
            if (count < 2)
                values[count++] = NUMBER(number_argument(importer, key, 0));
        }

        /* The graph folds constants, in fp64. */
        const int result = formula(importer, formulas[i][1], values);
        shape_of(importer, result);
        return graph_constant(importer->graph, result);
    }
    import_refuse(importer, "a Python number that depends on the data");
}

bool gives_number(const json_t *node)
{
    const char *dtype = json_string_value(
        json_object_get(json_array_get(json_object_get(node, "outputs"), 0), "dtype"));

    return dtype && name_is_among(dtype, strlen(dtype), "int|float|boolean");
}

bool translate_number(struct importer *importer)
{
    if (!gives_number(importer->node))
        return false;
    bind_variable(importer, 0,
                  variable_create(
                      importer, (struct variable){VARIABLE_NUMBER, .number = number_of(importer)}));
    return true;
}
