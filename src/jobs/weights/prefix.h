/* Finds where the names of a file's tensors lie among those of a model. */
#ifndef STINT_JOBS_WEIGHTS_PREFIX_H
#define STINT_JOBS_WEIGHTS_PREFIX_H

#include "model/model.h"
#include "store/weights/state_dict.h"

struct prefixes {
    char removed[NAME_BYTES];      /* such as "module.", from a wrapper around the saved model */
    char added[TENSOR_NAME_BYTES]; /* such as "backbone.", if the file is of a part of the model */

    /* The names that the file has outside the model, as a JSON list which the caller releases. */
    json_t *outside;
};

/* Renames the dict's arrays, drops those outside the model, and sorts the rest by name. A message
 * goes on from the file's name. */
int prefixes_apply(struct prefixes *prefixes, struct state_dict *dict, const struct model *model,
                   struct error *error);

/* In a sorted dict. */
const struct named_array *prefixes_find(const struct state_dict *dict, const char *name);

/* Whether a state dict may lack it: batch norm's count, or a constant of an imported model's code.
 */
bool tensor_is_optional(const struct tensor *tensor);
bool name_is_counter(const char *name);

#endif
