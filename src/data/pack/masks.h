/* Turns a folder of images and a folder of masks or fields into a folder of shards. */
#ifndef STINT_DATA_PACK_MASKS_H
#define STINT_DATA_PACK_MASKS_H

#include "data/pack/pack.h"

struct mask_summary {
    struct writer_summary written;
    int rank;
    int64_t least[3]; /* of each side */
    int64_t most[3];
    int channels;
    enum target_kind target;
    int target_channels;
};

/* Of the request it heeds `source`, `folder`, `target_kind`, `shard_bytes`, `progress` and the
 * option `channels_first`. */
int pack_masks(const struct pack_request *request, const char *masks, struct mask_summary *summary,
               struct error *error);

#endif
