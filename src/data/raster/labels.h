/* Labels in the smallest type of number that holds them. */
#ifndef STINT_DATA_RASTER_LABELS_H
#define STINT_DATA_RASTER_LABELS_H

#include "base/error.h"
#include "data/read/number.h"

#include <stdint.h>

/* Returns a copy in that type, which is unsigned unless a label is negative. The caller frees it.
 */
void *labels_narrow(const int32_t *labels, size_t count, enum number_type *type,
                    struct error *error);

#endif
