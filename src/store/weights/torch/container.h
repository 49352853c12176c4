/* A file from torch.save(): a pickle, and the storages that its tensors are views of.
 *
 * PyTorch has had three containers for them. Since 1.6 it is a zip archive. Before that, the
 * storages followed the pickle, and until 0.1.10 they lay in a tar archive, as they do in some of
 * torchvision's published files. Messages go on from the file's name. */
#ifndef STINT_STORE_WEIGHTS_TORCH_CONTAINER_H
#define STINT_STORE_WEIGHTS_TORCH_CONTAINER_H

#include "base/pickle.h"
#include "store/weights/state_dict.h"
#include "store/weights/stored_type.h"

#include <zip.h>

/* How many of a file's first bytes tell which container it is. */
#define CONTAINER_START_BYTES 512

struct storage {
    const struct stored_type *type; /* NULL in a zip archive, where only the pickle has it */
    uint64_t place;                 /* its first byte in the file, or its index in a zip archive */
    uint64_t bytes;
    bool is_verified;
};

/* A tensor as the file gives it. The offset and the strides count values. */
struct storage_view {
    size_t storage;
    const struct stored_type *type;
    int64_t offset;
    int64_t rank;
    int64_t extents[STATE_DICT_MAX_RANK];
    int64_t strides[STATE_DICT_MAX_RANK];
};

struct container {
    FILE *stream;
    uint64_t size;
    zip_t *zip;

    struct pickles pickles;
    const struct pickle_value *root;

    struct storage *storages;
    size_t storage_count;
    size_t storage_capacity;
    json_t *storage_keys; /* from each key to the index */

    /* Only a tar archive describes its tensors outside the pickle. */
    struct storage_view *views;
    size_t view_count;
    size_t view_capacity;
    json_t *view_keys;
};

/* `start` is filled up with zeros. */
bool container_begins(const char start[static CONTAINER_START_BYTES]);

/* Fills a zeroed container, which the caller releases even after a failure. */
int container_open(struct container *container, const char *path, struct error *error);
void container_release(struct container *container);

/* The range must lie inside the storage. In a zip archive, the first read checks the checksum. */
int container_read(struct container *container, size_t storage, uint64_t offset, void *bytes,
                   size_t size, struct error *error);

/* The index under a key that is text or an integer, or -1. */
int64_t container_find(const json_t *keys, const struct pickle_value *key);

/* The type that a class such as torch.FloatStorage, or a dtype, stands for. */
const struct stored_type *container_type(enum stored_naming naming,
                                         const struct pickle_value *global, struct error *error);

#endif
