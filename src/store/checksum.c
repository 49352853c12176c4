#include "store/checksum.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

static void add(struct checksum *checksum, XXH128_hash_t hash)
{
    checksum->high += hash.high64;
    checksum->low += hash.low64;
}

void checksums_add(struct checksums *checksums, const char *name, const struct h5_shape *shape,
                   const void *values)
{
    const XXH128_hash_t parts[] = {
        XXH3_128bits(name, strlen(name)),
        XXH3_128bits(shape->extents, (size_t)shape->rank * sizeof *shape->extents),
        XXH3_128bits(values, h5_shape_bytes(shape)),
    };
    const XXH128_hash_t hash = XXH3_128bits(parts, sizeof parts);

    add(&checksums->whole, hash);
    if (text_starts_with(name, "model/"))
        add(&checksums->model, hash);
}

void checksum_spell(struct checksum checksum, char text[CHECKSUM_TEXT_BYTES])
{
    snprintf(text, CHECKSUM_TEXT_BYTES, "%016" PRIx64 "%016" PRIx64, checksum.high, checksum.low);
}
