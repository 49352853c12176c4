/* Chunks of HDF5 datasets: the first byte picks the filters, and the rest is the stored chunk. */
#include "support.h"

#include "base/h5.h"
#include "data/read/filter.h"

#include <string.h>

enum {
    LZF = 32000,
    BLOSC = 32001,
    LZ4 = 32004,
    ZSTD = 32015,
    ROOM = 4096
};

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static const struct filters pipelines[] = {
        {1, {LZF}, 1},
        {2, {H5Z_FILTER_SHUFFLE, LZF}, 4},
        {3, {H5Z_FILTER_SHUFFLE, H5Z_FILTER_DEFLATE, H5Z_FILTER_FLETCHER32}, 8},
        {2, {H5Z_FILTER_FLETCHER32, LZF}, 2},
        {1, {BLOSC}, 4},
        {1, {LZ4}, 4},
        {1, {ZSTD}, 4},
        {3, {H5Z_FILTER_SHUFFLE, ZSTD, H5Z_FILTER_FLETCHER32}, 2},
    };

    if (size < 2 || size - 1 > ROOM)
        return 0;

    /* The chunk fills its buffer, where it can, so that reading past its end is caught. */
    const size_t capacity = bytes[0] & 8 ? size - 1 : ROOM;
    struct filter_buffers buffers = {malloc(capacity), malloc(capacity), size - 1, capacity};

    fuzz_require(buffers.bytes && buffers.spare);
    memcpy(buffers.bytes, bytes + 1, size - 1);
    if (filter_undo(&pipelines[bytes[0] & 7], bytes[0] >> 4, &buffers))
        fuzz_require(buffers.size <= capacity);

    free(buffers.bytes);
    free(buffers.spare);
    return 0;
}
