/* A TIFF file in a folder of pictures. It becomes a PNG, which keeps its pixels and which the
 * loader can decode. */
#ifndef STINT_DATA_PACK_TIFF_PICTURE_H
#define STINT_DATA_PACK_TIFF_PICTURE_H

#include "base/error.h"
#include "data/image/format.h"

#include <stdbool.h>

/* Looks at a file's first bytes. */
bool tiff_picture_recognise(struct image_file start);

/* From its header: refuses all but one grey or RGB picture of up to 16 bits. */
int tiff_picture_check(const char *path, struct error *error);

/* The caller frees the bytes. Messages name the file. */
uint8_t *tiff_picture_convert(const char *path, size_t *size, struct error *error);

#endif
