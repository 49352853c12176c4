/* What reading and writing TIFF share: libtiff's messages, and the tags that a result inherits. */
#ifndef STINT_DATA_RASTER_TIFF_TAGS_H
#define STINT_DATA_RASTER_TIFF_TAGS_H

#include "data/raster/stored.h"

#include <tiffio.h>

/* Call it before a file is opened. From then on libtiff prints nothing, and tiff_reason() is the
 * first error that it has met on this thread since. */
void tiff_listen(void);
const char *tiff_reason(void);

/* The current page's description, or "". */
const char *tiff_description(TIFF *tiff);
bool tiff_is_imagej(const char *description);

/* Keeps the current page's resolution, its GeoTIFF tags and ImageJ's calibration as the header, and
 * fills the affine. Returns 1 for a GeoTIFF, 0 for another, or -1. */
int tiff_keep_tags(TIFF *tiff, struct stored_raster *stored, struct error *error);

/* Gives those to the page that is being written. False if that fails. */
bool tiff_restore_tags(TIFF *tiff, const struct stored_raster *stored);

#endif
