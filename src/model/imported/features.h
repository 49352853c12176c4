/* Finds a module's output in an imported model's graph. Private to src/model/imported/. */
#ifndef STINT_MODEL_IMPORTED_FEATURES_H
#define STINT_MODEL_IMPORTED_FEATURES_H

#include "model/imported/importer.h"

/* A value of the file's, and the node after which it is read, as later ones may write to it. */
struct imported_features {
    const json_t *node;
    const char *name;
};

/* Fails the graph if `json` has no such module. */
struct imported_features imported_features_find(const json_t *json, const char *wanted,
                                                struct graph *graph);

/* That value, with the samples first. */
int imported_features_read(struct importer *importer, const char *name, const char *wanted);

#endif
