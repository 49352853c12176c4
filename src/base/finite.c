#include "base/finite.h"

#include "base/vectorised.h"

#include <math.h>

VECTORISED static bool has_fault(const float *values, size_t count)
{
    int faults = 0;

    for (size_t i = 0; i < count; i++)
        faults |= !isfinite(values[i]);
    return faults;
}

bool finite_all(const float *values, size_t count)
{
    return !has_fault(values, count);
}
