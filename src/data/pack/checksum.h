/* The checksum that each dataset of a shard carries in its attribute `xxh3`: XXH3's 64 bits of the
 * stored bytes, or of strings with a NUL after each. HDF5 guards its own metadata. Hold its lock.
 */
#ifndef STINT_DATA_PACK_CHECKSUM_H
#define STINT_DATA_PACK_CHECKSUM_H

#include "base/h5.h"

int checksum_attach(hid_t file, const char *name, struct error *error);

/* If the dataset cannot be read or has changed, the message gives the cause without the file. */
int checksum_verify(hid_t file, const char *name, struct error *error);

#endif
