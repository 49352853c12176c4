/* PNG and JPEG files as rasters. A result keeps its input's order of pixels and its orientation
 * tag, so the two line up both in programs that follow the tag and in those that do not. */
#include "data/raster/stored.h"

#include "data/image/picture.h"

#include <png.h>
#include <stdlib.h>

static int decode(const struct picture *picture, bool is_mask, struct stored_raster *stored,
                  struct error *error)
{
    const struct codec_request whole = {.reduction = 1,
                                        .height = picture->stored.height,
                                        .width = picture->stored.width,
                                        .colour = picture->stored.channels == 3 && !is_mask,
                                        .deep = true,
                                        .labels = is_mask};
    struct byte_buffer buffer = {0};
    struct codec_pixels pixels = {0};
    const int result = picture->codec->decode(picture->file, &whole, &buffer, &pixels, error);

    stored->values = buffer.bytes;
    stored->channels = pixels.channels;
    stored->has_alpha = pixels.channels % 2 == 0;
    if (result == 0 && stored->has_alpha && picture->facts.format == IMAGE_JPEG) {
        picture_cmyk_to_rgb(buffer.bytes, whole.height * whole.width);
        stored->channels = 3;
        stored->has_alpha = false;
    }
    return result;
}

int picture_file_read(const struct raster_request *request, struct stored_raster *stored,
                      struct error *error)
{
    struct picture picture;
    size_t size;
    char *bytes = file_read(request->path, IMAGE_MAX_BYTES, &size, error);

    if (!bytes)
        return -1;

    int result = picture_open(&picture, (struct image_file){(uint8_t *)bytes, size}, error);
    if (result == 0) {
        const struct codec_header *header = &picture.stored;

        stored->layout.format = picture.facts.format == IMAGE_PNG ? RASTER_PNG : RASTER_JPEG;
        stored->layout.rank = 2;
        stored->layout.orientation = header->exif_tag > 0 ? header->exif_tag : header->other_tag;
        stored->type = header->is_deep ? NUMBER_U16 : NUMBER_U8;
        stored->is_picture = true;
        result = stored_set_size(stored, (int64_t[]){1, header->height, header->width},
                                 header->channels, "it", error);
    }
    if (result == 0 && request->wants_values)
        result = decode(&picture, request->is_mask, stored, error);

    if (result < 0)
        error_prepend(error, "%s: ", request->path);
    free(bytes);
    return result;
}

struct sink {
    struct file_draft *draft;
    uint64_t size;
    struct error *error;
};

static void on_error(png_structp png, const char *reason)
{
    const struct sink *sink = png_get_error_ptr(png);

    error_describe(sink->error, STINT_FAILED, "cannot write %s: %s", sink->draft->path.text,
                   reason);
    png_longjmp(png, 1);
}

static void on_write(png_structp png, png_bytep bytes, size_t size)
{
    struct sink *sink = png_get_io_ptr(png);

    if (file_draft_write(sink->draft, sink->size, bytes, size, sink->error) < 0)
        png_longjmp(png, 1);
    sink->size += size;
}

static void on_flush(png_structp png)
{
    (void)png;
}

static int encode(png_structp png, png_infop info, const struct stored_raster *stored)
{
    const int64_t *sides = stored->layout.sides;
    const size_t each = number_bytes(stored->type);
    /* A big-endian TIFF header, and a directory with one short: the orientation. */
    png_byte exif[26] = {'M', 'M', 0, '*', 0, 0, 0, 8, 0, 1, 1, 0x12, 0, 3, 0, 0, 0, 1};

    exif[19] = stored->layout.orientation;
    if (setjmp(png_jmpbuf(png)))
        return -1;

    png_set_IHDR(png, info, (png_uint_32)sides[2], (png_uint_32)sides[1], (int)each * 8,
                 PNG_COLOR_TYPE_GRAY, PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
                 PNG_FILTER_TYPE_DEFAULT);
    if (stored->layout.orientation > 1)
        png_set_eXIf_1(png, info, sizeof exif, exif);
    png_write_info(png, info);
    png_set_swap(png);
    for (int64_t row = 0; row < sides[1]; row++)
        png_write_row(png, (png_const_bytep)stored->values + (size_t)(row * sides[2]) * each);
    png_write_end(png, NULL);
    return 0;
}

int png_file_write(const struct stored_raster *stored, struct file_draft *draft,
                   struct error *error)
{
    struct sink sink = {.draft = draft, .error = error};
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, &sink, on_error, NULL);
    png_infop info = png_create_info_struct(png);

    png_set_write_fn(png, &sink, on_write, on_flush);
    const int result =
        info ? encode(png, info, stored) : error_failure(error, "out of memory for a PNG picture");

    png_destroy_write_struct(&png, &info);
    return result;
}
