#include "model/imported/features.h"

#include "model/features.h"
#include "model/imported/arguments.h"
#include "model/imported/numbers.h"

#include <string.h>

/* `item` is a list or a mapping of arguments, one argument, or a name among the graph's outputs. */
static void note_reads(json_t *names, json_t *item)
{
    const char *key;
    json_t *inner;

    if (json_is_string(item))
        json_object_set_new(names, json_string_value(item), json_null());
    for (size_t i = 0; i < json_array_size(item); i++)
        note_reads(names, json_array_get(item, i));
    json_object_foreach(item, key, inner) note_reads(names, inner);
}

/* The file does not say what a module returns. That is taken to be the last of its values that is
 * read outside it, or else its last. */
static struct imported_features find_module(const json_t *json, struct feature_search *search)
{
    const json_t *nodes = json_object_get(json, "nodes");
    struct imported_features last = {0};
    json_t *read_outside = json_object();

    note_reads(read_outside, json_object_get(json, "outputs"));
    for (size_t i = json_array_size(nodes); i-- > 0;) {
        const json_t *node = json_array_get(nodes, i);
        const json_t *outputs = json_object_get(node, "outputs");

        if (gives_number(node))
            continue;
        if (!features_match(search, imported_layer_name(node))) {
            note_reads(read_outside, json_object_get(node, "args"));
            continue;
        }
        for (size_t output = 0; output < json_array_size(outputs); output++) {
            const char *name = exported_text(json_array_get(outputs, output), "name");

            if (json_object_get(read_outside, name)) {
                json_decref(read_outside);
                return (struct imported_features){node, name};
            }
            last = last.node ? last : (struct imported_features){node, name};
        }
    }
    json_decref(read_outside);
    return last;
}

static struct imported_features find_pre_logits(const json_t *json)
{
    const json_t *nodes = json_object_get(json, "nodes");

    for (size_t i = json_array_size(nodes); i-- > 0;) {
        const json_t *node = json_array_get(nodes, i);
        const char *op = exported_text(node, "op");
        const char *input =
            exported_text(json_object_get(json_object_get(node, "args"), "input"), "value");

        if (input && (strcmp(op, "linear") == 0 || text_starts_with(op, "conv")))
            return (struct imported_features){node, input};
    }
    return (struct imported_features){0};
}

struct imported_features imported_features_find(const json_t *json, const char *wanted,
                                                struct graph *graph)
{
    struct feature_search search = {wanted};
    struct imported_features found = find_module(json, &search);

    if (!found.node && strcmp(wanted, FEATURES_PRE_LOGITS) == 0)
        found = find_pre_logits(json);
    if (!found.node)
        features_refuse(&search, graph);
    return found;
}

int imported_features_read(struct importer *importer, const char *name, const char *wanted)
{
    const int variable = variable_named(importer, name);
    const int value = variable_read(importer, variable);
    const struct shape shape = shape_of(importer, value);
    const json_t *recorded = json_object_get(importer->variables[variable].record, "shape");
    int batch = NONE;

    /* Where the batch may vary, the file marks its axis, which is not the first in a recurrent
     * layer's state. */
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        if (shape.extents[axis] == importer->samples &&
            (json_integer_value(json_array_get(recorded, (size_t)axis)) < 0 ||
             (axis == 0 && batch == NONE)))
            batch = axis;
    }
    if (batch == NONE)
        import_refuse(importer,
                      "--features: %.160s gives a tensor of shape %s for %d samples, which has no "
                      "axis for them; choose another layer",
                      wanted, shape_text(shape).text, importer->samples);
    return shape.rank > 1 ? move_axis(importer, value, batch, 0)
                          : graph_reshape(importer->graph, value, SHAPE(importer->samples, 1));
}
