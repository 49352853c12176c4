/* What the fuzz targets share. */
#ifndef STINT_TESTS_FUZZ_SUPPORT_H
#define STINT_TESTS_FUZZ_SUPPORT_H

#include "data/pack/source.h"

#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

#define fuzz_require(condition)                                                                    \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: broken: %s\n", __FILE__, __LINE__, #condition);                \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

/* The path of a file in memory, which holds these bytes until the next call. */
const char *fuzz_file(const void *bytes, size_t size);

/* Whatever a file holds, a refusal is bad input, and has a message. */
void fuzz_check_refusal(const struct error *error);

/* If the bytes are of this type, reads them as packing does: as inputs, and as labels. */
void fuzz_source(const struct source_type *type, const struct source_options *options,
                 const uint8_t *bytes, size_t size);

#endif
