/* The rules that a normalised model keeps, whether it comes from a .pt2 file or from a run. */
#ifndef STINT_MODEL_EXPORTED_FORM_H
#define STINT_MODEL_EXPORTED_FORM_H

#include "model/exported/types.h"

enum {
    EXPORTED_MAX_JSON = 128 << 20, /* bytes of one document */
    EXPORTED_MAX_NODES = 100000,   /* of one graph */
    EXPORTED_MAX_TENSORS = 100000,
    EXPORTED_MAX_NAME = 1000, /* bytes */
    EXPORTED_MAX_NESTING = 16 /* of regions, and of lists in an argument */
};

#define EXPORTED_MAX_ELEMENTS ((int64_t)1 << 40) /* of one tensor */

/* "parameter", "buffer" and "constant". */
extern const char *const exported_kind_names[EXPORTED_CONSTANT + 1];

/* Says that the model is damaged, how, and what to do. It yields -1. */
#define exported_damaged(error, ...)                                                               \
    (error_describe(error, STINT_BAD_INPUT, __VA_ARGS__),                                          \
     error_prepend(error, "the model is damaged: "),                                               \
     error_append(error, "; copy it or save it again"), -1)

/* Yields -1, for a value that Jansson could not make. */
#define exported_no_memory(error) error_failure(error, "out of memory for the model's graph")

/* Reads a list of extents, which may be 0. False if it is none, or is past the limits. */
bool exported_shape_from(const json_t *list, struct shape *shape);

/* Validates exported->graphs and exported->table, and makes exported->tensors from the table. That
 * is a list of {"name", "aliases", "kind", "state_dict", "requires_grad", "dtype", "shape"}. */
int exported_validate(struct exported *exported, struct error *error);

#endif
