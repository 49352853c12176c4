#include "data/read/number.h"

#include "base/memory.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

enum {
    BLOCK_VALUES = 256
};

typedef void widener(const unsigned char *stored, size_t count, double *values);

static double from_half(uint16_t bits)
{
    const int exponent = bits >> 10 & 31;
    const int fraction = bits & 1023;
    double magnitude = fraction * 0x1p-24;

    if (exponent == 31)
        magnitude = fraction ? NAN : INFINITY;
    else if (exponent > 0)
        magnitude = (fraction + 1024) * 0x1p-25 * (1 << exponent);
    return bits >> 15 ? -magnitude : magnitude;
}

#define WIDENER(name, type, conversion)                                                            \
    static void name(const unsigned char *stored, size_t count, double *values)                    \
    {                                                                                              \
        for (size_t i = 0; i < count; i++) {                                                       \
            type value;                                                                            \
                                                                                                   \
            memcpy(&value, stored + i * sizeof value, sizeof value);                               \
            values[i] = conversion(value);                                                         \
        }                                                                                          \
    }

WIDENER(widen_u8, uint8_t, (double))
WIDENER(widen_u16, uint16_t, (double))
WIDENER(widen_u32, uint32_t, (double))
WIDENER(widen_u64, uint64_t, (double))
WIDENER(widen_i8, int8_t, (double))
WIDENER(widen_i16, int16_t, (double))
WIDENER(widen_i32, int32_t, (double))
WIDENER(widen_i64, int64_t, (double))
WIDENER(widen_f16, uint16_t, from_half)
WIDENER(widen_f32, float, (double))
WIDENER(widen_f64, double, (double))

static const struct {
    size_t bytes;
    widener *widen;
} types[] = {
    [NUMBER_U8] = {1, widen_u8},   [NUMBER_U16] = {2, widen_u16}, [NUMBER_U32] = {4, widen_u32},
    [NUMBER_U64] = {8, widen_u64}, [NUMBER_I8] = {1, widen_i8},   [NUMBER_I16] = {2, widen_i16},
    [NUMBER_I32] = {4, widen_i32}, [NUMBER_I64] = {8, widen_i64}, [NUMBER_F16] = {2, widen_f16},
    [NUMBER_F32] = {4, widen_f32}, [NUMBER_F64] = {8, widen_f64},
};

size_t number_bytes(enum number_type type)
{
    return types[type].bytes;
}

bool number_is_plain(const struct number_format *format, enum number_type type)
{
    return format->type == type && !format->swapped && !format->packed &&
           (!format->has_gaps || type == NUMBER_U8);
}

bool number_fits_float(const struct number_format *format)
{
    return !format->packed && (format->type == NUMBER_F32 || number_bytes(format->type) <= 2);
}

static void widen(const struct number_format *format, const unsigned char *stored, size_t count,
                  double *values)
{
    const size_t bytes = number_bytes(format->type);
    unsigned char swapped[BLOCK_VALUES * sizeof(double)];

    /* Sizes are powers of two, so this mirrors each number's bytes. */
    for (size_t i = 0; format->swapped && i < count * bytes; i++)
        swapped[i] = stored[i ^ (bytes - 1)];
    types[format->type].widen(format->swapped ? swapped : stored, count, values);

    for (size_t i = 0; format->has_gaps && i < count; i++)
        values[i] = number_is_missing(format, values[i]) ? NAN : values[i];
    /* Adding an offset of 0 makes 0 of -0, which fingerprints have taken in. */
    for (size_t i = 0; (format->packed || format->has_gaps) && i < count; i++)
        values[i] = values[i] * format->scale + format->offset;
}

void number_convert(const struct number_format *format, const void *stored, size_t count,
                    enum number_type type, void *values)
{
    const size_t bytes = number_bytes(format->type);

    if (number_is_plain(format, type)) {
        memcpy(values, stored, count * bytes);
        return;
    }

    for (size_t done = 0; done < count; done += BLOCK_VALUES) {
        const size_t part = MIN_OF(count - done, BLOCK_VALUES);
        double block[BLOCK_VALUES];

        widen(format, (const unsigned char *)stored + done * bytes, part,
              type == NUMBER_F64 ? (double *)values + done : block);
        for (size_t i = 0; type != NUMBER_F64 && i < part; i++)
            ((float *)values)[done + i] = (float)block[i];
    }
}
