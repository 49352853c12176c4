/* A walk through one YAML document, which the readers of this module share. Private to src/config/.
 */
#ifndef STINT_CONFIG_WALK_H
#define STINT_CONFIG_WALK_H

#include "base/file.h"
#include "config/config.h"
#include "config/document.h"
#include "config/table.h"

#include <stdio.h>
#include <string.h>

struct reader {
    struct config *config;
    yaml_document_t document;
    const char *source;      /* what messages call the text */
    bool is_file;            /* so it has line numbers, and may have `defaults` */
    const char *text;        /* NULL unless something in it may have to be deferred */
    const yaml_node_t *root; /* whose `defaults` are no key */
    json_t *variables;       /* the names under `vars` that it has set, not counting merges */
    int visits;
    int item_depth; /* how many items this config lies in */
    int items;
};

static inline yaml_node_t *node_at(struct reader *reader, int index)
{
    return yaml_document_get_node(&reader->document, index);
}

/* NULL unless the node is a scalar. */
static inline const char *scalar_of(const yaml_node_t *node)
{
    return node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : NULL;
}

static inline bool scalar_is(const yaml_node_t *node, const char *text)
{
    return scalar_of(node) && strcmp(scalar_of(node), text) == 0;
}

static inline bool is_null(const yaml_node_t *node)
{
    return (scalar_is(node, "") || scalar_is(node, "~") || scalar_is(node, "null") ||
            scalar_is(node, "Null") || scalar_is(node, "NULL")) &&
           node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
}

/* The only pair of a mapping, or NULL. */
static inline const yaml_node_pair_t *only_pair(const yaml_node_t *node)
{
    if (node->type != YAML_MAPPING_NODE ||
        node->data.mapping.pairs.top - node->data.mapping.pairs.start != 1)
        return NULL;
    return &node->data.mapping.pairs.top[-1];
}

static inline struct path origin_of(const struct reader *reader, const yaml_node_t *node)
{
    struct path origin;

    if (reader->is_file)
        snprintf(origin.text, sizeof origin.text, "%s:%zu", reader->source,
                 node->start_mark.line + 1);
    else
        snprintf(origin.text, sizeof origin.text, "%s", reader->source);
    return origin;
}

/* Applies a node as the value of `name`: a key, a section, or "" for the whole. `place` is the node
 * whose line a message names. */
int reader_apply(struct reader *reader, const char *name, const yaml_node_t *node,
                 const yaml_node_t *place, int merge_depth, struct error *error);

/* The key that someone who writes `model: cnn` or `train: data/train` has in mind. */
const char *reader_main_key(const struct config *config, const char *section);

/* Gives an entry of type CONFIG_ITEMS the items of a YAML list, or its single item. */
int reader_assign_items(struct reader *reader, struct config_entry *entry, const yaml_node_t *list,
                        const char *origin, struct error *error);

#endif
