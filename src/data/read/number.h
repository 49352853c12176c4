/* Numbers as files store them, and their conversion to what stint computes with. */
#ifndef STINT_DATA_READ_NUMBER_H
#define STINT_DATA_READ_NUMBER_H

#include <stdbool.h>
#include <stddef.h>

enum number_type {
    NUMBER_U8,
    NUMBER_U16,
    NUMBER_U32,
    NUMBER_U64,
    NUMBER_I8,
    NUMBER_I16,
    NUMBER_I32,
    NUMBER_I64,
    NUMBER_F16,
    NUMBER_F32,
    NUMBER_F64
};

struct number_format {
    enum number_type type;
    bool swapped; /* its byte order is not this machine's */

    /* netCDF's packing: a value is stored * scale + offset, and one that is missing is NaN. */
    bool packed;
    double scale;
    double offset;
    double missing[2];
};

size_t number_bytes(enum number_type type);

/* Whether conversion to `type` would only copy. */
bool number_is_plain(const struct number_format *format, enum number_type type);

/* `type` is NUMBER_F32, NUMBER_F64, or one that the format is plainly. `stored` may be unaligned.
 */
void number_convert(const struct number_format *format, const void *stored, size_t count,
                    enum number_type type, void *values);

#endif
