/* Reads a TIFF file as a raster. Its pages are slices, or also channels where ImageJ's or OME's
 * description says so. Pages that are previews or transparency masks are passed over. */
#include "data/raster/tiff_tags.h"

#include "base/memory.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_GAIN = 1 << 16,       /* that a compression is taken to reach */
    MAX_SPARE_BYTES = 1 << 26 /* by which a tile may be larger than its page */
};

/* What all pages must agree in. It has no padding. */
struct page {
    uint32_t height;
    uint32_t width;
    uint16_t samples;
    uint16_t bits;
    uint16_t format;
    uint16_t photometric;
};

struct reader {
    const struct raster_request *request;
    struct stored_raster *stored;
    TIFF *tiff;
    struct page page; /* the first */
    int64_t pages;
    int64_t channel_pages; /* for each slice */
    bool channels_slowest;
    bool uses_palette;

    uint8_t *block; /* a strip or a tile */
    size_t block_capacity;
};

/* The part of a page that a strip or a tile holds. */
struct block {
    int64_t top;
    int64_t left;
    int64_t rows;
    int64_t columns;
    int samples;
    int64_t row_bytes;
};

static int damaged(const struct reader *reader, struct error *error)
{
    return error_input(error, "%s is a truncated, damaged or unsupported TIFF file (%s)",
                       reader->request->path, tiff_reason());
}

static int unsupported(const struct reader *reader, const char *what, struct error *error)
{
    return error_input(error, "%s has %s; save it as a plain TIFF image or stack",
                       reader->request->path, what);
}

static struct page page_of(TIFF *tiff)
{
    struct page page = {.photometric = PHOTOMETRIC_MINISBLACK};
    uint16_t compression = COMPRESSION_NONE;

    TIFFGetField(tiff, TIFFTAG_IMAGELENGTH, &page.height);
    TIFFGetField(tiff, TIFFTAG_IMAGEWIDTH, &page.width);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_SAMPLESPERPIXEL, &page.samples);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_BITSPERSAMPLE, &page.bits);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_SAMPLEFORMAT, &page.format);
    TIFFGetField(tiff, TIFFTAG_PHOTOMETRIC, &page.photometric);
    TIFFGetField(tiff, TIFFTAG_COMPRESSION, &compression);
    if (page.photometric == PHOTOMETRIC_YCBCR && compression == COMPRESSION_JPEG &&
        TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB))
        page.photometric = PHOTOMETRIC_RGB;
    return page;
}

/* Goes to the first page of data, or to the next. Returns 0 at the end. */
static int find_page(const struct reader *reader, bool is_first, struct error *error)
{
    for (bool stays = is_first;; stays = false) {
        uint32_t kind = 0;

        if (!stays && TIFFLastDirectory(reader->tiff))
            return 0;
        if (!stays && !TIFFReadDirectory(reader->tiff))
            return damaged(reader, error);
        TIFFGetField(reader->tiff, TIFFTAG_SUBFILETYPE, &kind);
        if (!(kind & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)))
            return 1;
    }
}

/* Leaves the file at its first page of data. */
static int count_pages(struct reader *reader, struct error *error)
{
    int found = find_page(reader, true, error);
    const uint64_t first = TIFFCurrentDirOffset(reader->tiff);

    if (found <= 0)
        return found < 0 ? -1 : unsupported(reader, "only previews", error);

    reader->page = page_of(reader->tiff);
    for (reader->pages = 1; (found = find_page(reader, false, error)) > 0; reader->pages++) {
        const struct page page = page_of(reader->tiff);

        if (memcmp(&page, &reader->page, sizeof page) != 0)
            return unsupported(reader, "pages of different sizes or types", error);
    }
    if (found < 0)
        return -1;
    if (TIFFCurrentDirOffset(reader->tiff) != first && !TIFFSetDirectory(reader->tiff, 0))
        return damaged(reader, error);
    return find_page(reader, true, error) > 0 ? 0 : damaged(reader, error);
}

static int64_t number_after(const char *text, const char *key)
{
    const char *found = strstr(text, key);
    const int64_t number = found ? strtoll(found + strlen(key), NULL, 10) : 1;

    return MIN_OF(MAX_OF(number, 1), RASTER_MAX_VALUES);
}

static int find_channel_pages(struct reader *reader, struct error *error)
{
    const char *text = tiff_description(reader->tiff);
    const bool is_imagej = tiff_is_imagej(text);
    const char *order = is_imagej ? NULL : strstr(text, "DimensionOrder=\"XY");

    reader->channel_pages = 1;
    if (!is_imagej && !order)
        return 0;

    const int64_t slices = number_after(text, is_imagej ? "\nslices=" : " SizeZ=\"");
    const int64_t times = number_after(text, is_imagej ? "\nframes=" : " SizeT=\"");
    const int64_t channels = is_imagej ? number_after(text, "\nchannels=")
                                       : number_after(text, " SizeC=\"") / reader->page.samples;

    if (slices > 1 && times > 1)
        return unsupported(reader, "both slices and times", error);
    reader->channel_pages = MAX_OF(channels, 1);
    if (reader->pages != (is_imagej ? number_after(text, "\nimages=")
                                    : reader->channel_pages * slices * times) ||
        reader->pages % reader->channel_pages != 0)
        return error_input(error,
                           "%s has %s page%s, but its description counts otherwise; if the file is "
                           "whole, save it as one plain stack",
                           reader->request->path, text_count(reader->pages).text,
                           text_plural(reader->pages));
    if (order)
        reader->channels_slowest = order[strcspn(order, times > 1 ? "CT" : "CZ")] != 'C';
    return 0;
}

static bool find_type(struct page page, enum number_type *type)
{
    const int size = page.bits == 8 ? 0 : page.bits == 16 ? 1 : page.bits == 32 ? 2 : 3;
    const bool is_whole_bytes = size < 3 || page.bits == 64;

    if (page.format == SAMPLEFORMAT_IEEEFP) {
        *type = NUMBER_F16 + size - 1;
        return is_whole_bytes && size > 0;
    }
    if (page.format == SAMPLEFORMAT_INT) {
        *type = NUMBER_I8 + size;
        return is_whole_bytes;
    }
    *type = is_whole_bytes ? NUMBER_U8 + size : page.bits < 8 ? NUMBER_U8 : NUMBER_U16;
    return (page.format == SAMPLEFORMAT_UINT || page.format == SAMPLEFORMAT_VOID) &&
           (is_whole_bytes || (page.bits >= 1 && page.bits < 16));
}

/* tifffile and GDAL call any fourth band alpha, so only that of an ordinary picture is dropped. */
static void find_colours(struct reader *reader, bool is_geotiff)
{
    struct stored_raster *stored = reader->stored;
    const struct page *page = &reader->page;
    const int colours = page->photometric == PHOTOMETRIC_RGB ? 3 : 1;
    const uint16_t *extras = NULL;
    uint16_t count = 0;

    if (reader->channel_pages > 1)
        return;

    TIFFGetField(reader->tiff, TIFFTAG_EXTRASAMPLES, &count, &extras);
    stored->has_alpha =
        page->samples == colours + 1 && count == 1 && extras[0] != EXTRASAMPLE_UNSPECIFIED;
    stored->alpha_may_be_data = is_geotiff || stored->type != NUMBER_U8;
    stored->is_picture = page->samples == colours + stored->has_alpha && reader->pages == 1;

    /* To ImageJ a palette is only a way to show the numbers. */
    reader->uses_palette = page->photometric == PHOTOMETRIC_PALETTE && page->samples == 1 &&
                           stored->type == NUMBER_U8 && !reader->request->is_mask &&
                           !tiff_is_imagej(tiff_description(reader->tiff));
}

static int describe(struct reader *reader, struct error *error)
{
    struct stored_raster *stored = reader->stored;
    const struct page *page = &reader->page;
    uint16_t orientation = ORIENTATION_TOPLEFT;
    uint32_t depth = 1;

    if (count_pages(reader, error) < 0)
        return -1;
    TIFFGetField(reader->tiff, TIFFTAG_IMAGEDEPTH, &depth);
    TIFFGetField(reader->tiff, TIFFTAG_ORIENTATION, &orientation);
    if (page->samples == 0 || !find_type(*page, &stored->type))
        return unsupported(reader, "numbers of an unusual type", error);
    if (page->photometric > PHOTOMETRIC_PALETTE)
        return unsupported(reader, "colours that are neither grey nor RGB", error);
    if (depth != 1)
        return unsupported(reader, "several slices in one page", error);

    const int is_geotiff = tiff_keep_tags(reader->tiff, stored, error);
    if (is_geotiff < 0 || find_channel_pages(reader, error) < 0)
        return -1;
    find_colours(reader, is_geotiff);

    const int64_t sides[] = {reader->pages / reader->channel_pages, page->height, page->width};
    stored->layout.format = RASTER_TIFF;
    stored->layout.rank = sides[0] > 1 || reader->request->hint.rank == 3 ? 3 : 2;
    stored->layout.orientation = orientation <= ORIENTATION_LEFTBOT ? orientation : 0;
    return stored_set_size(stored, sides,
                           reader->uses_palette ? 3 : reader->channel_pages * page->samples,
                           reader->request->path, error);
}

/* Of a row in which numbers take fewer bits than their type, the highest bit first. */
static uint16_t bits_at(const uint8_t *row, int64_t index, int bits)
{
    unsigned value = 0;

    for (int64_t bit = index * bits; bit < (index + 1) * bits; bit++)
        value = value << 1 | (row[bit / 8] >> (7 - bit % 8) & 1);
    return (uint16_t)value;
}

/* `first` is the place of the block's first channel in the page's first pixel. */
static void place_block(const struct reader *reader, const struct block *block, uint8_t *first)
{
    const size_t each = number_bytes(reader->stored->type);
    const size_t pixel_bytes = each * (size_t)reader->stored->channels;
    const size_t run = each * (size_t)block->samples;
    const int bits = reader->page.bits;

    for (int64_t row = 0; row < block->rows; row++) {
        const uint8_t *from = reader->block + row * block->row_bytes;
        uint8_t *to = first + ((block->top + row) * reader->page.width + block->left) * pixel_bytes;

        if (bits % 8 == 0 && run == pixel_bytes) {
            memcpy(to, from, block->columns * run);
            continue;
        }
        for (int64_t column = 0; column < block->columns; column++, to += pixel_bytes) {
            if (bits % 8 == 0)
                memcpy(to, from + column * run, run);
            for (int sample = 0; bits % 8 != 0 && sample < block->samples; sample++) {
                const uint16_t value = bits_at(from, column * block->samples + sample, bits);

                memcpy(to + sample * each, &value, each);
            }
        }
    }
}

static int read_page(struct reader *reader, uint8_t *first, struct error *error)
{
    TIFF *tiff = reader->tiff;
    const struct page page = page_of(tiff);
    const bool tiled = TIFFIsTiled(tiff);
    const size_t each = number_bytes(reader->stored->type);
    uint16_t planar = PLANARCONFIG_CONTIG;
    uint32_t rows = page.height;
    uint32_t columns = page.width;

    TIFFGetField(tiff, TIFFTAG_PLANARCONFIG, &planar);
    TIFFGetField(tiff, tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, &rows);
    if (tiled)
        TIFFGetField(tiff, TIFFTAG_TILEWIDTH, &columns);

    const int planes = planar == PLANARCONFIG_SEPARATE ? page.samples : 1;
    const tmsize_t size = tiled ? TIFFTileSize(tiff) : TIFFStripSize(tiff);
    struct block block = {.samples = page.samples / planes};

    block.row_bytes = DIVIDE_UP((int64_t)columns * block.samples * page.bits, 8);
    if (memcmp(&page, &reader->page, sizeof page) != 0 || rows == 0 || columns == 0 || size <= 0 ||
        (size_t)size > (size_t)page.height * page.width * page.samples * each + MAX_SPARE_BYTES)
        return damaged(reader, error);
    if (memory_reserve(&reader->block, &reader->block_capacity, (size_t)size, 1, error) < 0)
        return -1;

    uint32_t index = 0;
    for (int plane = 0; plane < planes; plane++) {
        for (block.top = 0; block.top < page.height; block.top += rows) {
            for (block.left = 0; block.left < page.width; block.left += columns, index++) {
                block.rows = MIN_OF(rows, page.height - block.top);
                block.columns = MIN_OF(columns, page.width - block.left);
                if ((tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip)(
                        tiff, index, reader->block, size) < block.rows * block.row_bytes)
                    return damaged(reader, error);
                place_block(reader, &block, first + plane * each);
            }
        }
    }
    return 0;
}

/* Each pixel's first channel holds its index. */
static int apply_palette(const struct reader *reader, uint8_t *pixels, struct error *error)
{
    const uint16_t *palette[3];

    if (!TIFFGetField(reader->tiff, TIFFTAG_COLORMAP, &palette[0], &palette[1], &palette[2]))
        return damaged(reader, error);
    for (size_t i = 0; i < (size_t)reader->page.height * reader->page.width; i++, pixels += 3) {
        for (int channel = 2; channel >= 0; channel--)
            pixels[channel] = palette[channel][pixels[0]] >> 8;
    }
    return 0;
}

static int read_pages(struct reader *reader, struct error *error)
{
    struct stored_raster *stored = reader->stored;
    const size_t each = number_bytes(stored->type);
    const int64_t depth = stored->layout.sides[0];
    const size_t slice_bytes = stored_count(stored) / depth * each;

    if (stored_allocate(stored, reader->request->path, MAX_GAIN, error) < 0)
        return -1;

    for (int64_t page = 0; page < reader->pages; page++) {
        const int64_t slice =
            reader->channels_slowest ? page % depth : page / reader->channel_pages;
        const int64_t channel =
            reader->channels_slowest ? page / depth : page % reader->channel_pages;
        uint8_t *first =
            (uint8_t *)stored->values + slice * slice_bytes + channel * reader->page.samples * each;

        if (page > 0 && find_page(reader, false, error) <= 0)
            return damaged(reader, error);
        if (read_page(reader, first, error) < 0 ||
            (reader->uses_palette && apply_palette(reader, first, error) < 0))
            return -1;
    }
    return 0;
}

int tiff_file_read(const struct raster_request *request, struct stored_raster *stored,
                   struct error *error)
{
    struct reader reader = {.request = request, .stored = stored};

    /* Not mapped, since a file that shrinks would then end the process. */
    tiff_listen();
    reader.tiff = TIFFOpen(request->path, "rm");
    if (!reader.tiff)
        return damaged(&reader, error);

    int result = describe(&reader, error);
    if (result == 0 && request->wants_values)
        result = read_pages(&reader, error);
    free(reader.block);
    TIFFClose(reader.tiff);
    return result;
}
