/* The HDF5 of a shard of images with masks: a group for each pair. Hold HDF5's lock. */
#ifndef STINT_DATA_PACK_PAIR_SHARD_H
#define STINT_DATA_PACK_PAIR_SHARD_H

#include "base/h5.h"
#include "data/raster/raster.h"
#include "model/sample_shape.h"

/* A file in memory, for samples of `rank` spatial axes. */
hid_t pair_shard_create(int rank, enum target_kind kind, struct error *error);

/* `index` is the pair's place in the whole set. */
int pair_shard_add(hid_t file, int64_t index, const char *name, const struct raster *image,
                   const struct raster *mask, enum target_kind kind, struct error *error);

/* As checksum_verify(), for every dataset of every pair. */
int pair_shard_verify(hid_t file, struct error *error);

#endif
