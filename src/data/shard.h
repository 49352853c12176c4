/* The name and version of the format that src/data/pack/ writes and src/data/read/ reads. */
#ifndef STINT_DATA_SHARD_H
#define STINT_DATA_SHARD_H

#define SHARD_FORMAT "stint-shard"
#define SHARD_VERSION 1

#endif
