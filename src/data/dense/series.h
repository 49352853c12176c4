/* Cuts series into windows, and numbers the samples. */
#ifndef STINT_DATA_DENSE_SERIES_H
#define STINT_DATA_DENSE_SERIES_H

#include "data/dense/index.h"

/* For an index whose blocks are as the files have them. A split holds whole series out. Where they
 * are too few for that, this cuts a stretch off each, and puts its windows last. */
int series_cut(struct dense_index *index, struct error *error);

#endif
