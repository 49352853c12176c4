#include "config/reader.h"

#include "base/file.h"
#include "base/text.h"
#include "config/walk.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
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

/* The key that someone who writes `model: cnn` or `train: data/train` has in mind. */
static const char *main_key(const struct config *config, const char *section)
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

int reader_apply(struct reader *reader, const char *name, const yaml_node_t *node,
                 const yaml_node_t *place, int merge_depth, struct error *error)
{
    const struct path origin = origin_of(reader, place);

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
        return assign_node(reader, entry, node, origin.text, error);
    }

    if (name[0] && !entry && !config_is_section(reader->config, name))
        return config_refuse_unknown(reader->config, name, origin.text, error);
    if (node->type == YAML_MAPPING_NODE)
        return read_mapping(reader, name, node, merge_depth, error);
    if (is_null(node))
        return 0;
    if (entry)
        return error_input(error,
                           "%s: %s maps names of your choice to their keys; write, for example, "
                           "{first: {...}, second: {...}}",
                           origin.text, name);
    if (!name[0])
        return error_input(
            error, "%s: expected lines of 'key: value', such as 'model: {name: cnn}'", origin.text);
    return error_input(error, "%s: %s is a section of keys; write, for example, {%s: %.80s}",
                       origin.text, name, main_key(reader->config, name),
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
        else if (!reader->is_file || reader->item_depth > 0 || strcmp(name, "defaults") != 0)
            result = reader_apply(reader, name, value, key, merge_depth, error);
        if (result < 0)
            return -1;
    }
    return 0;
}

static int read_defaults_list(struct reader *reader, const yaml_node_t *list, struct error *error)
{
    static const char advice[] = "each item of defaults is 'group: name', such as '- model: cnn'";
    const struct path folder = path_folder(reader->source);

    if (list->type != YAML_SEQUENCE_NODE)
        return error_input(error, "%s: %s", origin_of(reader, list).text, advice);

    for (const yaml_node_item_t *item = list->data.sequence.items.start;
         item < list->data.sequence.items.top; item++) {
        const yaml_node_t *node = node_at(reader, *item);
        const yaml_node_pair_t *pair = only_pair(node);
        const struct path origin = origin_of(reader, node);
        const char *group = pair ? scalar_of(node_at(reader, pair->key)) : NULL;
        const char *choice = pair ? scalar_of(node_at(reader, pair->value)) : NULL;

        /* Hydra's mark for the file's own keys, which here always come last. */
        if (scalar_is(node, "_self_") && item + 1 == list->data.sequence.items.top)
            continue;
        if (scalar_is(node, "_self_"))
            return error_input(error,
                               "%s: a file's own keys win over its groups, so put _self_ last",
                               origin.text);
        if (!group || !choice)
            return error_input(error, "%s: %s", origin.text, advice);
        if (config_read_group(reader->config, folder.text, group, choice, origin.text, error) < 0)
            return -1;
    }
    return 0;
}

static int read_defaults(struct reader *reader, const yaml_node_t *root, struct error *error)
{
    for (const yaml_node_pair_t *pair = root->data.mapping.pairs.start;
         pair < root->data.mapping.pairs.top; pair++) {
        if (scalar_is(node_at(reader, pair->key), "defaults") &&
            read_defaults_list(reader, node_at(reader, pair->value), error) < 0)
            return -1;
    }
    return 0;
}

static int read_root(struct reader *reader, const char *name, struct error *error)
{
    const yaml_node_t *root = yaml_document_get_root_node(&reader->document);

    if (!root)
        return 0;

    /* A group's file may repeat the group's name above its keys. */
    const yaml_node_pair_t *pair = only_pair(root);
    if (name[0] && pair &&
        scalar_is(node_at(reader, pair->key), config_base_name(reader->config, name)))
        root = node_at(reader, pair->value);

    if (!name[0] && reader->is_file && root->type == YAML_MAPPING_NODE &&
        read_defaults(reader, root, error) < 0)
        return -1;

    for (size_t i = 0; i < reader->config->count; i++)
        reader->config->entries[i].line = 0;
    return reader_apply(reader, name, root, root, 0, error);
}

static int read_document(struct reader reader, const char *name, const char *text, size_t size,
                         struct error *error)
{
    if (config_document_parse(&reader.document, reader.source, text, size, error) < 0)
        return -1;

    const int result = read_root(&reader, name, error);

    yaml_document_delete(&reader.document);
    return result;
}

static int read_file(struct config *config, const char *name, const char *path, struct error *error)
{
    const struct reader reader = {.config = config, .source = path, .is_file = true};
    size_t size;
    char *text = file_read(path, CONFIG_MAX_BYTES, &size, error);

    if (!text) {
        error_prepend(error, "cannot read the config ");
        return -1;
    }

    const int result = read_document(reader, name, text, size, error);
    free(text);
    return result;
}

int config_read_file(struct config *config, const char *path, struct error *error)
{
    return read_file(config, "", path, error);
}

int config_read_text(struct config *config, const char *name, const char *yaml, const char *origin,
                     struct error *error)
{
    const struct reader reader = {.config = config, .source = origin};

    return read_document(reader, name, yaml, strlen(yaml), error);
}

static int refuse_group(const struct config *config, const char *path, const char *group,
                        const char *choice, const char *origin, struct error *error)
{
    struct path pattern;
    glob_t files = {0};

    if (path_format(&pattern, error, "%s/*.yaml", path_folder(path).text) < 0)
        return -1;

    error_describe(error, STINT_BAD_INPUT, "%s: there is no %s; ", origin, path);
    if (glob(pattern.text, 0, NULL, &files) == 0) {
        error_append(error, "choose from");
        for (size_t i = 0; i < files.gl_pathc; i++) {
            const char *name = path_name(files.gl_pathv[i]);

            error_append(error, " %.*s,", (int)(strlen(name) - strlen(".yaml")), name);
        }
        error_append(error, " or ");
    }
    if (is_mapping(config, group))
        error_append(error, "set one key, as in %s.NAME.KEY=%s", group, choice);
    else
        error_append(error, "set one key, as in %s.%s=%s", group, main_key(config, group), choice);
    globfree(&files);
    return -1;
}

int config_read_group(struct config *config, const char *folder, const char *group,
                      const char *choice, const char *origin, struct error *error)
{
    const char *suffix = text_ends_with(choice, ".yaml") ? "" : ".yaml";
    struct path path;

    if (!config_is_section(config, group))
        return config_refuse_unknown(config, group, origin, error);
    if (path_format(&path, error, "%s/%s/%s%s", folder, config_base_name(config, group), choice,
                    suffix) < 0)
        return -1;
    if (!file_exists(path.text))
        return refuse_group(config, path.text, group, choice, origin, error);
    if (config_reset(config, group, error) < 0)
        return -1;
    return read_file(config, group, path.text, error);
}
