#include "data/pack/tiff_picture.h"

#include "base/sizes.h"
#include "data/image/codec.h"
#include "data/raster/raster.h"
#include "data/raster/tiff_tags.h"

#include <stdlib.h>
#include <string.h>

bool tiff_picture_recognise(struct image_file start)
{
    static const char signatures[][4] = {
        {'I', 'I', '*', 0}, {'M', 'M', 0, '*'}, {'I', 'I', '+', 0}, {'M', 'M', 0, '+'}};
    bool found = false;

    for (size_t i = 0; start.size >= sizeof signatures[0] && i < COUNT_OF(signatures); i++)
        found |= memcmp(start.bytes, signatures[i], sizeof signatures[i]) == 0;
    return found;
}

static int check(const struct raster *raster, const char *path, struct error *error)
{
    if (raster->rank != 2 || (raster->channels != 1 && raster->channels != 3) ||
        raster->type > NUMBER_U16)
        return error_input(error,
                           "%s is not one grey or RGB picture of up to 16 unsigned bits; save "
                           "stacks, further bands and floats as arrays in HDF5",
                           path);
    if (codec_check_size(raster->sides[1], raster->sides[2], error) == 0)
        return 0;
    error_prepend(error, "%s: ", path);
    return -1;
}

int tiff_picture_check(const char *path, struct error *error)
{
    struct raster raster;
    const int result =
        raster_describe(&raster, path, NULL, error) < 0 ? -1 : check(&raster, path, error);

    raster_clear(&raster);
    return result;
}

/* A raster has the stored numbers, but a scan of 1 bit is black and white, and 0 may be white. */
static void show_levels(const struct raster *raster, const char *path)
{
    TIFF *tiff = raster->channels == 1 ? TIFFOpen(path, "rm") : NULL;
    uint16_t photometric = PHOTOMETRIC_MINISBLACK;
    uint16_t bits = 8;

    if (!tiff)
        return;
    TIFFGetField(tiff, TIFFTAG_PHOTOMETRIC, &photometric);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_BITSPERSAMPLE, &bits);
    TIFFClose(tiff);

    const unsigned top = MAX_OF((1U << MIN_OF(bits, 16)) - 1, 1);
    const unsigned flip = photometric == PHOTOMETRIC_MINISWHITE ? top : 0;
    for (int64_t i = 0; (flip || bits < 8) && i < raster_voxels(raster); i++) {
        if (raster->type == NUMBER_U16)
            ((uint16_t *)raster->values)[i] ^= flip;
        else
            ((uint8_t *)raster->values)[i] =
                (((uint8_t *)raster->values)[i] ^ flip) * UINT8_MAX / top;
    }
}

uint8_t *tiff_picture_convert(const char *path, size_t *size, struct error *error)
{
    struct byte_buffer png = {0};
    struct raster raster;

    if (tiff_picture_check(path, error) < 0 || raster_read(&raster, path, NULL, error) < 0)
        return NULL;

    const struct image image = {raster.values, (int)raster.sides[1], (int)raster.sides[2],
                                raster.channels};
    int result = check(&raster, path, error);

    if (result == 0) {
        show_levels(&raster, path);
        result = raster.type == NUMBER_U16 ? codec_png.encode_deep(&image, &png, size, error)
                                           : codec_png.encode(&image, 0, &png, size, error);
    }
    raster_clear(&raster);
    if (result < 0)
        free(png.bytes);
    return result < 0 ? NULL : png.bytes;
}
