#include "data/read/lzf.h"

#include <string.h>

/* Each item opens with a byte LLLDDDDD. With L = 0, D + 1 literal bytes follow. Otherwise L + 2
 * bytes repeat from earlier output: L = 7 is extended by the next byte, and then a byte below D
 * completes the distance, less one. */
size_t lzf_unpack(const unsigned char *packed, size_t size, unsigned char *out, size_t capacity)
{
    size_t read = 0;
    size_t written = 0;

    while (read < size) {
        const size_t low = packed[read] & 31;
        size_t length = packed[read++] >> 5;

        if (length == 0) {
            length = low + 1;
            if (length > size - read || length > capacity - written)
                return 0;
            memcpy(out + written, packed + read, length);
            read += length;
            written += length;
            continue;
        }

        if (length == 7 && read < size)
            length += packed[read++];
        if (read == size)
            return 0;
        length += 2;

        const size_t distance = (low << 8 | packed[read++]) + 1;
        if (distance > written || length > capacity - written)
            return 0;

        /* Byte by byte, since a repeat may run into itself. */
        for (const size_t end = written + length; written < end; written++)
            out[written] = out[written - distance];
    }
    return written;
}
