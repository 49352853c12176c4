/* Finds the samples in the files of a set with axes, without reading any. */
#ifndef STINT_DATA_DENSE_SCAN_H
#define STINT_DATA_DENSE_SCAN_H

#include "data/dense/index.h"

/* Fills in the catalog, the form, and a block for each file or group. */
int dense_scan(struct dense_index *index, struct error *error);

#endif
