/* NumPy files as rasters. Nothing in one says which axis holds channels, if any does. */
#include "data/raster/stored.h"

#include "base/memory.h"
#include "data/pack/dense.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_CHANNELS_GUESSED = 4,
    HEAD_BYTES = 128, /* of a written file, which NumPy wants to be a multiple of 64 */
    PREFIX_BYTES = 10
};

/* One way to read a shape. */
struct reading {
    enum raster_channel_axis channel_axis;
    int rank;
    int64_t sides[3];
    int64_t channels;
};

static struct reading reading_of(const struct dense_header *header, enum raster_channel_axis axis)
{
    struct reading reading = {axis, header->rank - (axis != RASTER_CHANNELS_OPEN), {1, 1, 1}, 1};

    if (reading.rank < 1 || reading.rank > 3)
        return (struct reading){0};
    if (axis != RASTER_CHANNELS_OPEN)
        reading.channels = header->extents[axis == RASTER_CHANNELS_FIRST ? 0 : reading.rank];
    memcpy(reading.sides + 3 - reading.rank, header->extents + (axis == RASTER_CHANNELS_FIRST),
           (size_t)reading.rank * sizeof *reading.sides);
    return reading;
}

/* How well it suits the hint, and then how likely it is. An axis at either end that is as short as
 * channels are may also be a side, so only a length of 1 counts for it against no channels. */
static int merit_of(const struct reading *reading, const struct dense_header *header,
                    const struct raster_hint *hint)
{
    const bool has_axis = reading->channel_axis != RASTER_CHANNELS_OPEN;
    const int64_t shorter_end = MIN_OF(header->extents[0], header->extents[header->rank - 1]);
    const int likeness = !has_axis                ? 1 + (shorter_end > MAX_CHANNELS_GUESSED)
                         : reading->channels == 1 ? 2
                                                  : reading->channels <= MAX_CHANNELS_GUESSED;

    if (reading->rank == 0)
        return -1;
    return 32 * (memcmp(reading->sides, hint->sides, sizeof hint->sides) == 0) +
           16 * (reading->rank == hint->rank) + 8 * (reading->channels == hint->channels) +
           4 * (has_axis && reading->channel_axis == hint->channel_axis) + likeness;
}

static int refuse_shape(const char *path, const struct dense_header *header, const char *problem,
                        struct error *error)
{
    dense_describe_shape(path, header, error);
    error_append(error, "%s", problem);
    return -1;
}

static int choose_reading(const struct raster_request *request, const struct dense_header *header,
                          struct reading *best, struct error *error)
{
    int most = -1;
    bool tied = false;

    if (header->characters > 0)
        return error_input(error, "%s holds text, not numbers", request->path);
    if (header->rank < 1 || header->rank > DENSE_MAX_AXES)
        return refuse_shape(request->path, header,
                            "but a sample has one to three axes, and perhaps one of channels",
                            error);

    for (int axis = RASTER_CHANNELS_OPEN; axis <= RASTER_CHANNELS_LAST; axis++) {
        const struct reading reading = reading_of(header, (enum raster_channel_axis)axis);
        const int merit = merit_of(&reading, header, &request->hint);

        tied = merit == most || (tied && merit < most);
        *best = merit > most ? reading : *best;
        most = MAX_OF(most, merit);
    }
    if (!tied)
        return 0;
    return refuse_shape(request->path, header,
                        "which does not tell which axis holds the channels; say --channels first "
                        "or --channels last or, if none does, save it with one more axis of 1",
                        error);
}

static int describe(const struct raster_request *request, const struct dense_header *header,
                    struct stored_raster *stored, struct error *error)
{
    static const char *const orders[2][2] = {{"DHWC", "CDHW"}, {"CWHD", "WHDC"}};
    struct reading reading = {0};

    if (choose_reading(request, header, &reading, error) < 0)
        return -1;

    stored->type = header->type;
    stored->layout.format = RASTER_NPY;
    stored->layout.rank = (uint8_t)reading.rank;
    stored->layout.channel_axis = (uint8_t)reading.channel_axis;

    const bool first = reading.channel_axis == RASTER_CHANNELS_FIRST;
    memcpy(stored->order, orders[header->fortran][first], sizeof stored->order);
    memcpy(stored->layout.order, orders[0][first], sizeof stored->layout.order);
    return stored_set_size(stored, reading.sides, reading.channels, request->path, error);
}

int npy_file_read(const struct raster_request *request, struct stored_raster *stored,
                  struct error *error)
{
    struct dense_header header = {0};
    struct stream stream = {0};
    int result = -1;

    if (stream_open(&stream, request->path, error) == 0 &&
        npy_read_header(&stream, &header, error) == 0)
        result = describe(request, &header, stored, error);
    if (result == 0 && request->wants_values)
        result = stored_read_values(stored, &stream, header.big_endian, error);
    stream_close(&stream);
    return result;
}

/* Labels have no axis of channels. Floats have one if they need it, or if the input had one. */
int npy_file_write(const struct stored_raster *stored, struct file_draft *draft,
                   struct error *error)
{
    const struct raster_layout *layout = &stored->layout;
    const bool has_axis = stored->channels > 1 || (stored->type == NUMBER_F32 &&
                                                   layout->channel_axis != RASTER_CHANNELS_OPEN);
    const bool first = layout->order[0] == 'C';
    char head[HEAD_BYTES] = "\x93NUMPY\1\0";
    int used = PREFIX_BYTES;

    head[PREFIX_BYTES - 2] = HEAD_BYTES - PREFIX_BYTES;
    used += snprintf(head + used, sizeof head - used,
                     "{'descr': '<%s', 'fortran_order': False, 'shape': (",
                     npy_type_code(stored->type));
    if (has_axis && first)
        used += snprintf(head + used, sizeof head - used, "%d, ", stored->channels);
    for (int axis = 3 - layout->rank; axis < 3; axis++)
        used += snprintf(head + used, sizeof head - used, "%" PRId64 ", ", layout->sides[axis]);
    if (has_axis && !first)
        used += snprintf(head + used, sizeof head - used, "%d", stored->channels);
    used += snprintf(head + used, sizeof head - used, ")}");

    memset(head + used, ' ', sizeof head - used);
    head[HEAD_BYTES - 1] = '\n';
    return stored_write_values(stored, head, sizeof head, draft, error);
}
