#include "model/imported/arguments.h"

#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* These change no value. */
#define IDLE_ARGUMENTS                                                                             \
    "device|layout|pin_memory|memory_format|non_blocking|copy|cudnn_enabled|cudnn_enable|"         \
    "implicit|"                                                                                    \
    "sparse_grad|sparse|half_to_float|dtype|sorted|stable"

bool name_is_among(const char *name, size_t length, const char *names)
{
    for (size_t own = strcspn(names, "|"); *names; own = strcspn(names, "|")) {
        if (own == length && strncmp(names, name, length) == 0)
            return true;
        names += own + (names[own] == '|');
    }
    return false;
}

const json_t *argument(struct importer *importer, const char *name)
{
    const char *key;
    json_t *item;
    int place = 0;

    json_object_foreach(json_object_get(importer->node, "args"), key, item)
    {
        if (place < 64 &&
            (strcmp(name, "self") == 0 ? place == 0 : name_is_among(key, strlen(key), name))) {
            importer->read_arguments |= UINT64_C(1) << place;
            return json_is_null(item) ? NULL : item;
        }
        place++;
    }
    return NULL;
}

const char *unread_argument(const struct importer *importer)
{
    const char *key;
    json_t *item;
    int place = 0;

    json_object_foreach(json_object_get(importer->node, "args"), key, item)
    {
        if ((place >= 64 || !(importer->read_arguments >> place & 1)) && !json_is_null(item) &&
            !name_is_among(key, strlen(key), IDLE_ARGUMENTS))
            return key;
        place++;
    }
    return NULL;
}

int variable_named(struct importer *importer, const char *name)
{
    const json_t *known = json_object_get(importer->names, name);

    return known ? (int)json_integer_value(known) : importer->load(importer, name);
}

int variable_in(struct importer *importer, const json_t *item)
{
    const char *name = exported_text(item, "value");

    if (!item || json_is_null(item))
        return 0;
    if (name)
        return variable_named(importer, name);
    return variable_create(importer,
                           (struct variable){VARIABLE_NUMBER, .number = number_in(importer, item)});
}

int value_in(struct importer *importer, const json_t *item)
{
    int variable = variable_in(importer, item);

    if (variable && importer->no_grad)
        variable =
            variable_create(importer, (struct variable){VARIABLE_DETACHED, .parent = variable});
    return variable_read(importer, variable);
}

double number_in(struct importer *importer, const json_t *item)
{
    const char *special = exported_text(item, "float");

    if (json_is_number(item) || json_is_boolean(item))
        return json_is_boolean(item) ? json_is_true(item) : json_number_value(item);
    if (special)
        return strtod(special, NULL);

    const int variable = json_object_get(item, "value") ? variable_in(importer, item) : 0;
    if (!variable || importer->variables[variable].kind != VARIABLE_NUMBER)
        import_refuse(importer, "something else where it takes a number");
    return importer->variables[variable].number;
}

int value_argument(struct importer *importer, const char *name)
{
    return value_in(importer, argument(importer, name));
}

double number_argument(struct importer *importer, const char *name, double fallback)
{
    const json_t *item = argument(importer, name);

    return item ? number_in(importer, item) : fallback;
}

const char *text_argument(struct importer *importer, const char *name, const char *fallback)
{
    const json_t *item = argument(importer, name);

    return json_is_string(item) ? json_string_value(item) : fallback;
}

static int64_t limited(double number)
{
    return (int64_t)fmax(fmin(number, INT32_MAX), -INT32_MAX);
}

int64_t integer_argument(struct importer *importer, const char *name, int64_t fallback)
{
    return limited(number_argument(importer, name, (double)fallback));
}

struct shape integers_argument(struct importer *importer, const char *name)
{
    const json_t *list = argument(importer, name);
    struct shape shape = {0};

    if (list && !json_is_array(list))
        return SHAPE(limited(number_in(importer, list)));
    for (size_t i = 0; i < json_array_size(list); i++)
        shape = shape_insert(importer, shape, shape.rank,
                             limited(number_in(importer, json_array_get(list, i))));
    return shape;
}

struct shape each_axis_argument(struct importer *importer, const char *name, int count,
                                int64_t least, struct shape fallback)
{
    struct shape given = integers_argument(importer, name);

    given = given.rank > 0 ? given : fallback;
    for (int axis = 0; axis < count; axis++) {
        given.extents[axis] = given.extents[given.rank == 1 ? 0 : axis];
        if ((given.rank != 1 && given.rank != count) || given.extents[axis] < least ||
            given.extents[axis] > 1 << 24)
            import_refuse(importer, "%s=%s", name, shape_text(given).text);
    }
    given.rank = count;
    return given;
}

bool is_op(const struct importer *importer, const char *names)
{
    const char *op = exported_text(importer->node, "op");
    const bool in_place = text_ends_with(op, "_") && !text_ends_with(op, "__");

    return name_is_among(op, strlen(op) - in_place, names);
}

static const json_t *output_record(const struct importer *importer, size_t output)
{
    return json_array_get(json_object_get(importer->node, "outputs"), output);
}

static const char *dtype_in(const json_t *record)
{
    return record ? exported_text(record, "dtype") : "float32";
}

const char *dtype_of(const struct importer *importer, int variable)
{
    return variable && importer->variables[variable].dtype ? importer->variables[variable].dtype
                                                           : "float32";
}

const char *output_dtype(const struct importer *importer)
{
    return dtype_in(output_record(importer, 0));
}

bool dtype_is_real(const char *dtype)
{
    return strstr(dtype, "float") != NULL;
}

bool has_output_strides(const struct importer *importer, int variable)
{
    const json_t *record = variable ? importer->variables[variable].record : NULL;

    return !record || json_equal(json_object_get(record, "strides"),
                                 json_object_get(output_record(importer, 0), "strides"));
}

size_t output_count(const struct importer *importer)
{
    return json_array_size(json_object_get(importer->node, "outputs"));
}

/* What PyTorch found is the best check of a rule. */
static void check_shape(struct importer *importer, const json_t *record, struct shape shape)
{
    const json_t *extents = json_object_get(record, "shape");
    bool agrees = json_array_size(extents) == (size_t)shape.rank;

    for (int axis = 0; agrees && axis < shape.rank; axis++) {
        const json_int_t extent = json_integer_value(json_array_get(extents, (size_t)axis));

        agrees = extent < 0 || extent == shape.extents[axis];
    }
    if (!agrees) {
        graph_fail(importer->graph,
                   "its result has the shape %s, and not the one that PyTorch recorded",
                   shape_text(shape).text);
        import_escape(importer);
    }
}

void bind_record(struct importer *importer, const json_t *record, int variable)
{
    if (!record)
        return;
    if (strstr(dtype_in(record), "complex"))
        import_refuse(importer, "complex numbers");
    if (variable) {
        check_shape(importer, record, shape_of(importer, variable_read(importer, variable)));
        importer->variables[variable].record = record;
        importer->variables[variable].dtype = dtype_in(record);
    }
    if (json_object_set_new(importer->names, exported_text(record, "name"),
                            json_integer(variable)) < 0)
        import_refuse(importer, "no memory for its result's name");
}

void bind_variable(struct importer *importer, size_t output, int variable)
{
    bind_record(importer, output_record(importer, output), variable);
}

/* Whole numbers and truth values are kept in fp32, whatever the precision. */
void bind_value(struct importer *importer, size_t output, int value)
{
    struct graph *graph = importer->graph;
    const enum element element = graph_element(graph, value);

    shape_of(importer, value);
    if (!dtype_is_real(dtype_in(output_record(importer, output))) &&
        (element == ELEMENT_BF16 || element == ELEMENT_F16))
        value = graph_copy(graph, value, ELEMENT_F32);
    bind_variable(importer, output, variable_of(importer, value));
}
