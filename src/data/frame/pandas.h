/* How pandas' to_hdf() lays out a data frame. It pickles the names of columns and any Python
 * objects in them; those pickles are read as data, and nothing in them is run. Hold HDF5's lock. */
#ifndef STINT_DATA_FRAME_PANDAS_H
#define STINT_DATA_FRAME_PANDAS_H

#include "data/frame/sheet.h"

/* Both take a whole name. A part lies within a frame or a series, or is an index of PyTables. */
bool pandas_is_frame(hid_t file, const char *name);
bool pandas_is_part(hid_t file, const char *name);

/* Gives an empty sheet the frame's columns, in their order. */
int pandas_lay_out(struct sheet *sheet, const char *group, struct error *error);

#endif
