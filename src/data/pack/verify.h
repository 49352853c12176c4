/* Checks packed shards against their checksums. */
#ifndef STINT_DATA_PACK_VERIFY_H
#define STINT_DATA_PACK_VERIFY_H

#include "base/error.h"

#include <stdint.h>

/* `path` is a file, a folder or a glob. Returns how many of its files are shards with checksums, or
 * -1 with a message that names the damaged files and datasets. */
int64_t verify_shards(const char *path, struct error *error);

#endif
