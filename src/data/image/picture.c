#include "data/image/picture.h"

#include "base/memory.h"
#include "base/text.h"

#include <string.h>

static const struct codec *const codecs[] = {
    [IMAGE_JPEG] = &codec_jpeg,
    [IMAGE_PNG] = &codec_png,
};

/* What else turns up in folders of photographs, often under a name that ends in .jpg. */
static const struct {
    size_t offset;
    const char *signature;
    const char *name;
} strangers[] = {
    {0, "GIF8", "a GIF picture"},
    {8, "WEBP", "a WebP picture"},
    {0, "II*", "a TIFF picture"},
    {4, "ftyphei", "a HEIC picture"},
    {4, "ftypavif", "an AVIF picture"},
    {0, "BM", "a BMP picture"},
    {0, "<", "a web page or other markup"},
    {0, "version https://git-lfs", "a Git LFS pointer (run 'git lfs pull')"},
};

static bool has_signature(struct image_file file, size_t offset, const char *signature)
{
    const size_t length = strlen(signature);

    return file.size >= offset + length && memcmp(file.bytes + offset, signature, length) == 0;
}

enum image_format image_recognise(struct image_file file)
{
    for (size_t format = IMAGE_JPEG; format < COUNT_OF(codecs); format++) {
        if (has_signature(file, 0, codecs[format]->signature))
            return (enum image_format)format;
    }
    return IMAGE_UNKNOWN;
}

static int refuse_format(struct image_file file, struct error *error)
{
    if (file.size == 0)
        return error_input(error, "the file is empty");

    for (size_t row = 0; row < COUNT_OF(strangers); row++) {
        if (has_signature(file, strangers[row].offset, strangers[row].signature))
            return error_input(error, "the file is %s, not a JPEG or PNG", strangers[row].name);
    }
    return error_input(error, "the file is not a JPEG or PNG");
}

int picture_open(struct picture *picture, struct image_file file, struct error *error)
{
    const enum image_format format = image_recognise(file);
    struct codec_header stored;

    if (format == IMAGE_UNKNOWN)
        return refuse_format(file, error);
    if (file.size > IMAGE_MAX_BYTES)
        return error_input(error, "the file is too large: the limit for a picture is %s",
                           text_bytes(IMAGE_MAX_BYTES).text);
    if (codecs[format]->describe(file, &stored, error) < 0)
        return -1;

    *picture = (struct picture){.file = file,
                                .codec = codecs[format],
                                .stored = stored,
                                .facts = {.format = format, .channels = stored.channels}};
    picture_turn(picture, stored.exif_tag > 0 ? stored.exif_tag : stored.other_tag);
    return 0;
}

void picture_turn(struct picture *picture, int tag)
{
    const struct codec_header *stored = &picture->stored;

    picture->orientation = orientation_of(tag);
    picture->facts.height = picture->orientation.transpose ? stored->width : stored->height;
    picture->facts.width = picture->orientation.transpose ? stored->height : stored->width;
}

bool image_is_deep(struct image_file file)
{
    struct picture picture = {0};
    struct error ignored;

    return picture_open(&picture, file, &ignored) == 0 && picture.stored.is_deep;
}

void picture_cmyk_to_rgb(uint8_t *row, int width)
{
    for (int pixel = 0; pixel < width; pixel++) {
        const int white = row[4 * pixel + 3];

        for (int channel = 0; channel < 3; channel++)
            row[3 * pixel + channel] = (uint8_t)((row[4 * pixel + channel] * white + 127) / 255);
    }
}

/* Luma by ITU-R BT.601, with 16 bits after the point. */
static void rgb_to_grey(uint8_t *row, int width)
{
    for (int pixel = 0; pixel < width; pixel++) {
        const uint8_t *rgb = row + 3 * pixel;

        row[pixel] = (uint8_t)((19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + 32768) >> 16);
    }
}

static void floats_to_grey(float *row, int width)
{
    for (int pixel = 0; pixel < width; pixel++)
        row[pixel] =
            0.299F * row[3 * pixel] + 0.587F * row[3 * pixel + 1] + 0.114F * row[3 * pixel + 2];
}

int picture_decode(const struct picture *picture, const struct codec_request *request,
                   struct byte_buffer *buffer, struct codec_pixels *pixels, struct error *error)
{
    if (picture->codec->decode(picture->file, request, buffer, pixels, error) < 0)
        return -1;

    for (int row = 0; row < request->height; row++) {
        uint8_t *first = pixels->first + (size_t)row * pixels->stride;

        if (pixels->channels == 4)
            picture_cmyk_to_rgb(first, request->width);
        if (pixels->channels > 1 && !request->colour && request->floats)
            floats_to_grey((float *)first, request->width);
        else if (pixels->channels > 1 && !request->colour)
            rgb_to_grey(first, request->width);
    }
    pixels->channels = request->colour ? 3 : 1;
    return 0;
}
