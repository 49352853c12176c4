/* What the pickle of a file from torch.save() means: where its state dict is, and its tensors.
 * Messages go on from the file's name. */
#ifndef STINT_STORE_WEIGHTS_TORCH_CONTENTS_H
#define STINT_STORE_WEIGHTS_TORCH_CONTENTS_H

#include "store/weights/torch/container.h"

struct contents_entry {
    const struct pickle_value *key;
    const struct pickle_value *value;
};

/* The entries of a dict or an OrderedDict. Anything else has none. */
size_t contents_count(const struct pickle_value *dict);
struct contents_entry contents_entry(const struct pickle_value *dict, size_t index);

/* The state dict: the file's object, or the one that a training checkpoint holds. `place` becomes
 * the keys that lead to it, as "['model']", or "". */
const struct pickle_value *contents_state_dict(const struct container *container, char *place,
                                               size_t place_bytes, struct error *error);

/* Returns 1 for a tensor or a parameter, 0 for any other value, and -1 for a tensor that cannot be
 * read. The view is not yet checked against its storage. */
int contents_tensor(const struct container *container, const struct pickle_value *value,
                    struct storage_view *view, struct error *error);

#endif
