#include "backend/cpu/vector.h"

void vector_load_few(float *to, const void *tensor, size_t index, int count, bool bf16)
{
    for (int i = 0; i < VECTOR_WIDTH; i++)
        to[i] = i < count ? load(tensor, index + i, bf16) : 0;
}

void vector_store_few(const float *from, void *tensor, size_t index, int count, bool bf16)
{
    for (int i = 0; i < count; i++)
        store(tensor, index + i, from[i], bf16);
}
