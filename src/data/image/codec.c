#include "data/image/codec.h"

#include "base/memory.h"
#include "base/text.h"

#include <libexif/exif-data.h>
#include <stdlib.h>
#include <string.h>

/* By the value of EXIF's tag. */
static const struct orientation orientations[] = {
    [2] = {.reverse_columns = true},
    [3] = {.reverse_rows = true, .reverse_columns = true},
    [4] = {.reverse_rows = true},
    [5] = {.transpose = true},
    [6] = {.reverse_rows = true, .transpose = true},
    [7] = {.reverse_rows = true, .reverse_columns = true, .transpose = true},
    [8] = {.reverse_columns = true, .transpose = true},
};

int byte_buffer_reserve(struct byte_buffer *buffer, size_t bytes, struct error *error)
{
    return memory_reserve(&buffer->bytes, &buffer->capacity, bytes, 1, error);
}

static size_t orientation_tag(ExifData *exif)
{
    const ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    const ExifByteOrder order = exif_data_get_byte_order(exif);

    if (!entry || !entry->data)
        return 0;
    if (entry->format == EXIF_FORMAT_SHORT && entry->size >= sizeof(ExifShort))
        return exif_get_short(entry->data, order);
    if (entry->format == EXIF_FORMAT_LONG && entry->size >= sizeof(ExifLong))
        return exif_get_long(entry->data, order);
    return 0;
}

int codec_read_orientation(const uint8_t *tiff, size_t size, struct orientation *orientation,
                           struct error *error)
{
    /* libexif wants the data as a JPEG holds it: after a prefix, and within one segment. */
    uint8_t segment[UINT16_MAX] = CODEC_EXIF_PREFIX;
    const size_t kept = MIN_OF(size, sizeof segment - sizeof CODEC_EXIF_PREFIX);
    ExifData *exif = exif_data_new();

    if (!exif)
        return error_failure(error, "out of memory while reading EXIF data");

    memcpy(segment + sizeof CODEC_EXIF_PREFIX, tiff, kept);
    exif_data_unset_option(exif, EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
    exif_data_load_data(exif, segment, (unsigned)(sizeof CODEC_EXIF_PREFIX + kept));

    const size_t tag = orientation_tag(exif);
    if (tag > 0 && tag < COUNT_OF(orientations))
        *orientation = orientations[tag];
    exif_data_unref(exif);
    return 0;
}

int codec_cut_short(struct error *error, const char *format_name)
{
    return error_input(error, "the %s file is truncated; copy or download it again", format_name);
}

int codec_damaged(struct error *error, const char *format_name, const char *reason)
{
    return error_input(error, "the %s file is damaged or of an unsupported kind (%s)", format_name,
                       reason);
}

int codec_check_size(int64_t height, int64_t width, struct error *error)
{
    if (MAX_OF(height, width) <= IMAGE_MOST_SIDE && height * width <= IMAGE_MOST_PIXELS)
        return 0;
    return error_input(error,
                       "the picture is too large: %s x %s pixels, where the limit is %s a side "
                       "and %s in all; shrink it, or cut it into tiles",
                       text_count(width).text, text_count(height).text,
                       text_count(IMAGE_MOST_SIDE).text, text_count(IMAGE_MOST_PIXELS).text);
}
