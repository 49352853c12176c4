/* Files in the safetensors format: a header's length in 8 bytes, the header in JSON, and then the
 * tensors' little-endian values end to end. */
#ifndef STINT_STORE_WEIGHTS_SAFETENSORS_H
#define STINT_STORE_WEIGHTS_SAFETENSORS_H

#include "store/weights/state_dict.h"

#define SAFETENSORS_METADATA "__metadata__"

enum {
    SAFETENSORS_MAX_HEADER_BYTES = 10000000
};

/* Checks the whole header, and adds its arrays to a dict, which the caller clears even after a
 * failure. Reals will be read as floats. A dict that has metadata keeps it. */
int safetensors_read(struct state_dict *dict, const char *path, struct error *error);

/* Durable, as file_write() is, and in bounded memory. */
int safetensors_write(const struct state_dict *dict, const char *path, struct error *error);

#endif
