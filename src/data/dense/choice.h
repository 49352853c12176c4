/* Which datasets a set with axes reads, and what their axes are said to be: by the set's own keys,
 * by its shards, or by the training set. */
#ifndef STINT_DATA_DENSE_CHOICE_H
#define STINT_DATA_DENSE_CHOICE_H

#include "data/dense/index.h"
#include "data/read/scan.h"

/* All zeros is none. */
struct dense_choice {
    struct name_list names[DATA_SIDES];
    struct axes axes[DATA_SIDES][DENSE_MAX_STACKED];
    bool
        has_target_axes; /* else a target that is an input too has its axes, and others have none */
    bool predicts_itself;
};

/* From the first file. It also fills in the names in the set's facts. Hold HDF5's lock. */
int dense_choose(struct dense_choice *choice, const struct scan *scan, bool has_window,
                 struct error *error);
void dense_choice_release(struct dense_choice *choice);

/* Whether these are shards from 'stint pack --masks'. Hold HDF5's lock. */
bool dense_is_packed(hid_t file);

#endif
