/* Finds the samples in the files of a set with axes, without reading any. */
#ifndef STINT_DATA_DENSE_SCAN_H
#define STINT_DATA_DENSE_SCAN_H

#include "data/dense/index.h"

/* Collective, with one outcome. The index is zeroed but for its window, and its catalog's options
 * and schema. Release it even if this fails. */
int dense_scan(struct dense_index *index, const struct cluster *cluster, struct error *error);

#endif
