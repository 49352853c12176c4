/* Reads boxes of an array, by each of its routes. */
#include "data/read/array.h"

#include "base/memory.h"
#include "data/read/box.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    BOUNCE_BYTES = 1 << 20,
    MAX_GAP_BYTES = 2048
};

struct reading {
    const struct array_source *source;
    const struct array *array;
    struct array_box wanted;
    enum number_type type;
    char *values;
    struct filter_buffers buffers;
    struct array_box held; /* what the buffers hold */
};

static int damaged(const struct reading *reading, struct error *error)
{
    const int axis = reading->array->row_axis;
    const int64_t first = (int64_t)reading->held.start[axis];
    const int64_t end = first + (int64_t)reading->held.count[axis];

    return error_input(
        error, "%s: %s is damaged in samples %" PRId64 " to %" PRId64 "; copy the file again",
        reading->source->file->path, reading->source->name, first,
        MIN_OF(end, array_rows(reading->array)) - 1);
}

static int reserve(struct filter_buffers *buffers, size_t bytes, struct error *error)
{
    size_t spare_capacity = buffers->capacity;

    if (memory_reserve(&buffers->spare, &spare_capacity, bytes, 1, error) < 0)
        return -1;
    return memory_reserve(&buffers->bytes, &buffers->capacity, bytes, 1, error);
}

static size_t held_bytes(const struct reading *reading)
{
    return box_values(&reading->held, reading->array->rank) *
           number_bytes(reading->array->format.type);
}

static hid_t dataset_of(const struct array_source *source, struct error *error)
{
    return file_dataset(source->file, source->which, source->name, error);
}

static int fetch_through_hdf5(struct reading *reading, const struct array_box *piece,
                              struct error *error)
{
    reading->held = *piece;
    if (reserve(&reading->buffers, held_bytes(reading), error) < 0)
        return -1;

    h5_lock();
    const hid_t dataset = dataset_of(reading->source, error);
    int result = dataset < 0 ? -1 : 0;

    if (result == 0) {
        const struct array *array = reading->array;
        const hid_t type = array->widened ? H5Tcopy(H5T_NATIVE_DOUBLE) : H5Dget_type(dataset);

        if (box_read(dataset, piece, array->rank, type, reading->buffers.bytes) < 0)
            result = damaged(reading, error);
        h5_close(type);
    }
    h5_unlock();
    return result;
}

struct stored_chunk {
    haddr_t address;
    hsize_t size; /* 0 if it is not stored, or cannot be had as it is */
    unsigned skipped;
};

static herr_t read_raw_chunk(hid_t dataset, struct reading *reading, uint32_t *skipped)
{
#if H5_VERSION_GE(2, 0, 0)
    size_t room = reading->buffers.capacity;

    return H5Dread_chunk2(dataset, H5P_DEFAULT, reading->held.start, skipped,
                          reading->buffers.bytes, &room);
#else
    return H5Dread_chunk(dataset, H5P_DEFAULT, reading->held.start, skipped,
                         reading->buffers.bytes);
#endif
}

static bool is_read_in_part(const struct array *array)
{
    return array->filters.count == 0 && array->route == ROUTE_LOCATED;
}

/* On the route of raw chunks this also reads the chunk. */
static int find_chunk(struct reading *reading, struct stored_chunk *chunk, struct error *error)
{
    const hsize_t *start = reading->held.start;
    const size_t room = reading->buffers.capacity;
    bool found = false;

    h5_lock();
    const hid_t dataset = dataset_of(reading->source, error);

    if (dataset >= 0 && reading->array->route == ROUTE_LOCATED)
        found = H5Dget_chunk_info_by_coord(dataset, start, &chunk->skipped, &chunk->address,
                                           &chunk->size) >= 0 &&
                chunk->address != HADDR_UNDEF;
    else if (dataset >= 0)
        found = H5Dget_chunk_storage_size(dataset, start, &chunk->size) >= 0 && chunk->size > 0 &&
                chunk->size <= room && read_raw_chunk(dataset, reading, &chunk->skipped) >= 0;
    h5_unlock();

    if (!found || (!is_read_in_part(reading->array) && chunk->size > room))
        chunk->size = 0;
    return dataset < 0 ? -1 : 0;
}

/* Without filters, only the part of the chunk's first axis that the piece covers is read. */
static int read_plain_chunk(struct reading *reading, const struct array_box *piece, haddr_t address,
                            struct error *error)
{
    const size_t layer_bytes = held_bytes(reading) / reading->held.count[0];
    const size_t skipped = (piece->start[0] - reading->held.start[0]) * layer_bytes;

    reading->held.start[0] = piece->start[0];
    reading->held.count[0] = piece->count[0];
    if (reserve(&reading->buffers, held_bytes(reading), error) < 0)
        return -1;
    return file_read_at(reading->source->file, (int64_t)(address + skipped), held_bytes(reading),
                        reading->buffers.bytes, error);
}

static int fetch_chunk(struct reading *reading, const struct array_box *cell,
                       const struct array_box *piece, struct error *error)
{
    const struct array *array = reading->array;
    struct filter_buffers *buffers = &reading->buffers;
    struct stored_chunk chunk = {0};

    reading->held = *cell;
    const size_t bytes = held_bytes(reading);

    if (!is_read_in_part(array) && reserve(buffers, bytes + bytes / 8 + FILTER_SLACK, error) < 0)
        return -1;
    if (find_chunk(reading, &chunk, error) < 0)
        return -1;
    /* HDF5 knows what a chunk that was never written holds. */
    if (chunk.size == 0)
        return fetch_through_hdf5(reading, piece, error);
    if (is_read_in_part(array))
        return read_plain_chunk(reading, piece, chunk.address, error);

    buffers->size = chunk.size;
    if (array->route == ROUTE_LOCATED && file_read_at(reading->source->file, (int64_t)chunk.address,
                                                      chunk.size, buffers->bytes, error) < 0)
        return -1;
    if (!filter_undo(&array->filters, chunk.skipped, buffers) || buffers->size != bytes)
        return damaged(reading, error);
    return 0;
}

/* Converts a piece of what is held into its place, in runs that are as long as can be. */
static void deliver(const struct reading *reading, const struct array_box *piece)
{
    const struct number_format *format = &reading->array->format;
    const int rank = reading->array->rank;
    struct array_box point = *piece;
    int outer = rank - 1;
    size_t run = piece->count[outer];

    while (outer > 0 && piece->count[outer] == reading->held.count[outer] &&
           piece->count[outer] == reading->wanted.count[outer])
        run *= piece->count[--outer];

    const size_t from_bytes = number_bytes(format->type);
    const size_t to_bytes = number_bytes(reading->type);
    do {
        const size_t from = box_place(&reading->held, point.start, rank);
        const size_t to = box_place(&reading->wanted, point.start, rank);

        number_convert(format, reading->buffers.bytes + from * from_bytes, run, reading->type,
                       reading->values + to * to_bytes);
    } while (box_advance(piece, NULL, point.start, outer));
}

static int read_cells(struct reading *reading, struct error *error)
{
    const struct array *array = reading->array;
    struct array_box cell;
    const struct array_box cells = box_of_chunks(array, &reading->wanted, &cell);

    do {
        const struct array_box piece = box_overlap(&cell, &reading->wanted, array->rank);
        const int result = array->route == ROUTE_THROUGH_HDF5
                               ? fetch_through_hdf5(reading, &piece, error)
                               : fetch_chunk(reading, &cell, &piece, error);

        if (result < 0)
            return -1;
        deliver(reading, &piece);
    } while (box_advance(&cells, cell.count, cell.start, array->rank));
    return 0;
}

/* Reads `count` values that lie together, from place `from` of the array to place `to`. */
static int read_run(struct reading *reading, size_t from, size_t to, size_t count,
                    struct error *error)
{
    const struct number_format *format = &reading->array->format;
    const struct open_file *file = reading->source->file;
    const size_t bytes = number_bytes(format->type);
    const int64_t address = reading->array->address + (int64_t)(from * bytes);
    char *values = reading->values + to * number_bytes(reading->type);

    if (number_is_plain(format, reading->type))
        return file_read_at(file, address, count * bytes, values, error);

    for (size_t done = 0; done < count; done += BOUNCE_BYTES / bytes) {
        const size_t part = MIN_OF(count - done, BOUNCE_BYTES / bytes);

        if (reserve(&reading->buffers, part * bytes, error) < 0 ||
            file_read_at(file, address + (int64_t)(done * bytes), part * bytes,
                         reading->buffers.bytes, error) < 0)
            return -1;
        number_convert(format, reading->buffers.bytes, part, reading->type,
                       values + done * number_bytes(reading->type));
    }
    return 0;
}

/* Short gaps between runs cost less to read than to skip. */
static int read_with_gaps(struct reading *reading, const struct array_box *whole, int axis,
                          struct error *error)
{
    const struct array *array = reading->array;
    const size_t bytes = number_bytes(array->format.type);
    struct array_box piece = reading->wanted;

    for (int i = 0; i < axis; i++)
        piece.count[i] = 1;
    do {
        reading->held = piece;
        for (int i = axis + 1; i < array->rank; i++) {
            reading->held.start[i] = 0;
            reading->held.count[i] = whole->count[i];
        }

        const size_t from = box_place(whole, reading->held.start, array->rank) * bytes;
        if (reserve(&reading->buffers, held_bytes(reading), error) < 0 ||
            file_read_at(reading->source->file, array->address + (int64_t)from, held_bytes(reading),
                         reading->buffers.bytes, error) < 0)
            return -1;
        deliver(reading, &piece);
    } while (box_advance(&reading->wanted, NULL, piece.start, axis));
    return 0;
}

static int read_contiguous(struct reading *reading, struct error *error)
{
    const int rank = reading->array->rank;
    const struct array_box whole = box_of_rows(reading->array, 0, array_rows(reading->array));
    const struct array_box *wanted = &reading->wanted;
    struct array_box point = *wanted;
    int outer = rank - 1;
    size_t run = wanted->count[outer];
    size_t pitch = whole.count[outer] * number_bytes(reading->array->format.type);

    for (; outer > 0 && wanted->count[outer] == whole.count[outer]; pitch *= whole.count[outer])
        run *= wanted->count[--outer];
    if (outer > 0 && pitch <= MAX_GAP_BYTES && pitch * wanted->count[outer - 1] <= BOUNCE_BYTES)
        return read_with_gaps(reading, &whole, outer - 1, error);

    do {
        if (read_run(reading, box_place(&whole, point.start, rank),
                     box_place(wanted, point.start, rank), run, error) < 0)
            return -1;
    } while (box_advance(wanted, NULL, point.start, outer));
    return 0;
}

int array_read_box(const struct array_source *source, const struct array_box *box,
                   enum number_type type, void *values, struct error *error)
{
    struct reading reading = {
        .source = source, .array = source->array, .wanted = *box, .type = type, .values = values};

    if (box_values(box, source->array->rank) == 0)
        return 0;

    const int result = source->array->route == ROUTE_CONTIGUOUS ? read_contiguous(&reading, error)
                                                                : read_cells(&reading, error);

    free(reading.buffers.bytes);
    free(reading.buffers.spare);
    return result;
}

int array_read(const struct array_source *source, int64_t first, int64_t rows,
               enum number_type type, void *values, struct error *error)
{
    const struct array_box box = box_of_rows(source->array, first, rows);

    return array_read_box(source, &box, type, values, error);
}
