/* A table in an HDF5 file, read row by row as the text that a CSV file would have: a dataset of
 * records, or a pandas data frame in its fixed or its table format. A frame's index is left out. */
#ifndef STINT_DATA_FRAME_FRAME_H
#define STINT_DATA_FRAME_FRAME_H

#include "data/names.h"
#include "data/pack/rows.h"

struct frame_request {
    const char *path;               /* outlives the frame */
    const char *name;               /* of the dataset or the group, or NULL */
    const struct name_list *wanted; /* columns that tell which is meant, if the file has several */
    bool quiet;
};

struct frame;

/* False also for a file that is not HDF5. */
bool frame_is_in(const char *path);

/* Fills an empty list with the names of its columns. */
struct frame *frame_open(const struct frame_request *request, struct name_list *names,
                         struct error *error);
void frame_close(struct frame *frame);

/* As rows_next(). A row's `line` is its index, and a missing value is an empty cell. */
int frame_next(struct frame *frame, struct row *row, struct error *error);

#endif
