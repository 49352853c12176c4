/* Copies of shards on a node's own disk. */
#ifndef STINT_DATA_READ_STAGE_H
#define STINT_DATA_READ_STAGE_H

#include "data/read/catalog.h"

/* As set_stage(). */
int stage_shards(struct catalog *catalog, const char *given, const struct cluster *cluster,
                 struct error *error);

#endif
