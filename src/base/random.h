/* Random numbers without state: each is a function of the seed, a purpose and two indices. */
#ifndef STINT_BASE_RANDOM_H
#define STINT_BASE_RANDOM_H

#include <stdint.h>

/* The values are part of every run's result: add to them, never renumber. */
enum random_purpose {
    RANDOM_WEIGHTS = 1,
    RANDOM_ORDER = 2,
    RANDOM_STATISTICS = 3,
    RANDOM_AUGMENT = 4,
    RANDOM_MIX = 5,
    RANDOM_BLOCKS = 6,
    RANDOM_DROPOUT = 7,
    RANDOM_TASKS = 9,
    RANDOM_PATCHES = 10,
    RANDOM_SAMPLING = 11,
    RANDOM_USER = 100,
    RANDOM_SPLIT = 20,
    RANDOM_TRAIN_EVAL = 21,
    RANDOM_TESTS = 1000
};

/* The Philox4x64-10 sequence with key (seed, purpose) and counter (0, 1, 2 ..., major, minor, 0).
 */
struct random_stream {
    uint64_t key[2];
    uint64_t counter[4];
    uint64_t words[4];
    int unread;
};

/* `major` and `minor` tell streams of one purpose apart: an epoch and a sample, say. */
struct random_stream random_stream(uint64_t seed, enum random_purpose purpose, uint64_t major,
                                   uint64_t minor);

uint64_t random_word(struct random_stream *stream);
double random_uniform(struct random_stream *stream); /* in [0, 1) */
double random_normal(struct random_stream *stream);
uint64_t random_below(struct random_stream *stream, uint64_t bound);

/* Moves a new stream on in constant time. A uniform number takes one word, and a normal one two. */
void random_skip(struct random_stream *stream, uint64_t words);

/* A shuffle of 0 .. count-1 that takes constant memory, and constant time for any one position. */
struct random_permutation {
    uint64_t count;
    int half_bits;
    uint64_t round_keys[8];
};

/* Draws its keys from the stream. `count` is at least 1 and below 2^62. */
struct random_permutation random_permutation(struct random_stream stream, uint64_t count);
uint64_t random_permute(const struct random_permutation *permutation, uint64_t position);

#endif
