#include "base/random.h"

#include "stint.h"

#include "base/memory.h"

#include <Random123/philox.h>
#include <math.h>
#include <string.h>

struct random_stream random_stream(uint64_t seed, enum random_purpose purpose, uint64_t major,
                                   uint64_t minor)
{
    return (struct random_stream){.key = {seed, purpose}, .counter = {0, major, minor, 0}};
}

uint64_t random_word(struct random_stream *stream)
{
    if (stream->unread == 0) {
        const philox4x64_key_t key = {{stream->key[0], stream->key[1]}};
        philox4x64_ctr_t counter;

        memcpy(counter.v, stream->counter, sizeof counter.v);
        const philox4x64_ctr_t block = philox4x64(counter, key);
        memcpy(stream->words, block.v, sizeof stream->words);
        stream->counter[0]++;
        stream->unread = 4;
    }
    return stream->words[4 - stream->unread--];
}

void random_skip(struct random_stream *stream, uint64_t words)
{
    stream->counter[0] += words / 4;
    for (uint64_t i = 0; i < words % 4; i++)
        random_word(stream);
}

double random_uniform(struct random_stream *stream)
{
    return (double)(random_word(stream) >> 11) * 0x1p-53;
}

double random_normal(struct random_stream *stream)
{
    const double radius = sqrt(-2 * log(1 - random_uniform(stream)));

    return radius * cos(2 * M_PI * random_uniform(stream));
}

uint64_t random_below(struct random_stream *stream, uint64_t bound)
{
    return (uint64_t)(((unsigned __int128)random_word(stream) * bound) >> 64);
}

double stint_random(uint64_t key, uint64_t major, uint64_t minor)
{
    struct random_stream stream = random_stream(key, RANDOM_USER, major, minor);

    return random_uniform(&stream);
}

struct random_permutation random_permutation(struct random_stream stream, uint64_t count)
{
    /* Halves under three bits leave a Feistel network visibly short of uniform. */
    struct random_permutation permutation = {.count = count, .half_bits = 3};

    while ((count - 1) >> (2 * permutation.half_bits) != 0)
        permutation.half_bits++;
    for (size_t round = 0; round < COUNT_OF(permutation.round_keys); round++)
        permutation.round_keys[round] = random_word(&stream);
    return permutation;
}

/* SplitMix64's finaliser. */
static uint64_t scramble(uint64_t word)
{
    word = (word ^ (word >> 30)) * 0xbf58476d1ce4e5b9U;
    word = (word ^ (word >> 27)) * 0x94d049bb133111ebU;
    return word ^ (word >> 31);
}

/* A Feistel network permutes the next power of four; walking its cycle leads back into range. */
uint64_t random_permute(const struct random_permutation *permutation, uint64_t position)
{
    const int bits = permutation->half_bits;
    const uint64_t mask = (UINT64_C(1) << bits) - 1;

    do {
        uint64_t left = position >> bits;
        uint64_t right = position & mask;

        for (size_t round = 0; round < COUNT_OF(permutation->round_keys); round++) {
            const uint64_t mixed = left ^ (scramble(right ^ permutation->round_keys[round]) & mask);

            left = right;
            right = mixed;
        }
        position = left << bits | right;
    } while (position >= permutation->count);
    return position;
}
