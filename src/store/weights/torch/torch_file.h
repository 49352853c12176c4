/* State dicts in the files that torch.save() writes: .pth, .pt, .bin, .ckpt and the like. */
#ifndef STINT_STORE_WEIGHTS_TORCH_TORCH_FILE_H
#define STINT_STORE_WEIGHTS_TORCH_TORCH_FILE_H

#include "store/weights/state_dict.h"

/* In the metadata: the keys that lead to the state dict, as "['model']", if it lay in another. */
#define TORCH_FILE_PLACE "torch_file_place"

enum {
    TORCH_FILE_MAX_ENTRIES = 100000,

    /* A tensor that repeats its values may have so many, however small its storage is. */
    TORCH_FILE_MAX_EXPANDED = 1 << 24
};

/* Whether it begins as one, whatever its name. */
bool torch_file_is_one(const char *path);

/* As safetensors_read(). Nothing in the file is run. */
int torch_file_read(struct state_dict *dict, const char *path, struct error *error);

#endif
