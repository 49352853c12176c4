/* Gives the datasets of one block their axes, and checks that they fit each other. */
#ifndef STINT_DATA_DENSE_FIT_H
#define STINT_DATA_DENSE_FIT_H

#include "data/dense/choice.h"

/* The block's arrays are described and named. This fills in their axes and channels, the block's
 * extents, and a form of its own. The message goes on from the file's name. */
int dense_fit(struct dense_index *index, const struct dense_choice *choice,
              struct dense_block *block, struct dense_form *form, struct error *error);

#endif
