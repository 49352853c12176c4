/* What pandas, MATLAB, SciPy and others keep in HDF5 that is no plain array of samples, though its
 * parts may look like one. Hold HDF5's lock. */
#ifndef STINT_DATA_READ_FOREIGN_H
#define STINT_DATA_READ_FOREIGN_H

#include "base/h5.h"

struct foreign {
    const char *what;   /* as in "a sparse matrix" */
    const char *advice; /* NULL if it is only bookkeeping, such as an index */
    bool is_array;      /* it holds what it seems to, so the user may name it */
    bool hides_data;    /* it may well be what the user wants to train on */
};

/* For a dataset or a group, by its whole name. NULL if there is nothing foreign about it. */
const struct foreign *foreign_find(hid_t file, const char *name);

/* Whether the dataset holds the values of a pandas series or frame, which its group names. */
bool foreign_is_in_frame(hid_t file, const char *name);

#endif
