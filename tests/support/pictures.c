#include "support/pictures.h"

#include "data/image/codec.h"
#include "support/unit.h"

#include <stdio.h>

#include <jpeglib.h>

uint8_t *noise_bytes(struct random_stream *stream, size_t count)
{
    uint8_t *bytes = malloc(count);

    require(bytes, "out of memory");
    for (size_t index = 0; index < count; index++)
        bytes[index] = (uint8_t)random_word(stream);
    return bytes;
}

struct image_file jpeg_of(const struct image *image, struct jpeg_layout layout)
{
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    unsigned char *bytes = NULL;
    unsigned long size = 0;

    jpeg_create_compress(&jpeg);
    jpeg_mem_dest(&jpeg, &bytes, &size);
    jpeg.image_width = (JDIMENSION)image->width;
    jpeg.image_height = (JDIMENSION)image->height;
    jpeg.in_color_space = image->channels == 3 ? JCS_RGB : JCS_GRAYSCALE;
    jpeg.input_components = image->channels;
    jpeg_set_defaults(&jpeg);
    jpeg.comp_info->h_samp_factor = layout.across;
    jpeg.comp_info->v_samp_factor = layout.down;
    if (layout.progressive)
        jpeg_simple_progression(&jpeg);

    jpeg_start_compress(&jpeg, TRUE);
    for (int row = 0; row < image->height; row++)
        jpeg_write_scanlines(
            &jpeg, &(JSAMPROW){(JSAMPROW)image->pixels + row * image->width * image->channels}, 1);
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    return (struct image_file){bytes, size};
}

struct image_file png_of(const struct image *image)
{
    struct byte_buffer buffer = {0};
    struct error error;
    size_t size;

    assert_succeeds(codec_png.encode(image, 0, &buffer, &size, &error) == 0, error);
    return (struct image_file){buffer.bytes, size};
}
