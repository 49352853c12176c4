/* What only a look through all of a source's inputs tells: which columns merely number the rows,
 * and whether float32 is enough. */
#ifndef STINT_DATA_PACK_PROFILE_H
#define STINT_DATA_PACK_PROFILE_H

#include "data/pack/source.h"

/* The inputs of a training set, which another source must match. */
struct profile_model {
    int count;                 /* in a row; 0 if there is no such set */
    struct name_list *columns; /* their names, or NULL */
};

/* These two are for a source that has given no sample yet. They read its file by themselves, no
 * further than they must, and leave its faults for the source to report. */

/* For packing. Leaves out the row numbers, if asked to, and delivers doubles where they matter. */
int profile_for_packing(struct source *source, bool keeps_row_numbers, struct profile_model model,
                        struct error *error);

/* For a trained model of `count` inputs. Leaves out the row numbers, if they are what is too many.
 */
int profile_for_model(struct source *source, int count, struct error *error);

#endif
