#include "store/checkpoint/checksum.h"

#include "base/sizes.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum {
    BLOCK_BYTES = 1 << 20
};

static void add(struct checksum *checksum, struct checksum other)
{
    checksum->high += other.high;
    checksum->low += other.low;
}

static void add_dataset(struct checksums *checksums, const char *name, const struct h5_shape *shape,
                        XXH128_hash_t of_values)
{
    const XXH128_hash_t parts[] = {
        XXH3_128bits(name, strlen(name)),
        XXH3_128bits(shape->extents, (size_t)shape->rank * sizeof *shape->extents),
        of_values,
    };
    const XXH128_hash_t hash = XXH3_128bits(parts, sizeof parts);
    const struct checksum term = {hash.high64, hash.low64};

    add(&checksums->whole, term);
    if (text_starts_with(name, "model/"))
        add(&checksums->model, term);
}

void checksums_add(struct checksums *checksums, const char *name, const struct h5_shape *shape,
                   const void *values)
{
    add_dataset(checksums, name, shape, XXH3_128bits(values, h5_shape_bytes(shape)));
}

int checksums_stream(struct checksums *checksums, const char *name, const struct h5_shape *shape,
                     checksum_source *source, void *context)
{
    const size_t width = h5_shape_bytes(&(struct h5_shape){.kind = shape->kind});
    const size_t bytes = h5_shape_bytes(shape);
    XXH3_state_t *state = XXH3_createState();
    void *block = malloc(BLOCK_BYTES);
    int result = state && block && XXH3_128bits_reset(state) == XXH_OK ? 0 : -1;

    for (size_t done = 0; result == 0 && done < bytes; done += BLOCK_BYTES) {
        const size_t size = MIN_OF(bytes - done, BLOCK_BYTES);

        result = source(context, done / width, size / width, block);
        if (result == 0)
            XXH3_128bits_update(state, block, size);
    }
    if (result == 0)
        add_dataset(checksums, name, shape, XXH3_128bits_digest(state));
    XXH3_freeState(state);
    free(block);
    return result;
}

void checksums_merge(struct checksums *checksums, const struct checksums *others)
{
    add(&checksums->whole, others->whole);
    add(&checksums->model, others->model);
}

void checksum_spell(struct checksum checksum, char text[CHECKSUM_TEXT_BYTES])
{
    snprintf(text, CHECKSUM_TEXT_BYTES, "%016" PRIx64 "%016" PRIx64, checksum.high, checksum.low);
}
