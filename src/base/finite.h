/* Finds NaN and infinity among floats. */
#ifndef STINT_BASE_FINITE_H
#define STINT_BASE_FINITE_H

#include <stdbool.h>
#include <stddef.h>

bool finite_all(const float *values, size_t count);

#endif
