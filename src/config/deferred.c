#include "config/deferred.h"

#include "config/walk.h"

enum {
    MAX_DEFERRED = 1024,
    MAX_NODES = 20000 /* aliases can make a small value very large */
};

bool deferred_is_in(const char *text)
{
    return strstr(text, "${") || strstr(text, DEFERRED_MISSING);
}

bool deferred_is_in_value(const json_t *value)
{
    const char *text = json_string_value(value);
    bool found = text && (strstr(text, "${") || strcmp(text, DEFERRED_MISSING) == 0);
    const char *key;
    json_t *inner;

    for (size_t i = 0; i < json_array_size(value); i++)
        found |= deferred_is_in_value(json_array_get(value, i));
    json_object_foreach((json_t *)value, key, inner) found |= deferred_is_in_value(inner);
    return found;
}

bool deferred_is_variable(const struct config *config, const char *name)
{
    return config->deferred && config_is_within(name, DEFERRED_VARIABLES);
}

json_t *deferred_text(const char *text, const char *origin, struct error *error)
{
    json_t *value = json_string(text);

    if (!value)
        error_describe(error, STINT_BAD_INPUT,
                       "%s: the value is not UTF-8 text; rename what it names", origin);
    return value;
}

struct conversion {
    yaml_document_t *document;
    const char *origin;
    int nodes;
    size_t bytes;
    struct error *error;
};

static json_t *convert(struct conversion *conversion, const yaml_node_t *node, int depth);

/* The mapping's own keys win over those of `<<`, and of those the first does. */
static int add_pair(struct conversion *conversion, json_t *mapping, const yaml_node_pair_t *pair,
                    int depth)
{
    const char *key = scalar_of(yaml_document_get_node(conversion->document, pair->key));
    json_t *value =
        convert(conversion, yaml_document_get_node(conversion->document, pair->value), depth + 1);

    if (!value)
        return -1;
    if (key && strcmp(key, "<<") == 0) {
        json_object_update_missing(mapping, value);
        for (size_t i = 0; i < json_array_size(value); i++)
            json_object_update_missing(mapping, json_array_get(value, i));
        json_decref(value);
        return 0;
    }
    if (json_object_set_new(mapping, key, value) < 0)
        return error_input(conversion->error, "%s: a key must be a word", conversion->origin);
    return 0;
}

static json_t *convert(struct conversion *conversion, const yaml_node_t *node, int depth)
{
    const bool is_list = node->type == YAML_SEQUENCE_NODE;
    int result = 0;

    conversion->bytes += scalar_of(node) ? node->data.scalar.length : 0;
    if (depth > CONFIG_MAX_DEPTH || ++conversion->nodes > MAX_NODES ||
        conversion->bytes > CONFIG_MAX_BYTES) {
        error_describe(conversion->error, STINT_BAD_INPUT,
                       "%s: the value expands past the limits of %d items, %d levels and %d bytes",
                       conversion->origin, MAX_NODES, CONFIG_MAX_DEPTH, CONFIG_MAX_BYTES);
        return NULL;
    }
    if (scalar_of(node))
        return is_null(node)
                   ? json_null()
                   : deferred_text(scalar_of(node), conversion->origin, conversion->error);

    json_t *value = is_list ? json_array() : json_object();
    for (const yaml_node_item_t *item = node->data.sequence.items.start;
         is_list && result == 0 && item < node->data.sequence.items.top; item++)
        result = json_array_append_new(
            value,
            convert(conversion, yaml_document_get_node(conversion->document, *item), depth + 1));
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         !is_list && result == 0 && pair < node->data.mapping.pairs.top; pair++)
        result = add_pair(conversion, value, pair, depth);

    if (result == 0)
        return value;
    json_decref(value);
    return NULL;
}

json_t *deferred_from_yaml(yaml_document_t *document, const yaml_node_t *node, const char *origin,
                           struct error *error)
{
    return convert(&(struct conversion){document, origin, .error = error}, node, 0);
}

int deferred_put(struct config *config, const char *name, json_t *value, const char *origin,
                 struct error *error)
{
    if (!value)
        return -1;

    config_drop_deferred(config, name);
    if (json_object_set_new(
            config->deferred, name,
            json_pack("{so so}", "value", value, "origin", json_string_nocheck(origin))) < 0)
        return error_input(error, "%s: the key is not UTF-8 text; retype it", origin);
    if (json_object_size(config->deferred) > MAX_DEFERRED)
        return error_input(error,
                           "%s: the config has more than the limit of %d interpolations and vars",
                           origin, MAX_DEFERRED);
    return 0;
}
