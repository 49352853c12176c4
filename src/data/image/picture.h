/* A file of any format, with its header read and within the limits. */
#ifndef STINT_DATA_IMAGE_PICTURE_H
#define STINT_DATA_IMAGE_PICTURE_H

#include "data/image/codec.h"
#include "data/image/orientation.h"

/* It owns nothing. */
struct picture {
    struct image_file file;
    const struct codec *codec;
    struct codec_header stored;
    struct orientation orientation;
    struct image_facts facts;
};

/* Goes by content, never by name. */
enum image_format image_recognise(struct image_file file);

/* Whether it is a picture of 16 bits a channel. */
bool image_is_deep(struct image_file file);

int picture_open(struct picture *picture, struct image_file file, struct error *error);

/* Has an open picture turned as this orientation tag says, in place of the one that was found. */
void picture_turn(struct picture *picture, int tag);

/* In place, for `width` pixels of a codec's 4 channels. */
void picture_cmyk_to_rgb(uint8_t *row, int width);

/* Decodes a box into `buffer`, with 3 channels if the request is for colour and otherwise 1. */
int picture_decode(const struct picture *picture, const struct codec_request *request,
                   struct byte_buffer *buffer, struct codec_pixels *pixels, struct error *error);

#endif
