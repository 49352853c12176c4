/* PNG, through libpng. */
#include "data/image/codec.h"

#include "data/image/orientation.h"

#include <png.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEFLATE_MAX_RATIO = 1032
};

struct reader {
    png_structp png;
    png_infop info;
    struct image_file unread;
    struct error *error;
    bool out_of_memory;
};

static int out_of_memory(struct error *error)
{
    return error_failure(error, "out of memory for a PNG picture");
}

static void on_error(png_structp png, const char *reason)
{
    struct reader *reader = png_get_error_ptr(png);

    if (reader->out_of_memory)
        out_of_memory(reader->error);
    else
        codec_damaged(reader->error, "PNG", reason);
    png_longjmp(png, 1);
}

/* Warnings are about chunks that hold no pixels. */
static void on_warning(png_structp png, const char *reason)
{
    (void)png;
    (void)reason;
}

/* Notes a failure, which libpng would report just as it does a fault in the file. */
static void *on_allocate(png_structp png, png_alloc_size_t size)
{
    struct reader *reader = png_get_mem_ptr(png);
    void *memory = malloc(size);

    reader->out_of_memory |= !memory;
    return memory;
}

static void on_read(png_structp png, png_bytep bytes, size_t size)
{
    struct reader *reader = png_get_io_ptr(png);

    if (size > reader->unread.size) {
        codec_cut_short(reader->error, "PNG");
        png_longjmp(png, 1);
    }
    memcpy(bytes, reader->unread.bytes, size);
    reader->unread.bytes += size;
    reader->unread.size -= size;
}

static int reader_create(struct reader *reader, struct image_file file, struct error *error)
{
    *reader = (struct reader){.unread = file, .error = error};
    reader->png = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, reader, on_error, on_warning,
                                           reader, on_allocate, NULL);
    reader->info = png_create_info_struct(reader->png);
    return reader->info ? 0 : out_of_memory(error);
}

static void reader_start(struct reader *reader)
{
    png_set_read_fn(reader->png, reader, on_read);
    png_set_user_limits(reader->png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);

    /* Texts and colour profiles are passed over, not inflated. */
    png_set_keep_unknown_chunks(reader->png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_keep_unknown_chunks(reader->png, PNG_HANDLE_CHUNK_AS_DEFAULT, (png_const_bytep) "eXIf",
                                1);
    png_read_info(reader->png, reader->info);
}

static int read_exif_tag(const struct reader *reader)
{
    png_uint_32 size;
    png_bytep exif;

    if (!png_get_eXIf_1(reader->png, reader->info, &size, &exif))
        return 0;
    return orientation_in_exif((struct image_file){exif, size}, reader->error);
}

static int read_header(struct reader *reader, struct codec_header *header)
{
    png_structp png = reader->png;
    png_infop info = reader->info;

    if (setjmp(png_jmpbuf(png)))
        return -1;

    reader_start(reader);
    *header = (struct codec_header){
        .height = (int)png_get_image_height(png, info),
        .width = (int)png_get_image_width(png, info),
        .channels = png_get_color_type(png, info) & PNG_COLOR_MASK_COLOR ? 3 : 1,
        .is_deep = png_get_bit_depth(png, info) == 16,
    };
    if (codec_check_size(header->height, header->width, reader->error) < 0)
        return -1;

    /* So that a header alone reserves no memory. */
    if (reader->unread.size <
        png_get_rowbytes(png, info) * (size_t)header->height / DEFLATE_MAX_RATIO)
        return codec_cut_short(reader->error, "PNG");

    header->exif_tag = read_exif_tag(reader);
    return header->exif_tag < 0 ? -1 : 0;
}

static int describe(struct image_file file, struct codec_header *header, struct error *error)
{
    struct reader reader;
    const int result = reader_create(&reader, file, error) < 0 ? -1 : read_header(&reader, header);

    png_destroy_read_struct(&reader.png, &reader.info, NULL);
    if (result < 0 || header->exif_tag > 0)
        return result;

    header->other_tag = orientation_in_png(file, error);
    return header->other_tag < 0 ? -1 : 0;
}

/* An interlaced picture comes in several passes, each of which fills in more of every row. */
static void read_rows(struct reader *reader, const struct codec_request *request, int passes,
                      uint8_t *first, size_t stride)
{
    const int height = (int)png_get_image_height(reader->png, reader->info);
    const int bottom = request->top + request->height;

    for (int pass = 1; pass <= passes; pass++) {
        const int end = pass < passes ? height : bottom;

        for (int row = 0; row < end; row++) {
            const bool wanted = row >= request->top && row < bottom;

            png_read_row(reader->png, wanted ? first + (size_t)(row - request->top) * stride : NULL,
                         NULL);
        }
    }
    if (bottom == height)
        png_read_end(reader->png, NULL);
}

/* From 16 bits to floats, in place. */
static void widen_row(uint8_t *row, size_t count)
{
    while (count-- > 0) {
        const float value = (float)png_get_uint_16(row + 2 * count) / UINT16_MAX;

        memcpy(row + count * sizeof value, &value, sizeof value);
    }
}

static int read_box(struct reader *reader, const struct codec_request *request,
                    struct byte_buffer *buffer, struct codec_pixels *pixels)
{
    png_structp png = reader->png;

    if (setjmp(png_jmpbuf(png)))
        return -1;

    reader_start(reader);
    if (request->labels) {
        png_set_packing(png);
    } else {
        png_set_expand(png);
        png_set_strip_alpha(png);
    }
    if (request->deep)
        png_set_swap(png);
    else if (!request->floats)
        png_set_strip_16(png);
    if (request->colour)
        png_set_gray_to_rgb(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, reader->info);

    pixels->channels = png_get_channels(png, reader->info);
    pixels->stride = png_get_rowbytes(png, reader->info) * (request->floats ? 2 : 1);
    if (byte_buffer_reserve(buffer, (size_t)request->height * pixels->stride, reader->error) < 0)
        return -1;
    pixels->first =
        buffer->bytes + request->left * pixels->channels * (request->floats ? sizeof(float) : 1);

    read_rows(reader, request, passes, buffer->bytes, pixels->stride);
    for (int row = 0; request->floats && row < request->height; row++)
        widen_row(buffer->bytes + (size_t)row * pixels->stride, pixels->stride / sizeof(float));
    return 0;
}

static int decode(struct image_file file, const struct codec_request *request,
                  struct byte_buffer *buffer, struct codec_pixels *pixels, struct error *error)
{
    struct reader reader;
    const int result =
        reader_create(&reader, file, error) < 0 ? -1 : read_box(&reader, request, buffer, pixels);

    png_destroy_read_struct(&reader.png, &reader.info, NULL);
    return result;
}

static int write_picture(const struct image *image, png_uint_32 flags, struct byte_buffer *buffer,
                         size_t *size, struct error *error)
{
    png_image png = {.version = PNG_IMAGE_VERSION,
                     .height = (png_uint_32)image->height,
                     .width = (png_uint_32)image->width,
                     .format = flags | (image->channels == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB)};

    *size = PNG_IMAGE_PNG_SIZE_MAX(png);
    if (byte_buffer_reserve(buffer, *size, error) < 0)
        return -1;
    if (!png_image_write_to_memory(&png, buffer->bytes, size, 0, image->pixels, 0, NULL))
        return error_failure(error, "cannot encode a PNG picture: %s", png.message);
    return 0;
}

static int encode(const struct image *image, int quality, struct byte_buffer *buffer, size_t *size,
                  struct error *error)
{
    (void)quality;
    return write_picture(image, 0, buffer, size, error);
}

/* "Linear" is libpng's word for 16 bits that it writes as they are. */
static int encode_deep(const struct image *image, struct byte_buffer *buffer, size_t *size,
                       struct error *error)
{
    return write_picture(image, PNG_FORMAT_FLAG_LINEAR, buffer, size, error);
}

const struct codec codec_png = {
    .signature = "\x89PNG\r\n\x1a\n",
    .max_reduction = 1,
    .describe = describe,
    .decode = decode,
    .encode = encode,
    .encode_deep = encode_deep,
};
