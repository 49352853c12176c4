#include "store/weights/stored_type.h"

#include "base/sizes.h"

#include <stdint.h>
#include <string.h>

static float float_from_bits(uint32_t bits)
{
    float value;

    memcpy(&value, &bits, sizeof value);
    return value;
}

static void widen_f16(const void *stored, void *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const uint32_t half = ((const uint16_t *)stored)[i];
        const uint32_t exponent = half >> 10 & 31;
        const uint32_t fraction = half & 1023;
        const uint32_t rebiased = exponent == 31 ? 255 : exponent + 127 - 15;
        const float size = exponent == 0 ? (float)fraction * 0x1p-24F
                                         : float_from_bits(rebiased << 23 | fraction << 13);

        ((float *)values)[i] = half >> 15 ? -size : size;
    }
}

static void widen_bf16(const void *stored, void *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ((float *)values)[i] = float_from_bits((uint32_t)((const uint16_t *)stored)[i] << 16);
}

static void narrow_f64(const void *stored, void *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ((float *)values)[i] = (float)((const double *)stored)[i];
}

#define WIDEN(name, type)                                                                          \
    static void widen_##name(const void *stored, void *values, size_t count)                       \
    {                                                                                              \
        for (size_t i = 0; i < count; i++)                                                         \
            ((int64_t *)values)[i] = (int64_t)((const type *)stored)[i];                           \
    }

WIDEN(i32, int32_t)
WIDEN(i16, int16_t)
WIDEN(i8, int8_t)
WIDEN(u32, uint32_t)
WIDEN(u16, uint16_t)
WIDEN(u8, uint8_t)

static const struct stored_type types[] = {
    {{"F32", "float32", "FloatStorage"}, 4, false, NULL},
    {{"F16", "float16", "HalfStorage"}, 2, false, widen_f16},
    {{"BF16", "bfloat16", "BFloat16Storage"}, 2, false, widen_bf16},
    {{"F64", "float64", "DoubleStorage"}, 8, false, narrow_f64},
    {{"I64", "int64", "LongStorage"}, 8, true, NULL},
    {{"I32", "int32", "IntStorage"}, 4, true, widen_i32},
    {{"I16", "int16", "ShortStorage"}, 2, true, widen_i16},
    {{"I8", "int8", "CharStorage"}, 1, true, widen_i8},
    {{"U64", "uint64"}, 8, true, NULL},
    {{"U32", "uint32"}, 4, true, widen_u32},
    {{"U16", "uint16"}, 2, true, widen_u16},
    {{"U8", "uint8", "ByteStorage"}, 1, true, widen_u8},
    {{"BOOL", "bool", "BoolStorage"}, 1, true, widen_u8},
    {{[NAMING_STORAGE] = "UntypedStorage"}, 1, true, widen_u8},
};

const struct stored_type *stored_type_named(enum stored_naming naming, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (types[i].names[naming] && strcmp(types[i].names[naming], name) == 0)
            return &types[i];
    }
    return NULL;
}
