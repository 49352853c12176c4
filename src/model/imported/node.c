#include "model/imported/node.h"

#include "base/text.h"
#include "model/imported/integers.h"
#include "model/imported/numbers.h"
#include "model/imported/rules/rules.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct rule *rule_for(const struct importer *importer, const struct rule **family)
{
    static const struct rule *const families[] = {
        view_rules,     pointwise_rules, product_rules,    convolution_rules, norm_rules,
        pooling_rules,  joining_rules,   creation_rules,   reduction_rules,   random_rules,
        indexing_rules, loss_rules,      resampling_rules, recurrent_rules};

    for (size_t i = 0; i < COUNT_OF(families); i++) {
        for (const struct rule *rule = *family = families[i]; rule->names; rule++) {
            if (is_op(importer, rule->names))
                return rule;
        }
    }
    return NULL;
}

static int apply_formula(struct importer *importer, const struct rule *rule)
{
    int values[VARIABLE_COUNT] = {0};
    int count = 0;

    for (const char *at = rule->arguments; *at; at += strspn(at, " ")) {
        const size_t length = strcspn(at, "= ");
        char name[32];

        snprintf(name, sizeof name, "%.*s", (int)length, at);
        values[count] = value_argument(importer, name);
        if (!values[count] && at[length] == '=')
            values[count] = NUMBER(strtod(at + length + 1, NULL));
        count++;
        at += strcspn(at, " ");
    }
    return formula(importer, rule->formula, values);
}

static struct shape recorded_shape(const struct importer *importer, size_t output)
{
    const json_t *record = json_array_get(json_object_get(importer->node, "outputs"), output);
    const json_t *extents = json_object_get(record, "shape");
    struct shape shape = {(int)json_array_size(extents)};

    for (int axis = 0; axis < shape.rank; axis++) {
        const json_int_t extent = json_integer_value(json_array_get(extents, (size_t)axis));

        shape.extents[axis] = extent < 0 ? importer->samples : extent;
    }
    return shape;
}

static bool is_empty(struct shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.extents[axis] == 0)
            return true;
    }
    return false;
}

/* The variable that the node writes its result to, or 0 if it makes a new one. */
static int destination_of(struct importer *importer)
{
    const char *op = exported_text(importer->node, "op");

    if (text_ends_with(op, "_") && !text_ends_with(op, "__"))
        return variable_in(importer, argument(importer, "self"));
    return variable_in(importer, argument(importer, "out"));
}

void translate_node(struct importer *importer)
{
    const struct rule *family;

    importer->read_arguments = 0;
    importer->no_grad = json_is_true(json_object_get(importer->node, "no_grad"));
    if (output_count(importer) == 1 && is_empty(recorded_shape(importer, 0))) {
        bind_variable(importer, 0, 0);
        return;
    }
    if (translate_number(importer))
        return;

    const struct rule *rule = rule_for(importer, &family);
    if (!rule)
        import_refuse(importer, "%s", "");

    const int value = integers_fit(importer, rule->translate ? rule->translate(importer)
                                                             : apply_formula(importer, rule));
    const int destination = family == view_rules ? 0 : destination_of(importer);
    if (importer->graph->failed)
        import_escape(importer);
    if (unread_argument(importer))
        import_refuse(importer, "its argument %.80s", unread_argument(importer));

    if (value && destination) {
        variable_write(
            importer,
            importer->no_grad ? variable_create(importer, (struct variable){VARIABLE_DETACHED,
                                                                            .parent = destination})
                              : destination,
            dtype_is_real(output_dtype(importer)) ? value : graph_widen(importer->graph, value));
        bind_variable(importer, 0, destination);
    } else if (value) {
        bind_value(importer, 0, value);
    }
}

void stand_in_for_node(struct importer *importer)
{
    const bool is_number = strcmp(output_dtype(importer), "int") == 0;

    for (size_t i = 0; i < output_count(importer); i++) {
        const struct shape shape = recorded_shape(importer, i);
        const struct variable number = {VARIABLE_NUMBER, .number = importer->samples};

        bind_variable(importer, i,
                      is_number ? variable_create(importer, number)
                      : is_empty(shape)
                          ? 0
                          : variable_of(importer, graph_fill(importer->graph, 0, shape)));
    }
}
