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

/* For a source that has given no sample yet. Leaves out the row numbers, or the columns that the
 * training set lacks, and delivers doubles where they matter. It reads the file by itself, no
 * further than it must, and leaves its faults for the source to report. */
int profile_for_packing(struct source *source, bool keeps_row_numbers, struct profile_model model,
                        struct error *error);

#endif
