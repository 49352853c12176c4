#include "data/raster/labels.h"

#include "base/memory.h"

static enum number_type smallest_type(const int32_t *labels, size_t count)
{
    int32_t least = 0;
    int32_t most = 0;

    for (size_t i = 0; i < count; i++) {
        least = MIN_OF(least, labels[i]);
        most = MAX_OF(most, labels[i]);
    }
    /* Few programs read signed bytes. */
    if (least < 0)
        return least >= INT16_MIN && most <= INT16_MAX ? NUMBER_I16 : NUMBER_I32;
    return most <= UINT8_MAX ? NUMBER_U8 : most <= UINT16_MAX ? NUMBER_U16 : NUMBER_U32;
}

void *labels_narrow(const int32_t *labels, size_t count, enum number_type *type,
                    struct error *error)
{
    *type = smallest_type(labels, count);

    const size_t each = number_bytes(*type);
    void *narrow = memory_allocate(count, each, error);

    for (size_t i = 0; narrow && i < count; i++) {
        if (each == 1)
            ((uint8_t *)narrow)[i] = (uint8_t)labels[i];
        else if (each == 2)
            ((uint16_t *)narrow)[i] = (uint16_t)labels[i];
        else
            ((int32_t *)narrow)[i] = labels[i];
    }
    return narrow;
}
