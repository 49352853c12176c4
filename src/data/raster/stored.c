#include "data/raster/stored.h"

#include "base/memory.h"
#include "base/text.h"
#include "data/image/orientation.h"
#include "data/pack/dense.h"

#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum {
    DEFLATE_MAX_GAIN = 1032
};

/* Where the upright values lie among the stored ones, in bytes, along D, H, W and C. */
struct walk {
    int64_t extents[4];
    int64_t strides[4];
    int64_t start;
};

int stored_set_size(struct stored_raster *stored, const int64_t sides[3], int64_t channels,
                    const char *path, struct error *error)
{
    if (sides[0] < 1 || sides[1] < 1 || sides[2] < 1 || channels < 1)
        return error_input(error, "%s is empty: one of its axes has no length", path);
    if (channels > RASTER_MAX_CHANNELS)
        return error_input(error, "%s has %s channels, and the limit is %s", path,
                           text_count(channels).text, text_count(RASTER_MAX_CHANNELS).text);
    if ((double)sides[0] * (double)sides[1] * (double)sides[2] * (double)channels >
        RASTER_MAX_VALUES)
        return error_input(error,
                           "%s is too large: the limit is %s values in a file; cut it into tiles",
                           path, text_count(RASTER_MAX_VALUES).text);

    memcpy(stored->layout.sides, sides, sizeof stored->layout.sides);
    stored->channels = (int)channels;
    return 0;
}

size_t stored_count(const struct stored_raster *stored)
{
    const int64_t *sides = stored->layout.sides;

    return (size_t)(sides[0] * sides[1] * sides[2] * stored->channels);
}

int stored_allocate(struct stored_raster *stored, const char *path, size_t max_gain,
                    struct error *error)
{
    const size_t bytes = stored_count(stored) * number_bytes(stored->type);
    struct stat status;

    if (stat(path, &status) == 0 && (size_t)status.st_size < bytes / max_gain)
        return error_input(error,
                           "%s is truncated: it is shorter than its header says; copy or download "
                           "it again",
                           path);
    stored->values = memory_allocate(bytes, 1, error);
    return stored->values ? 0 : -1;
}

int stored_read_values(struct stored_raster *stored, struct stream *stream, bool swapped,
                       struct error *error)
{
    const size_t each = number_bytes(stored->type);
    const size_t bytes = stored_count(stored) * each;
    uint8_t rest[4096];
    int64_t read;

    if (stored_allocate(stored, stream->path, DEFLATE_MAX_GAIN, error) < 0 ||
        dense_read(stream, stored->values, bytes, error) < 0)
        return -1;

    uint8_t *values = stored->values;
    for (size_t at = 0; swapped && at < bytes; at += each) {
        memcpy(rest, values + at, each);
        for (size_t i = 0; i < each; i++)
            values[at + i] = rest[each - 1 - i];
    }

    /* gzip's checksum is at the end. */
    do
        read = stream_read(stream, rest, sizeof rest, error);
    while (read > 0);
    return (int)read;
}

int stored_write_values(const struct stored_raster *stored, const void *head, size_t head_size,
                        struct file_draft *draft, struct error *error)
{
    const char *ending = strrchr(draft->path.text, '.');
    const size_t bytes = stored_count(stored) * number_bytes(stored->type);
    const int descriptor = fcntl(draft->descriptor, F_DUPFD_CLOEXEC, 0);
    gzFile file = gzdopen(descriptor, ending && strcasecmp(ending, ".gz") == 0 ? "wb" : "wbT");
    const bool written = file && gzfwrite(head, 1, head_size, file) == head_size &&
                         gzfwrite(stored->values, 1, bytes, file) == bytes;

    if (!file && descriptor >= 0)
        close(descriptor);
    if (!file || gzclose(file) != Z_OK || !written)
        return error_failure(error, "cannot write %s: %m", draft->path.text);
    return 0;
}

static struct walk walk_of(const struct stored_raster *stored)
{
    static const char axes[] = "DHWC";
    const struct orientation turn = orientation_of(stored->layout.orientation);
    const int64_t *sides = stored->layout.sides;
    struct walk walk = {.extents = {sides[0], sides[1], sides[2], stored->channels}};
    int64_t stride = (int64_t)number_bytes(stored->type);

    for (int place = 3; place >= 0; place--) {
        const ptrdiff_t axis = strchr(axes, stored->order[place]) - axes;
        const bool reversed =
            (axis == 1 && turn.reverse_rows) || (axis == 2 && turn.reverse_columns);

        walk.strides[axis] = reversed ? -stride : stride;
        walk.start += reversed ? (walk.extents[axis] - 1) * stride : 0;
        stride *= walk.extents[axis];
    }
    if (turn.transpose) {
        stride = walk.strides[1];
        walk.strides[1] = walk.strides[2];
        walk.strides[2] = stride;
        layout_upright_sides(&stored->layout, walk.extents);
    }
    return walk;
}

bool stored_is_plain(const struct stored_raster *stored)
{
    const struct walk walk = walk_of(stored);
    int64_t stride = (int64_t)number_bytes(stored->type);

    for (int axis = 3; axis >= 0; axis--) {
        if (walk.extents[axis] > 1 && walk.strides[axis] != stride)
            return false;
        stride *= walk.extents[axis];
    }
    return true;
}

static void copy(const struct stored_raster *stored, int channels, uint8_t *plain, bool to_plain)
{
    const struct walk walk = walk_of(stored);
    const int64_t channel_stride = channels > stored->channels ? 0 : walk.strides[3];
    const size_t each = number_bytes(stored->type);

    for (int64_t row = 0; row < walk.extents[0] * walk.extents[1]; row++) {
        uint8_t *first = (uint8_t *)stored->values + walk.start +
                         row / walk.extents[1] * walk.strides[0] +
                         row % walk.extents[1] * walk.strides[1];

        for (int64_t column = 0; column < walk.extents[2]; column++) {
            for (int channel = 0; channel < channels; channel++, plain += each) {
                uint8_t *value = first + column * walk.strides[2] + channel * channel_stride;

                memcpy(to_plain ? plain : value, to_plain ? value : plain, each);
            }
        }
    }
}

void stored_to_plain(const struct stored_raster *stored, int channels, void *plain)
{
    copy(stored, channels, plain, true);
}

void stored_from_plain(struct stored_raster *stored, const void *plain)
{
    copy(stored, stored->channels, (uint8_t *)plain, false);
}
