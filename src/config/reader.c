#include "config/reader.h"

#include "base/file.h"
#include "config/deferred.h"
#include "config/walk.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_VARIABLE_NAME = 200,
    MAX_VISITS = 100000,  /* merge keys can make a small file very long to walk */
    MAX_ITEM_LENGTH = 160 /* of a word in a list */
};

static int assign_list(struct reader *reader, struct config_entry *entry, const yaml_node_t *list,
                       const char *origin, struct error *error)
{
    const bool words = entry->key->type == CONFIG_WORDS || entry->key->type == CONFIG_TEXT;
    char *text = memory_allocate(CONFIG_MAX_ITEMS + 2, MAX_ITEM_LENGTH + 1, error);
    const yaml_node_item_t *item = list->data.sequence.items.start;
    char *end = text ? stpcpy(text, "[") : NULL;
    int result = text ? 0 : -1;

    /* One item past the limit is enough to have the list refused. */
    for (int count = 0; result == 0 && item < list->data.sequence.items.top; item++, count++) {
        const char *one = scalar_of(node_at(reader, *item));

        if (!one || !one[0] || strlen(one) > (words ? MAX_ITEM_LENGTH : 40) || strpbrk(one, ", "))
            result = error_input(error, "%s: each item of %s must be one %s", origin,
                                 entry->key->name, words ? "name" : "number");
        else if (count <= CONFIG_MAX_ITEMS)
            end = stpcpy(stpcpy(end, one), ",");
    }
    if (result == 0) {
        end[end[-1] == ',' ? -1 : 0] = ']';
        result = config_assign(entry, text, origin, error);
    }
    free(text);
    return result;
}

static int assign_node(struct reader *reader, struct config_entry *entry, const yaml_node_t *node,
                       const char *origin, struct error *error)
{
    const char *text = scalar_of(node);
    const bool has_items = entry->key->type == CONFIG_ITEMS;

    if (entry->key->traits & CONFIG_SINGLE ? !is_null(node)
                                           : node->type == YAML_SEQUENCE_NODE && has_items)
        return reader_assign_items(reader, entry, node, origin, error);
    if (node->type == YAML_SEQUENCE_NODE &&
        (config_is_list(entry->key) || entry->key->traits & CONFIG_SEVERAL))
        return assign_list(reader, entry, node, origin, error);
    if (!text)
        return error_input(error, "%s: %s takes %s, not a %s", origin, entry->key->name,
                           has_items || config_is_list(entry->key) ? "a list" : "one value",
                           node->type == YAML_MAPPING_NODE ? "mapping" : "list");
    return config_assign(entry, is_null(node) ? NULL : text, origin, error);
}

const char *reader_main_key(const struct config *config, const char *section)
{
    size_t i = 0;

    while (!config_is_within(config->entries[i].key->name, section))
        i++;
    return config->entries[i].key->name + strlen(section) + 1;
}

static bool is_mapping(const struct config *config, const char *name)
{
    const struct config_entry *entry = config_find(config, name);

    return entry && entry->key->type == CONFIG_NAMED;
}

static int read_mapping(struct reader *reader, const char *section, const yaml_node_t *mapping,
                        int merge_depth, struct error *error);

/* Returns 1 if the value has to wait for other keys, and else 0 or -1. */
static int defer(struct reader *reader, const char *name, const yaml_node_t *node,
                 const char *origin, struct error *error)
{
    const bool is_variable = deferred_is_variable(reader->config, name);

    if (!is_variable && (!reader->config->deferred || !reader->text))
        return 0;

    json_t *value = deferred_from_yaml(&reader->document, node, origin, error);
    if (!value || is_variable || deferred_is_in_value(value))
        return deferred_put(reader->config, name, value, origin, error) < 0 ? -1 : 1;
    json_decref(value);
    return 0;
}

static int read_variable(struct reader *reader, const char *name, const yaml_node_t *node,
                         int merge_depth, const char *origin, struct error *error)
{
    const bool is_set = json_object_get(reader->variables, name) != NULL;

    if (strlen(name) > MAX_VARIABLE_NAME)
        return error_input(error, "%s: %.40s... is longer than the limit of %d characters", origin,
                           name, MAX_VARIABLE_NAME);
    if (node->type == YAML_MAPPING_NODE)
        return read_mapping(reader, name, node, merge_depth, error);
    if (is_set && merge_depth == 0)
        return error_input(error, "%s: %s is set twice; remove one of them", origin, name);
    if (is_set || (is_null(node) && !strchr(name, '.')))
        return 0;
    if (merge_depth == 0)
        json_object_set_new(reader->variables, name, json_null());
    if (strchr(name, '.'))
        return MIN_OF(defer(reader, name, node, origin, error), 0);
    return error_input(
        error, "%s: %s maps names of your choice to values; write, for example, {width: 64}",
        origin, name);
}

static int refuse_key(const struct reader *reader, const char *name, const char *origin,
                      struct error *error)
{
    config_refuse_unknown(reader->config, name, origin, error);
    if (strcmp(name, "hydra") == 0)
        error_describe(
            error, STINT_BAD_INPUT,
            "%s: stint has no section hydra; remove it, and name the run's folder with run.dir",
            origin);
    else if (reader->text && reader->item_depth == 0 && !strchr(name, '.'))
        error_append(error,
                     " A value of your own goes under " DEFERRED_VARIABLES
                     ", and is used as ${" DEFERRED_VARIABLES ".%.128s}",
                     name);
    return -1;
}

int reader_apply(struct reader *reader, const char *name, const yaml_node_t *node,
                 const yaml_node_t *place, int merge_depth, struct error *error)
{
    const struct path origin = origin_of(reader, place);

    if (deferred_is_variable(reader->config, name))
        return read_variable(reader, name, node, merge_depth, origin.text, error);
    if (config_add_members(reader->config, name, origin.text, error) < 0)
        return -1;

    struct config_entry *entry = config_find(reader->config, name);
    if (entry && entry->key->type != CONFIG_NAMED) {
        size_t *line = &entry->line;

        if (merge_depth == 0 && *line != 0)
            return error_input(error, "%s: %s was already set on line %zu; remove one of them",
                               origin.text, name, *line);
        if (*line != 0)
            return 0;
        if (merge_depth == 0)
            *line = place->start_mark.line + 1;

        config_drop_deferred(reader->config, name);
        const int waits = defer(reader, name, node, origin.text, error);
        return waits == 0 ? assign_node(reader, entry, node, origin.text, error) : MIN_OF(waits, 0);
    }

    if (name[0] && !entry && !config_is_section(reader->config, name))
        return refuse_key(reader, name, origin.text, error);
    if (node->type == YAML_MAPPING_NODE)
        return read_mapping(reader, name, node, merge_depth, error);
    if (is_null(node))
        return 0;
    if (name[0] && reader->config->deferred && scalar_of(node) && strstr(scalar_of(node), "${"))
        return config_reset(reader->config, name, error) < 0
                   ? -1
                   : MIN_OF(defer(reader, name, node, origin.text, error), 0);
    if (entry)
        return error_input(error,
                           "%s: %s maps names of your choice to their keys; write, for example, "
                           "{first: {...}, second: {...}}",
                           origin.text, name);
    if (!name[0])
        return error_input(
            error, "%s: expected lines of 'key: value', such as 'model: {name: cnn}'", origin.text);
    return error_input(error, "%s: %s is a section of keys; write, for example, {%s: %.80s}",
                       origin.text, name, reader_main_key(reader->config, name),
                       scalar_of(node) ? scalar_of(node) : "...");
}

/* `<<: *anchor`, or a list of anchors, of which the first wins. */
static int read_merge(struct reader *reader, const char *section, const yaml_node_t *node,
                      int merge_depth, struct error *error)
{
    if (merge_depth >= CONFIG_MAX_DEPTH)
        return error_input(error, "%s: merges are nested deeper than the limit of %d levels",
                           origin_of(reader, node).text, CONFIG_MAX_DEPTH);
    if (node->type != YAML_SEQUENCE_NODE)
        return reader_apply(reader, section, node, node, merge_depth + 1, error);

    for (const yaml_node_item_t *item = node->data.sequence.items.top;
         item > node->data.sequence.items.start; item--) {
        const yaml_node_t *merged = node_at(reader, item[-1]);

        if (reader_apply(reader, section, merged, merged, merge_depth + 1, error) < 0)
            return -1;
    }
    return 0;
}

static int read_mapping(struct reader *reader, const char *section, const yaml_node_t *mapping,
                        int merge_depth, struct error *error)
{
    const yaml_node_pair_t *end = mapping->data.mapping.pairs.top;
    const bool has_members = is_mapping(reader->config, section);
    int lists = 0; /* of defaults, which defaults.c reads */

    reader->visits++;
    for (const yaml_node_pair_t *pair = mapping->data.mapping.pairs.start; pair != end; pair++) {
        const yaml_node_t *key = node_at(reader, pair->key);
        const yaml_node_t *value = node_at(reader, pair->value);
        char name[256];
        int result = 0;

        if (++reader->visits > MAX_VISITS)
            return error_input(error, "%s: merges expand to more than the limit of %d keys",
                               origin_of(reader, key).text, MAX_VISITS);
        if (!scalar_of(key) || !scalar_of(key)[0])
            return error_input(error, "%s: a key must be a word", origin_of(reader, key).text);

        snprintf(name, sizeof name, "%s%s%s", section, section[0] ? "." : "", scalar_of(key));
        if (scalar_is(key, "<<"))
            result = read_merge(reader, section, value, merge_depth, error);
        else if (has_members && config_check_member(section, scalar_of(key),
                                                    origin_of(reader, key).text, error) < 0)
            result = -1;
        else if (!reader->is_file || mapping != reader->root || !scalar_is(key, "defaults"))
            result = reader_apply(reader, name, value, key, merge_depth, error);
        else if (++lists > 1)
            result = error_input(error, "%s: the file has two defaults lists; join them",
                                 origin_of(reader, key).text);
        if (result < 0)
            return -1;
    }
    return 0;
}

static int read_root(struct reader *reader, const char *name, struct error *error)
{
    const yaml_node_t *root = yaml_document_get_root_node(&reader->document);

    if (!root)
        return 0;
    reader->root = root;

    /* A group's file may repeat the group's name above its keys. */
    const yaml_node_pair_t *pair = only_pair(root);
    if (name[0] && pair &&
        scalar_is(node_at(reader, pair->key), config_base_name(reader->config, name)))
        root = node_at(reader, pair->value);

    for (size_t i = 0; i < reader->config->count; i++)
        reader->config->entries[i].line = 0;
    return reader_apply(reader, name, root, root, 0, error);
}

static int read_document(struct reader reader, const char *name, const char *text, size_t size,
                         struct error *error)
{
    if (config_document_parse(&reader.document, reader.source, text, size, error) < 0)
        return -1;

    reader.text = deferred_is_in(text) ? text : NULL;
    reader.variables = json_object();
    const int result = read_root(&reader, name, error);

    json_decref(reader.variables);
    yaml_document_delete(&reader.document);
    return result;
}

int config_read_file(struct config *config, const char *name, const char *path, const char *text,
                     size_t size, struct error *error)
{
    const struct reader reader = {.config = config, .source = path, .is_file = true};

    return read_document(reader, name, text, size, error);
}

int config_read_text(struct config *config, const char *name, const char *yaml, const char *origin,
                     struct error *error)
{
    const struct reader reader = {.config = config, .source = origin};

    return read_document(reader, name, yaml, strlen(yaml), error);
}
