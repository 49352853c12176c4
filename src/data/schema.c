#include "data/schema.h"

#include "base/memory.h"
#include "base/text.h"
#include "data/read/classes.h"
#include "data/shard.h"
#include "data/table/encoder.h"
#include "data/tokens/unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int set_schema_name(struct set_schema *schema, const char *class_names, const char *column_names,
                    struct error *error)
{
    if (class_names && !(schema->class_names = text_format(error, "%s", class_names)))
        return -1;
    if (column_names && !(schema->column_names = text_format(error, "%s", column_names)))
        return -1;
    return 0;
}

void set_schema_release(struct set_schema *schema)
{
    free(schema->class_names);
    free(schema->column_names);
    free(schema->characters);
    free(schema->target_column);
    if (schema->rules)
        column_types_clear(schema->rules);
    free(schema->rules);
    scale_release(&schema->scales[DATA_INPUTS]);
    scale_release(&schema->scales[DATA_TARGETS]);
}

int set_schema_target_columns(const struct set_schema *schema, struct name_list *names,
                              struct error *error)
{
    if (schema->target_column)
        return names_add(names, schema->target_column, error);

    json_t *list =
        schema->facts.shape.target == TARGET_CLASS ? NULL : classes_parse(schema->class_names);
    int result = 0;

    for (size_t i = 0; result == 0 && json_is_string(json_array_get(list, i)); i++)
        result = names_add(names, json_string_value(json_array_get(list, i)), error);
    json_decref(list);
    return result;
}

static json_t *describe_patch(const struct set_facts *facts)
{
    const struct sample_shape *shape = &facts->shape;
    json_t *names = json_array();

    for (int axis = 0; axis < SET_MAX_AXES; axis++) {
        if (json_array_append_new(names, json_string(facts->dimensions[axis].name)) < 0)
            json_array_append_new(names, json_string(""));
    }
    return json_pack("{si si sb sb sb sb so}", "dimensions", sample_spatial_rank(shape), "depth",
                     sample_depth(shape), "dense_target", sample_is_dense(shape), "is_whole",
                     facts->is_one_patch, "from_bytes", shape->from_bytes, "lacks_background",
                     shape->lacks_background, "axis_names", names);
}

/* How the inputs are stored only matters where the config says how to read them. */
static json_t *describe_samples(const struct set_schema *schema)
{
    const struct sample_shape *shape = &schema->facts.shape;
    const bool is_told =
        schema->options.shape_rank > 0 || schema->options.channels != CHANNELS_AUTO;
    json_t *stored = is_told ? json_array() : NULL;

    for (int axis = 0; stored && axis < schema->row_shape.rank; axis++)
        json_array_append_new(stored, json_integer(schema->row_shape.extents[axis]));

    json_t *whole = json_pack(
        "{si si si ss sb ss si si so* so* so* so* so*}", "height", sample_height(shape), "width",
        sample_width(shape), "channels", sample_channels(shape), "element",
        sample_element(shape) == ELEMENT_U8 ? "uint8" : "float32", "encoded", schema->facts.encoded,
        "target", target_kind_names[shape->target], "outputs", shape->outputs, "first_label",
        schema->first_label, "stored_shape", stored, "class_names",
        classes_parse(schema->class_names), "column_names", classes_parse(schema->column_names),
        "input_ranges", scale_write(&schema->scales[DATA_INPUTS]), "target_ranges",
        scale_write(&schema->scales[DATA_TARGETS]));
    if (schema->facts.has_axes)
        json_object_set_new(whole, "patch", describe_patch(&schema->facts));
    if (schema->is_matlab)
        json_object_set_new(whole, "matlab", json_true());
    if (schema->target_column)
        json_object_set_new(whole, "target_column", json_string(schema->target_column));
    if (schema->rules &&
        json_object_set_new(whole, "table", column_types_write(schema->rules, NULL, 0, true)) < 0) {
        json_decref(whole);
        return NULL;
    }
    return whole;
}

char *set_schema_write(const struct set_schema *schema, struct error *error)
{
    json_t *whole = sample_has_tokens(&schema->facts.shape)
                        ? tokens_describe(&schema->facts, schema->characters)
                        : describe_samples(schema);
    char *text = json_dumps(whole, 0);

    json_decref(whole);
    if (!text)
        error_describe(error, STINT_FAILED, "out of memory for the description of the data");
    return text;
}

static bool is_sound(const struct set_facts *facts)
{
    const struct sample_shape *shape = &facts->shape;
    const int least_side = facts->encoded ? 0 : 1;

    return sample_height(shape) >= least_side && sample_width(shape) >= least_side &&
           sample_channels(shape) >= 1 &&
           (double)sample_height(shape) * sample_width(shape) * sample_channels(shape) <=
               3.0 * SET_MAX_SAMPLE_VALUES &&
           shape->outputs >= 1 && shape->outputs <= SET_MAX_CLASSES;
}

static bool take_patch(struct set_facts *facts, json_t *patch)
{
    struct sample_shape *shape = &facts->shape;
    int rank;
    int depth;
    int is_dense;
    int is_whole;
    int from_bytes;

    if (json_unpack(patch, "{si si sb sb sb}", "dimensions", &rank, "depth", &depth, "dense_target",
                    &is_dense, "is_whole", &is_whole, "from_bytes", &from_bytes) != 0 ||
        rank < 1 || rank > 3 || depth < 1 ||
        (double)depth * (double)sample_input_bytes(shape) > 4.0 * SET_MAX_SAMPLE_VALUES)
        return false;

    sample_set_spatial_input(shape, rank,
                             (int64_t[]){depth, sample_height(shape), sample_width(shape)},
                             sample_channels(shape));
    if (is_dense)
        sample_set_dense_target(shape, shape->target, shape->outputs);
    for (size_t axis = 0; axis < SET_MAX_AXES; axis++) {
        const char *name =
            json_string_value(json_array_get(json_object_get(patch, "axis_names"), axis));

        snprintf(facts->dimensions[axis].name, sizeof facts->dimensions[axis].name, "%s",
                 name ? name : "");
    }
    shape->from_bytes = from_bytes;
    shape->lacks_background = json_is_true(json_object_get(patch, "lacks_background"));
    facts->is_one_patch = is_whole;
    facts->has_axes = facts->delivers = true;
    return true;
}

static bool take_values(struct set_schema *schema, json_t *whole)
{
    const char *element;
    const char *target;
    enum target_kind kind;
    int height;
    int width;
    int channels;
    int outputs;
    int encoded;
    const char *characters;

    if (tokens_read_description(whole, &schema->facts, &characters))
        return !characters || (schema->characters = strdup(characters));
    if (json_unpack(whole, "{si si si ss sb ss si si}", "height", &height, "width", &width,
                    "channels", &channels, "element", &element, "encoded", &encoded, "target",
                    &target, "outputs", &outputs, "first_label", &schema->first_label) != 0 ||
        !target_kind_from_name(target, &kind))
        return false;

    schema->facts.encoded = encoded;
    schema->is_matlab = json_is_true(json_object_get(whole, "matlab"));
    schema->facts.shape =
        sample_shape_make(height, width, channels,
                          strcmp(element, "uint8") == 0 ? ELEMENT_U8 : ELEMENT_F32, kind, outputs);

    json_t *patch = json_object_get(whole, "patch");
    return is_sound(&schema->facts) && (!patch || take_patch(&schema->facts, patch));
}

static int take_table(struct set_schema *schema, const json_t *whole, struct error *error)
{
    const char *column = json_string_value(json_object_get(whole, "target_column"));
    const json_t *table = json_object_get(whole, "table");

    if (column && !(schema->target_column = text_format(error, "%s", column)))
        return -1;
    if (!table)
        return 0;

    schema->rules = memory_allocate(1, sizeof *schema->rules, error);
    if (!schema->rules || column_types_read(schema->rules, table, error) < 0)
        return -1;
    if (encoder_count_features(schema->rules) != (size_t)sample_channels(&schema->facts.shape))
        return error_input(error, "the description of the training set is damaged");
    return 0;
}

int set_schema_read(struct set_schema *schema, const char *text, struct error *error)
{
    json_t *whole = json_loads(text, 0, NULL);
    const json_t *stored = json_object_get(whole, "stored_shape");
    const bool sound = take_values(schema, whole);

    schema->row_shape.rank = (int)MIN_OF(json_array_size(stored), ARRAY_MAX_RANK);
    for (int axis = 0; axis < schema->row_shape.rank; axis++)
        schema->row_shape.extents[axis] = json_integer_value(json_array_get(stored, (size_t)axis));
    schema->class_names = json_dumps(json_object_get(whole, "class_names"), 0);
    schema->column_names = json_dumps(json_object_get(whole, "column_names"), 0);

    int result = sound ? take_table(schema, whole, error)
                       : error_input(error, "the description of the training set is damaged");
    for (int side = 0; side < DATA_SIDES && result == 0; side++)
        result = scale_read(
            &schema->scales[side], (int)side_shape(&schema->facts.shape, side).channels,
            json_object_get(whole, side == DATA_INPUTS ? "input_ranges" : "target_ranges"), error);
    json_decref(whole);
    return result;
}

static bool lists(const json_t *names, const json_t *name)
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        if (classes_look_alike(json_array_get(names, i), name))
            return true;
    }
    return false;
}

int set_schema_check_classes(const struct set_schema *schema, const char *class_names,
                             const char *origin, struct error *error)
{
    json_t *known = classes_parse(schema->class_names);
    json_t *names = classes_parse(class_names);
    int result = 0;

    for (size_t i = 0; known && result == 0 && i < json_array_size(names); i++) {
        const json_t *name = json_array_get(names, i);

        if (!classes_look_alike(name, json_array_get(known, i)))
            result = error_input(error, "%s has '%.100s' as class %zu, but the training set %s",
                                 origin, json_string_value(name), i,
                                 lists(known, name) ? "numbers it otherwise" : "has no such class");
    }
    json_decref(names);
    json_decref(known);
    return result;
}

/* A new array, in which classes without names go by their numbers. */
static json_t *names_or_numbers(json_t *names, int outputs)
{
    json_t *all = names ? json_incref(names) : json_array();

    for (int i = 0; !names && i < outputs; i++)
        json_array_append_new(all, json_sprintf("%d", i));
    return all;
}

/* Giving words to classes that had none, or taking them away, changes no meaning. */
int set_schema_check_renaming(const struct set_schema *schema, const char *earlier,
                              struct error *error)
{
    json_t *whole = json_loads(earlier, 0, NULL);
    json_t *old = json_object_get(whole, "class_names");
    json_t *own = classes_parse(schema->class_names);
    const bool compares = (old && own) || classes_are_numbers(old) || classes_are_numbers(own);
    const int outputs = compares ? schema->facts.shape.outputs : 0;
    json_t *before = names_or_numbers(old, outputs);
    json_t *now = names_or_numbers(own, outputs);
    json_t *index = classes_index(now);
    const char *characters = json_string_value(json_object_get(whole, "characters"));
    int result = characters && schema->characters && strcmp(characters, schema->characters) != 0
                     ? error_input(error, "its ids stand for other characters")
                     : 0;

    for (size_t i = 0; result == 0 && i < MIN_OF(json_array_size(before), json_array_size(now));
         i++) {
        const char *was = json_string_value(json_array_get(before, i));
        const char *is = json_string_value(json_array_get(now, i));

        if (was && is && classes_find(index, was, false) != classes_find(index, is, false))
            result =
                error_input(error, "its class %zu was '%.100s' and is now '%.100s'", i, was, is);
    }
    json_decref(index);
    json_decref(now);
    json_decref(before);
    json_decref(own);
    json_decref(whole);
    return result;
}

static void append_samples(const struct set_facts *facts, struct error *error)
{
    const struct sample_shape *shape = &facts->shape;
    const char *type = sample_element(shape) == ELEMENT_U8 ? "uint8" : "float";

    if (facts->encoded)
        error_append(error, "encoded images");
    else if (sample_height(shape) == 1 && sample_width(shape) == 1)
        error_append(error, "rows of %d %s values", sample_channels(shape), type);
    else
        error_append(error, "%s samples of %d x %d x %d", type, sample_height(shape),
                     sample_width(shape), sample_channels(shape));
}

/* Encoded images are brought to any size, and to grey or colour. */
int set_schema_check_inputs(const struct set_schema *schema, const struct set_facts *facts,
                            const char *origin, const char *section, struct error *error)
{
    const struct sample_shape *shape = &schema->facts.shape;
    const bool is_picture =
        (sample_channels(shape) == 1 || sample_channels(shape) == 3) && sample_height(shape) != 1;
    const bool same_shape = sample_height(shape) == sample_height(&facts->shape) &&
                            sample_width(shape) == sample_width(&facts->shape) &&
                            sample_channels(shape) == sample_channels(&facts->shape);

    if (sample_element(shape) == sample_element(&facts->shape) &&
        (facts->encoded ? is_picture : same_shape))
        return 0;

    error_describe(error, STINT_BAD_INPUT, "%s has ", origin);
    append_samples(facts, error);
    error_append(error, ", but the training set has ");
    append_samples(&schema->facts, error);
    error_append(error, "; check %s", section);
    return -1;
}
