/* Writes a run's weights as a safetensors file, for PyTorch. */
#ifndef STINT_JOBS_WEIGHTS_EXPORT_H
#define STINT_JOBS_WEIGHTS_EXPORT_H

#include "store/weights/extract.h"

/* `shard_bytes` is the size of a folder's shards, or 0 for the usual one. */
int export_weights(const struct extract_options *options, const char *output, double shard_bytes,
                   struct extracted *extracted, struct error *error);

#endif
