#include "data/fingerprint.h"

#include "base/memory.h"
#include "base/text.h"
#include "data/subsample.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

enum {
    SUBSAMPLE_BYTES = 32000000,
    MIN_SUBSAMPLE_SAMPLES = 64
};

static int hash_input(void *context, const void *input, size_t bytes, struct error *error)
{
    (void)error;
    XXH3_64bits_update(context, input, bytes);
    return 0;
}

void fingerprint_add(struct fingerprint *whole, const struct fingerprint *part, int parts)
{
    const uint64_t hash = XXH3_64bits_withSeed(part->text, strlen(part->text),
                                               XXH3_64bits(whole->text, strlen(whole->text)));

    if (parts == 1)
        *whole = *part;
    else
        snprintf(whole->text, sizeof whole->text, "%d sets, %016" PRIx64, parts, hash);
}

int fingerprint_take(struct fingerprint *fingerprint, struct set *set, struct error *error)
{
    const struct set_facts *facts = set_facts(set);
    const struct sample_shape *shape = &facts->shape;
    const int64_t sample_bytes = MAX_OF(facts->input_bytes / facts->samples, 1);
    const int64_t wanted = set_whole_bytes(set) == 0 ? MIN_SUBSAMPLE_SAMPLES
                           : facts->input_bytes <= SET_SMALL_BYTES
                               ? facts->samples
                               : MAX_OF(SUBSAMPLE_BYTES / sample_bytes, MIN_SUBSAMPLE_SAMPLES);
    const struct subsample subsample = subsample_make(facts->samples, wanted);
    const int64_t sizes[] = {facts->input_bytes,     sample_height(shape), sample_width(shape),
                             sample_channels(shape), shape->outputs,       facts->encoded};
    XXH3_state_t hash;

    XXH3_64bits_reset(&hash);
    XXH3_64bits_update(&hash, sizes, sizeof sizes);
    for (int64_t i = 0; i < subsample.count; i++) {
        if (set_read_input(set, subsample_sample(&subsample, i), hash_input, &hash, error) < 0)
            return -1;
    }

    snprintf(fingerprint->text, sizeof fingerprint->text,
             "%s samples, inputs %016" PRIx64 ", targets %016" PRIx64,
             text_count(facts->samples).text, (uint64_t)XXH3_64bits_digest(&hash),
             set_target_hash(set));
    return 0;
}
