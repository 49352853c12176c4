/* What a file format provides. A codec knows nothing of orientation: it works on pixels as stored.
 * It keeps no state between calls, so no file can affect how another is read. */
#ifndef STINT_DATA_IMAGE_CODEC_H
#define STINT_DATA_IMAGE_CODEC_H

#include "base/error.h"
#include "data/image/format.h"

#include <stdbool.h>

/* Memory that grows and is used again. Its owner frees `bytes`. */
struct byte_buffer {
    uint8_t *bytes;
    size_t capacity;
};

struct codec_header {
    int height;
    int width;
    int channels; /* 1 or 3 */
    bool is_deep; /* it has 16 bits a channel */

    /* The value of the orientation tag, or 0 if there is none. */
    int exif_tag;  /* in EXIF data before the pixels */
    int other_tag; /* if not there: in later EXIF data, or else in XMP */
};

/* A box within the picture, after that is made `reduction` times smaller, rounding up. Nothing
 * below it is read. If it includes the last row, all of the file is, and any fault is found. */
struct codec_request {
    int reduction; /* a power of two, up to the codec's most */
    int top;
    int left;
    int height;
    int width;
    bool colour; /* even if the file is grey */
    bool floats; /* from 0 to 1, in place of the upper bytes; only of a deep picture */
    bool deep;   /* or as the uint16_t that a deep picture stores; only of whole rows */
    bool labels; /* a PNG's own numbers: a palette's indices, and any alpha as a last channel */
};

/* The box's pixels: grey, RGB, or with 4 channels CMYK where 255 is no ink. */
struct codec_pixels {
    uint8_t *first;
    size_t stride;
    int channels;
};

struct codec {
    const char *signature;
    int max_reduction;

    int (*describe)(struct image_file file, struct codec_header *header, struct error *error);
    int (*decode)(struct image_file file, const struct codec_request *request,
                  struct byte_buffer *buffer, struct codec_pixels *pixels, struct error *error);
    int (*encode)(const struct image *image, int quality, struct byte_buffer *buffer, size_t *size,
                  struct error *error);

    /* Of a format with deep pictures: the same for pixels of uint16_t. */
    int (*encode_deep)(const struct image *image, struct byte_buffer *buffer, size_t *size,
                       struct error *error);
};

extern const struct codec codec_jpeg;
extern const struct codec codec_png;

int byte_buffer_reserve(struct byte_buffer *buffer, size_t bytes, struct error *error);

/* Describes the error of a file that ends too early, and yields -1. */
int codec_cut_short(struct error *error, const char *format_name);

/* The same for a file that its library cannot read, for the library's `reason`. */
int codec_damaged(struct error *error, const char *format_name, const char *reason);

/* Refuses a picture past the limits. A codec calls it before it allocates by the picture's size. */
int codec_check_size(int64_t height, int64_t width, struct error *error);

#endif
