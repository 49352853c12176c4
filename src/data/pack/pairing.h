/* Finds each image's mask by name. Names match without their endings, and without a prefix or a
 * suffix that all the images or all the masks share, such as _mask or nnU-Net's _0000. */
#ifndef STINT_DATA_PACK_PAIRING_H
#define STINT_DATA_PACK_PAIRING_H

#include "data/raster/folder.h"

/* Returns each sample's place among the masks, which the caller frees, or NULL with a message that
 * names the files without a partner. Images that are the channels of one case are joined. */
int64_t *pairing_match(struct raster_folder *images, const struct raster_folder *masks,
                       struct error *error);

#endif
