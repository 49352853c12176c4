#include "model/imported/integers.h"

#include "model/imported/arguments.h"
#include "model/imported/formula.h"

#include <math.h>
#include <string.h>

#define ARITHMETIC                                                                                 \
    "add|sub|subtract|rsub|mul|multiply|div|divide|floor_divide|remainder|fmod|pow|square|neg|"    \
    "negative|addcmul|arange|diff|"
#define SUMS "sum|cumsum|prod|index_add|index_put|scatter_add|scatter_reduce|"
#define FILLS "masked_fill|index_fill|scatter|pad|constant_pad_nd|"
#define CASTS "to|_to_copy|type_as|copy|fill"

/* A hash, say, would come out quite wrong. */
static void refuse_large_numbers(struct importer *importer)
{
    const char *key;
    json_t *item;

    json_object_foreach(json_object_get(importer->node, "args"), key, item)
    {
        if (fabs(json_number_value(item)) > MAX_EXACT_INTEGER)
            import_refuse(importer, "whole numbers past the limit of 2^24");
    }
}

int integers_fit(struct importer *importer, int value)
{
    static const struct {
        const char *dtype;
        double least;
        double count;
    } narrow[] = {{"uint8", 0, 0x1p8}, {"int8", -0x1p7, 0x1p8}, {"int16", -0x1p15, 0x1p16}};
    const char *dtype = output_dtype(importer);

    if (!value || dtype_is_real(dtype) || !is_op(importer, ARITHMETIC SUMS FILLS CASTS))
        return value;
    if (is_op(importer, ARITHMETIC))
        refuse_large_numbers(importer);
    if (is_op(importer, "sum|cumsum|prod") &&
        dtype_is_real(dtype_of(importer, variable_in(importer, argument(importer, "self")))))
        import_refuse(importer, "a dtype of whole numbers for real ones; convert them first");

    if (strcmp(dtype, "bool") == 0)
        return is_op(importer, CASTS) ? value : COMPUTE("unequal(a, 0)", value);
    if (is_op(importer, FILLS "arange"))
        value = COMPUTE("trunc(a)", value);
    for (size_t i = 0; i < COUNT_OF(narrow); i++) {
        if (strcmp(dtype, narrow[i].dtype) == 0)
            return COMPUTE("a - floor((a - b) / c) * c", graph_widen(importer->graph, value),
                           NUMBER(narrow[i].least), NUMBER(narrow[i].count));
    }
    return value;
}
