/* Reading: from what a file stores to the channels and the order that the caller wants. */
#include "data/raster/raster.h"

#include "base/memory.h"
#include "data/pack/stream.h"
#include "data/raster/stored.h"

#include <stdlib.h>
#include <string.h>

static const struct {
    const char *bytes;
    size_t size;
    int (*read)(const struct raster_request *, struct stored_raster *, struct error *);
} signatures[] = {
    {"\x89PNG", 4, picture_file_read},
    {"\xff\xd8\xff", 3, picture_file_read},
    {"II*\0", 4, tiff_file_read},
    {"MM\0*", 4, tiff_file_read},
    {"II+\0", 4, tiff_file_read},
    {"MM\0+", 4, tiff_file_read},
    {"\x93NUMPY", 6, npy_file_read},
    /* NIfTI begins with its header's size, 348 or 540, in either byte order. */
    {"\x5c\1\0\0", 4, nifti_file_read},
    {"\0\0\1\x5c", 4, nifti_file_read},
    {"\x1c\2\0\0", 4, nifti_file_read},
    {"\0\0\2\x1c", 4, nifti_file_read},
};

/* Goes by content, never by name. */
static int read_stored(const struct raster_request *request, struct stored_raster *stored,
                       struct error *error)
{
    struct stream stream = {0};
    char start[32] = "";

    if (stream_open(&stream, request->path, error) < 0)
        return -1;
    const int64_t size = stream_read(&stream, start, sizeof start - 1, error);
    stream_close(&stream);
    if (size < 0)
        return -1;

    for (size_t i = 0; i < COUNT_OF(signatures); i++) {
        if (memcmp(start, signatures[i].bytes, signatures[i].size) == 0)
            return signatures[i].read(request, stored, error);
    }
    if (size == 0)
        return error_input(error, "%s is empty; copy or download it again", request->path);
    if (strstr(start, "version https://git-lfs"))
        return error_input(error,
                           "%s is a Git LFS pointer, not the data; fetch it with 'git lfs pull'",
                           request->path);
    return error_input(error, "%s is not a PNG, JPEG, TIFF, NIfTI or .npy file", request->path);
}

/* Without alpha, and with grey as RGB where that is expected. */
static int channels_wanted(const struct raster_request *request, const struct stored_raster *stored)
{
    const int expected = request->hint.channels;
    const bool keeps_alpha = stored->alpha_may_be_data && !request->is_mask &&
                             (expected == 0 || expected >= stored->channels);
    const int channels = stored->channels - (stored->has_alpha && !keeps_alpha);

    return stored->is_picture && channels == 1 && expected == 3 ? 3 : channels;
}

/* Takes the stored values, or a copy of them with `channels`. */
static int take_values(struct raster *raster, struct stored_raster *stored, int channels,
                       struct error *error)
{
    raster->channels = channels;
    if (channels == stored->channels && stored_is_plain(stored)) {
        raster->values = stored->values;
        stored->values = NULL;
        return 0;
    }

    raster->values = memory_allocate((size_t)(raster_voxels(raster) * channels),
                                     number_bytes(raster->type), error);
    if (!raster->values)
        return -1;
    stored_to_plain(stored, channels, raster->values);
    return 0;
}

/* Keeps one channel, if all are equal. */
static bool merge_channels(struct raster *raster)
{
    const size_t each = number_bytes(raster->type);
    const size_t voxel_bytes = each * (size_t)raster->channels;
    const size_t voxels = (size_t)raster_voxels(raster);
    uint8_t *values = raster->values;

    for (size_t at = 0; at < voxels * voxel_bytes; at += voxel_bytes) {
        if (memcmp(values + at, values + at + each, voxel_bytes - each) != 0)
            return false;
    }
    for (size_t i = 1; i < voxels; i++)
        memcpy(values + i * each, values + i * voxel_bytes, each);
    raster->channels = 1;
    return true;
}

/* Whether alpha varies and nothing else does. */
static bool is_only_alpha(const struct stored_raster *stored)
{
    const size_t each = number_bytes(stored->type);
    const size_t colour_bytes = each * (size_t)(stored->channels - 1);
    const size_t bytes = stored_count(stored) * each;
    const uint8_t *values = stored->values;
    bool varies = false;

    for (size_t at = 0; at < bytes; at += colour_bytes + each) {
        if (memcmp(values, values + at, colour_bytes) != 0)
            return false;
        varies |= memcmp(values + colour_bytes, values + at + colour_bytes, each) != 0;
    }
    return varies;
}

static int settle_channels(struct raster *raster, const struct raster_request *request,
                           struct stored_raster *stored, struct error *error)
{
    const int channels = channels_wanted(request, stored);
    const bool is_colour = stored->is_picture && channels == 3;
    const bool wants_one = request->is_mask || (is_colour && request->hint.channels == 1);

    if (!request->wants_values) {
        raster->channels = wants_one ? 1 : channels;
        return 0;
    }
    if (request->is_mask && stored->has_alpha && is_only_alpha(stored))
        return error_input(error,
                           "%s has its shapes only in its alpha channel; save that channel as a "
                           "grey picture",
                           request->path);
    if (take_values(raster, stored, channels, error) < 0)
        return -1;
    if (!wants_one || channels == 1 || merge_channels(raster) || !is_colour)
        return 0;

    if (request->is_mask && !number_is_whole(raster->type))
        return 0;
    if (request->is_mask)
        return error_input(error,
                           "%s is a colour picture without a palette, so it has no labels; save "
                           "it with one number for each class, in grey or with a palette, or "
                           "pack it with --target-kind real if the colours are the target",
                           request->path);
    return error_input(error, "%s is in colour, where a grey picture is expected; convert it",
                       request->path);
}

static int read_raster(struct raster *raster, struct raster_request request,
                       const struct raster_hint *hint, struct error *error)
{
    struct stored_raster stored = {.order = "DHWC", .layout.order = {'D', 'H', 'W', 'C'}};

    *raster = (struct raster){0};
    if (hint)
        request.hint = *hint;

    int result = read_stored(&request, &stored, error);
    if (result == 0) {
        if (stored.layout.orientation <= 1 && request.hint.orientation > 1)
            stored.layout.orientation = (uint8_t)request.hint.orientation;
        raster->rank = stored.layout.rank;
        raster->type = stored.type;
        layout_upright_sides(&stored.layout, raster->sides);
        result = settle_channels(raster, &request, &stored, error);
    }
    if (result == 0)
        result = geometry_make(&raster->geometry, &stored.layout, stored.header, stored.header_size,
                               error);

    free(stored.header);
    free(stored.values);
    if (result < 0)
        raster_clear(raster);
    return result;
}

int raster_read(struct raster *raster, const char *path, const struct raster_hint *hint,
                struct error *error)
{
    return read_raster(raster, (struct raster_request){path, .wants_values = true}, hint, error);
}

int raster_describe(struct raster *raster, const char *path, const struct raster_hint *hint,
                    struct error *error)
{
    return read_raster(raster, (struct raster_request){path}, hint, error);
}

int raster_read_mask(struct raster *raster, const char *path, const struct raster_hint *hint,
                     struct error *error)
{
    return read_raster(raster, (struct raster_request){path, .wants_values = true, .is_mask = true},
                       hint, error);
}

void raster_clear(struct raster *raster)
{
    free(raster->values);
    free(raster->geometry.bytes);
    *raster = (struct raster){0};
}
