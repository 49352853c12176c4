#include "data/read/filter.h"

#include "base/h5.h"
#include "base/memory.h"

#include <blosc.h>
#include <limits.h>
#include <lz4.h>
#include <lzf.h>
#include <stdint.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>

enum {
    FILTER_LZF = 32000,
    FILTER_BLOSC = 32001,
    FILTER_LZ4 = 32004,
    FILTER_ZSTD = 32015,
    LZF_MAX_GAIN = 88, /* three bytes can stand for 264 */
    LZ4_HEADER_BYTES = 12
};

/* Returns how many bytes it wrote, or 0 if the input is damaged or needs more than `capacity`. */
typedef size_t unpacker(const unsigned char *packed, size_t size, void *out, size_t capacity);

static bool take_spare(struct filter_buffers *buffers, size_t size)
{
    unsigned char *used = buffers->bytes;

    buffers->bytes = buffers->spare;
    buffers->spare = used;
    buffers->size = size;
    return size > 0;
}

static size_t deflate_unpack(const unsigned char *packed, size_t size, void *out, size_t capacity)
{
    uLongf written = capacity;

    return uncompress(out, &written, packed, size) == Z_OK ? written : 0;
}

/* liblzf counts in 32 bits, as HDF5 does for a chunk, and reads a byte even of an empty input. */
static size_t lzf_unpack(const unsigned char *packed, size_t size, void *out, size_t capacity)
{
    if (size == 0 || size > UINT_MAX)
        return 0;
    return lzf_decompress(packed, (unsigned)size, out, (unsigned)MIN_OF(capacity, UINT_MAX));
}

/* Each of the measures gives the size that a chunk claims to have unpacked, or 0. */
static size_t blosc_measure(const unsigned char *packed, size_t size)
{
    size_t unpacked;

    return blosc_cbuffer_validate(packed, size, &unpacked) == 0 ? unpacked : 0;
}

/* Blosc trusts the sizes in a chunk's header. The call with a context has no global state. */
static size_t blosc_unpack(const unsigned char *packed, size_t size, void *out, size_t capacity)
{
    const size_t needed = blosc_measure(packed, size);

    if (needed == 0 || needed > capacity)
        return 0;
    return blosc_decompress_ctx(packed, out, needed, 1) == (int)needed ? needed : 0;
}

static size_t zstd_measure(const unsigned char *packed, size_t size)
{
    const unsigned long long unpacked = ZSTD_getFrameContentSize(packed, size);

    return unpacked < ZSTD_CONTENTSIZE_ERROR ? unpacked : 0;
}

static size_t zstd_unpack(const unsigned char *packed, size_t size, void *out, size_t capacity)
{
    const size_t written = ZSTD_decompress(out, capacity, packed, size);

    return ZSTD_isError(written) ? 0 : written;
}

static size_t big_endian(const unsigned char *bytes, int count)
{
    size_t value = 0;

    for (int i = 0; i < count; i++)
        value = value << 8 | bytes[i];
    return value;
}

static size_t lz4_measure(const unsigned char *packed, size_t size)
{
    return size < LZ4_HEADER_BYTES ? 0 : big_endian(packed, 8);
}

/* The header has the sizes of the chunk and of a block. Each block follows its own stored size, and
 * is stored as it is if it did not shrink. */
static size_t lz4_unpack(const unsigned char *packed, size_t size, void *out, size_t capacity)
{
    const size_t total = lz4_measure(packed, size);
    const size_t block = total == 0 ? 0 : MIN_OF(big_endian(packed + 8, 4), total);
    size_t used = LZ4_HEADER_BYTES;

    if (total > capacity || block == 0 || block > LZ4_MAX_INPUT_SIZE)
        return 0;

    for (size_t done = 0; done < total; done += block) {
        const size_t wanted = MIN_OF(block, total - done);
        const size_t stored = size - used < 4 ? SIZE_MAX : big_endian(packed + used, 4);

        used += 4;
        if (stored > INT_MAX || stored > size - used)
            return 0;
        if (stored == wanted)
            memcpy((char *)out + done, packed + used, wanted);
        else if (LZ4_decompress_safe((const char *)packed + used, (char *)out + done, (int)stored,
                                     (int)wanted) != (int)wanted)
            return 0;
        used += stored;
    }
    return total;
}

static bool undo_shuffle(struct filter_buffers *buffers, size_t value_bytes)
{
    const size_t count = buffers->size / value_bytes;
    const size_t whole = count * value_bytes;
    const unsigned char *planes = buffers->bytes;
    unsigned char *values = buffers->spare;

    if (value_bytes == 1)
        return true;

    for (size_t byte = 0; byte < value_bytes; byte++) {
        for (size_t i = 0; i < count; i++)
            values[i * value_bytes + byte] = planes[byte * count + i];
    }
    memcpy(values + whole, planes + whole, buffers->size - whole);
    return take_spare(buffers, buffers->size);
}

/* Two running sums of big-endian 16-bit words, modulo 65535, follow the data in little-endian. */
static bool undo_fletcher32(struct filter_buffers *buffers)
{
    const unsigned char *bytes = buffers->bytes;
    uint64_t sum = 0;
    uint64_t sum_of_sums = 0;

    if (buffers->size < 4)
        return false;
    buffers->size -= 4;

    for (size_t i = 0; i < buffers->size; i += 2) {
        sum += bytes[i] << 8 | (i + 1 < buffers->size ? bytes[i + 1] : 0);
        sum_of_sums += sum;
        if (i % 65536 == 0) {
            sum %= 65535;
            sum_of_sums %= 65535;
        }
    }

    const unsigned char *stored = bytes + buffers->size;
    return sum % 65535 == (stored[0] | stored[1] << 8) % 65535U &&
           sum_of_sums % 65535 == (stored[2] | stored[3] << 8) % 65535U;
}

static unpacker *unpacker_of(int id)
{
    static const struct {
        int id;
        unpacker *unpack;
    } known[] = {
        {H5Z_FILTER_DEFLATE, deflate_unpack}, {FILTER_LZF, lzf_unpack},
        {FILTER_BLOSC, blosc_unpack},         {FILTER_LZ4, lz4_unpack},
        {FILTER_ZSTD, zstd_unpack},
    };

    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (known[i].id == id)
            return known[i].unpack;
    }
    return NULL;
}

bool filter_is_known(int id)
{
    return id == H5Z_FILTER_SHUFFLE || id == H5Z_FILTER_FLETCHER32 || unpacker_of(id);
}

static bool undo(int id, struct filter_buffers *buffers, size_t value_bytes)
{
    if (id == H5Z_FILTER_SHUFFLE)
        return undo_shuffle(buffers, value_bytes);
    if (id == H5Z_FILTER_FLETCHER32)
        return undo_fletcher32(buffers);
    return take_spare(
        buffers, unpacker_of(id)(buffers->bytes, buffers->size, buffers->spare, buffers->capacity));
}

bool filter_undo(const struct filters *filters, unsigned skipped, struct filter_buffers *buffers)
{
    for (int i = filters->count - 1; i >= 0; i--) {
        if (!(skipped >> i & 1) && !undo(filters->ids[i], buffers, filters->value_bytes))
            return false;
    }
    return true;
}

/* HDF5 counts a chunk's bytes in 32 bits. */
static size_t unpack_for_hdf5(unpacker *unpack, size_t room, unsigned flags, size_t size,
                              size_t *capacity, void **buffer)
{
    const bool is_possible = flags & H5Z_FLAG_REVERSE && room > 0 && room <= UINT32_MAX;
    unsigned char *out = is_possible ? H5allocate_memory(room, false) : NULL;
    const size_t written = out ? unpack(*buffer, size, out, room) : 0;

    if (written == 0) {
        H5free_memory(out);
        return 0;
    }
    H5free_memory(*buffer);
    *buffer = out;
    *capacity = room;
    return written;
}

/* h5py's third parameter is the size of a chunk. */
static size_t lzf_for_hdf5(unsigned flags, size_t parameter_count, const unsigned parameters[],
                           size_t size, size_t *capacity, void **buffer)
{
    const size_t room = parameter_count >= 3 && parameters[2] > 0
                            ? (size_t)parameters[2] + FILTER_SLACK
                            : size * LZF_MAX_GAIN;

    return unpack_for_hdf5(lzf_unpack, MIN_OF(room, UINT32_MAX), flags, size, capacity, buffer);
}

/* For a compression whose chunks say their own size. */
#define FOR_HDF5(name)                                                                             \
    static size_t name##_for_hdf5(unsigned flags, size_t parameter_count,                          \
                                  const unsigned parameters[], size_t size, size_t *capacity,      \
                                  void **buffer)                                                   \
    {                                                                                              \
        (void)parameter_count;                                                                     \
        (void)parameters;                                                                          \
        return unpack_for_hdf5(name##_unpack, name##_measure(*buffer, size), flags, size,          \
                               capacity, buffer);                                                  \
    }

FOR_HDF5(blosc)
FOR_HDF5(lz4)
FOR_HDF5(zstd)

void filter_register(void)
{
    static const struct {
        int id;
        const char *name;
        H5Z_func_t filter;
    } filters[] = {
        {FILTER_LZF, "lzf", lzf_for_hdf5},
        {FILTER_BLOSC, "blosc", blosc_for_hdf5},
        {FILTER_LZ4, "lz4", lz4_for_hdf5},
        {FILTER_ZSTD, "zstd", zstd_for_hdf5},
    };

    for (size_t i = 0; i < COUNT_OF(filters); i++)
        H5Zregister(&(H5Z_class2_t){.version = H5Z_CLASS_T_VERS,
                                    .id = filters[i].id,
                                    .decoder_present = 1,
                                    .name = filters[i].name,
                                    .filter = filters[i].filter});
}
