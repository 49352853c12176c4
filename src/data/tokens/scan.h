/* Makes the catalog of a sequence of tokens. Its shards count tokens, not windows; their input is
 * the ids, and their target is the mask, if there is one. */
#ifndef STINT_DATA_TOKENS_SCAN_H
#define STINT_DATA_TOKENS_SCAN_H

#include "data/read/catalog.h"

/* As catalog_scan(). Of the facts it sets `tokens`, `unit` and the datasets' names, and
 * `stated_classes` is the vocabulary if every file is a packed shard. The caller frees the
 * characters, which stay NULL unless the tokens are characters. */
int tokens_scan(struct catalog *catalog, char **characters, struct error *error);

/* Of a packed shard, joined in the order of their ids. The caller frees them. Hold HDF5's lock. */
char *tokens_read_characters(hid_t file, struct error *error);

/* Whether the first file at that path seems to hold tokens. */
bool tokens_recognise(const char *path);

#endif
