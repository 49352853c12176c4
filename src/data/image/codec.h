/* What a file format provides. A codec knows nothing of orientation: it works on pixels as stored.
 * It keeps no state between calls, so no file can affect how another is read. */
#ifndef STINT_DATA_IMAGE_CODEC_H
#define STINT_DATA_IMAGE_CODEC_H

#include "data/image/image.h"

/* Memory that grows and is used again. Its owner frees `bytes`. */
struct byte_buffer {
    uint8_t *bytes;
    size_t capacity;
};

/* How to turn stored pixels upright: reverse their axes first, then transpose. */
struct orientation {
    bool reverse_rows;
    bool reverse_columns;
    bool transpose;
};

struct codec_header {
    int height;
    int width;
    int channels; /* 1 or 3 */
    struct orientation orientation;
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
};

/* The box's pixels: grey, RGB, or with 4 channels CMYK where 255 is no ink. */
struct codec_pixels {
    uint8_t *first;
    size_t stride;
    int channels;
};

struct codec {
    const char *signature;
    int most_reduction;

    int (*describe)(struct image_file file, struct codec_header *header, struct error *error);
    int (*decode)(struct image_file file, const struct codec_request *request,
                  struct byte_buffer *buffer, struct codec_pixels *pixels, struct error *error);
    int (*encode)(const struct image *image, int quality, struct byte_buffer *buffer, size_t *size,
                  struct error *error);
};

extern const struct codec codec_jpeg;
extern const struct codec codec_png;

int byte_buffer_reserve(struct byte_buffer *buffer, size_t bytes, struct error *error);

/* `tiff` is EXIF data from its byte-order mark on. Data that is damaged or has no orientation
 * leaves `orientation` as it is. */
int codec_read_orientation(const uint8_t *tiff, size_t size, struct orientation *orientation,
                           struct error *error);

/* Describes the error of a file that ends too early, and yields -1. */
int codec_cut_short(struct error *error, const char *format_name);

/* The same for a file that its library cannot read, for the library's `reason`. */
int codec_damaged(struct error *error, const char *format_name, const char *reason);

/* Refuses a picture past the limits. A codec calls it before it allocates by the picture's size. */
int codec_check_size(int64_t height, int64_t width, struct error *error);

/* What opens EXIF data in a JPEG, with both its NULs. */
#define CODEC_EXIF_PREFIX "Exif\0"

#endif
