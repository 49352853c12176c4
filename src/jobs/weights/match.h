/* Matches the tensors of a file with those of a model, by name. */
#ifndef STINT_JOBS_WEIGHTS_MATCH_H
#define STINT_JOBS_WEIGHTS_MATCH_H

#include "store/weights/matched.h"

/* Notes in `weights` the array for each tensor, and sorts their dict. A head that is absent or of
 * another size is left without, and `*new_head` is then true. Any other difference is bad input.
 * Unless `lists` is NULL, it notes its choices, and adds to that JSON list a line each for what is
 * loaded, left out and newly initialised.
 * Messages call the dict `source`. `task` is the model's, or NULL. A task's own tensor is found
 * under its name, or else its plain name; other tasks' heads are ignored. */
int match_weights(struct matched_weights *weights, const char *source, const struct model *model,
                  const char *task, bool *new_head, json_t *lists, struct error *error);

#endif
