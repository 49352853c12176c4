/* Writes a raster as a deflated TIFF file, with a page for each slice. For ImageJ each channel has
 * a page too. */
#include "data/raster/tiff_tags.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    STRIP_BYTES = 1 << 18
};

/* Above it, the file may need offsets of 64 bits, which fewer programs read. */
static const double MAX_CLASSIC_BYTES = 3.5e9;

static bool describe_page(TIFF *tiff, const struct stored_raster *stored, int samples,
                          uint32_t strip_rows)
{
    static const uint16_t unspecified[RASTER_MAX_CHANNELS] = {0};
    const struct raster_layout *layout = &stored->layout;
    const bool is_signed = stored->type == NUMBER_I16 || stored->type == NUMBER_I32;
    const int format = stored->type == NUMBER_F32 ? SAMPLEFORMAT_IEEEFP
                       : is_signed                ? SAMPLEFORMAT_INT
                                                  : SAMPLEFORMAT_UINT;

    return TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, (uint32_t)layout->sides[1]) &&
           TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, (uint32_t)layout->sides[2]) &&
           TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, samples) &&
           TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 8 * (int)number_bytes(stored->type)) &&
           TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT, format) &&
           TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK) &&
           TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG) &&
           TIFFSetField(tiff, TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE) &&
           TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, strip_rows) &&
           (samples == 1 || TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, samples - 1, unspecified)) &&
           (layout->orientation <= 1 ||
            TIFFSetField(tiff, TIFFTAG_ORIENTATION, layout->orientation));
}

static bool write_pages(TIFF *tiff, const struct stored_raster *stored)
{
    const int64_t *sides = stored->layout.sides;
    const int samples = stored->order[3] == 'C' ? stored->channels : 1;
    const int64_t pages = sides[0] * stored->channels / samples;
    const int64_t row_bytes = sides[2] * samples * (int64_t)number_bytes(stored->type);
    const int64_t strip_rows = MIN_OF(DIVIDE_UP(STRIP_BYTES, row_bytes), sides[1]);
    uint8_t *values = stored->values;

    for (int64_t page = 0; page < pages; page++) {
        if (!describe_page(tiff, stored, samples, (uint32_t)strip_rows) ||
            (page == 0 && !tiff_restore_tags(tiff, stored)))
            return false;

        for (int64_t row = 0; row < sides[1]; row += strip_rows) {
            const int64_t bytes = MIN_OF(strip_rows, sides[1] - row) * row_bytes;

            if (TIFFWriteEncodedStrip(tiff, (uint32_t)(row / strip_rows), values, bytes) < 0)
                return false;
            values += bytes;
        }
        if (!TIFFWriteDirectory(tiff))
            return false;
    }
    return true;
}

int tiff_file_write(const struct stored_raster *stored, struct file_draft *draft,
                    struct error *error)
{
    const double bytes = (double)(stored_count(stored) * number_bytes(stored->type));
    const int descriptor = fcntl(draft->descriptor, F_DUPFD_CLOEXEC, 0);

    if (descriptor < 0)
        return error_failure(error, "cannot write %s: %m", draft->path.text);

    tiff_listen();
    errno = 0;
    TIFF *tiff = TIFFFdOpen(descriptor, draft->path.text, bytes > MAX_CLASSIC_BYTES ? "w8" : "w");
    const int result = tiff && write_pages(tiff, stored)
                           ? 0
                           : error_failure(error, "cannot write %s: %s", draft->path.text,
                                           errno ? strerror(errno) : tiff_reason());
    if (tiff)
        TIFFClose(tiff);
    else
        close(descriptor);
    return result;
}
