/* Refuses rasters in other units than the training set's, unless the config says not to. */
#ifndef STINT_DATA_DENSE_RASTER_SCALE_H
#define STINT_DATA_DENSE_RASTER_SCALE_H

#include "data/data.h"
#include "data/raster/folder.h"

/* For values that are too large. `name` is for messages. */
int raster_scale_check(const struct data *data, const struct raster *raster, const char *name,
                       struct error *error);

/* For values that are too small too. One file among many may well be dark, so it takes several. */
int raster_scale_check_folder(const struct data *data, const struct raster_folder *folder,
                              const struct raster_hint *hint, const char *name,
                              struct error *error);

#endif
