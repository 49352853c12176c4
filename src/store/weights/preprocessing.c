#include "store/weights/preprocessing.h"

#include "config/flat.h"
#include "data/augment/augment.h"
#include "data/augment/steps.h"
#include "data/schema.h"

#include <stdio.h>
#include <string.h>

static struct config_name prefixed(const char *prefix, const char *key)
{
    struct config_name name;

    snprintf(name.text, sizeof name.text, "%s%s", prefix, key);
    return name;
}

/* The task's own value, or else the run's; NULL if there is neither. */
static const char *value_of(const json_t *pairs, const char *prefix, const char *key)
{
    const json_t *own = json_object_get(pairs, prefixed(prefix, key).text);

    return json_string_value(own ? own : json_object_get(pairs, key));
}

/* Only the keys that validation heeds, as the rest may name parts that this program lacks. */
static int read_keys(struct config *config, const json_t *pairs, const char *prefix,
                     struct error *error)
{
    static const char *const keys[] = {"augment.size", "augment.crop", "augment.resize",
                                       "augment.interpolation"};

    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (config_set(config, keys[i], value_of(pairs, prefix, keys[i]), error) < 0)
            return -1;
    }
    return 0;
}

/* `resize` is what torchvision's Resize takes, wherever that can say it. */
static json_t *describe_view(const struct augment *augment, const struct config *config)
{
    const struct sample_shape *form = augment_sample_shape(augment);
    const bool stretches = strcmp(config_text(config, "augment.crop"), "stretch") == 0;
    const int height = stretches ? sample_height(form) : augment->resized_height;
    const int width = stretches ? sample_width(form) : augment->resized_width;

    return json_pack(
        "{s:[ii], s:o, s:s, s:s}", "size", sample_height(form), sample_width(form), "resize",
        height == width && !stretches ? json_integer(height) : json_pack("[ii]", height, width),
        "crop", stretches ? "stretch" : "center", "interpolation",
        config_text(config, "augment.interpolation"));
}

static int note_view(struct state_dict *dict, const char *prefix, const struct set_facts *stored,
                     struct error *error)
{
    static config_schema schema = {augment_keys, NULL};
    json_t *pairs =
        config_flat_text("the checkpoint's config", state_dict_text(dict, "config"), error);
    struct config *config = pairs ? config_parse(schema, "augment", "{}", error) : NULL;
    struct augment *augment =
        config && read_keys(config, pairs, prefix, error) == 0
            ? augment_create(config, 0, &stored->shape, stored->encoded, error)
            : NULL;
    json_t *view = augment ? describe_view(augment, config) : NULL;
    const char *bits = value_of(pairs, prefix, "augment.bits");
    int result = augment ? 0 : -1;
    const char *key;
    json_t *value;

    if (stored->encoded)
        json_object_set_new(view, "bits", json_string(bits ? bits : "8"));
    json_object_foreach(view, key, value)
    {
        const struct config_name name = prefixed(prefix, key);

        if (result == 0)
            result = json_is_string(value)
                         ? state_dict_set_text(dict, name.text, json_string_value(value), error)
                         : state_dict_set_json(dict, name.text, json_incref(value), error);
    }
    json_decref(view);
    json_decref(pairs);
    augment_destroy(augment);
    config_destroy(config);
    return result;
}

/* A patch's shape stands for a picture's. */
static int note_patch(struct state_dict *dict, const char *prefix, const struct sample_shape *shape,
                      struct error *error)
{
    const struct field *input = &shape->fields[FIELD_INPUT];
    json_t *pairs =
        config_flat_text("the checkpoint's config", state_dict_text(dict, "config"), error);
    const char *by = value_of(pairs, prefix, "data.standardize_by");
    json_t *extents = json_pack("[i]", sample_channels(shape));
    int result = pairs ? 0 : -1;

    for (int axis = 0; field_places(input) > 1 && axis < sample_spatial_rank(shape); axis++)
        json_array_append_new(extents, json_integer(input->shape.extents[axis]));
    if (result == 0 && by)
        result = state_dict_set_text(dict, prefixed(prefix, "standardize_by").text, by, error);
    if (result == 0)
        result = state_dict_set_json(dict, prefixed(prefix, "input_shape").text,
                                     json_incref(extents), error);
    json_decref(extents);
    json_decref(pairs);
    return result;
}

int preprocessing_note(struct state_dict *dict, const char *prefix, const char *description,
                       struct error *error)
{
    struct set_schema training = {0};
    const struct set_facts *stored = &training.facts;
    int result = set_schema_read(&training, description, error);

    if (result == 0 && training.column_names)
        result = state_dict_set_text(dict, prefixed(prefix, "column_names").text,
                                     training.column_names, error);
    if (result == 0 && training.rules)
        result = state_dict_set_json(dict, prefixed(prefix, "table").text,
                                     column_types_write(training.rules, NULL, 0, true), error);
    if (result == 0 && stored->has_axes)
        result = note_patch(dict, prefix, &stored->shape, error);
    else if (result == 0 && (stored->encoded || sample_height(&stored->shape) > 1 ||
                             sample_width(&stored->shape) > 1))
        result = note_view(dict, prefix, stored, error);
    set_schema_release(&training);
    return result;
}
