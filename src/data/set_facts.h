/* What opening a set finds out about it, and the limits on that. */
#ifndef STINT_DATA_SET_FACTS_H
#define STINT_DATA_SET_FACTS_H

#include "data/set_options.h"
#include "model/sample_shape.h"

enum {
    SET_SMALL_BYTES = 256000000, /* of inputs, up to which each stint reads them all */
    SET_MAX_NAME = 512,          /* bytes in the name of a dataset */
    SET_MAX_AXES = 6,
    SET_MAX_CLASSES = 1000000,      /* and values in one target */
    SET_MAX_CONTEXT = 1 << 20,      /* tokens in a window */
    SET_MAX_SAMPLE_VALUES = 1 << 28 /* in one input, or bytes in an encoded one */
};

enum data_side {
    DATA_INPUTS,
    DATA_TARGETS,
    DATA_SIDES
};

/* What the ids in a sequence of tokens stand for. */
enum token_unit {
    TOKENS_IDS, /* stint does not know */
    TOKENS_CHARACTERS,
    TOKENS_BYTES
};

/* As netCDF calls an axis, or "". */
struct dimension {
    char name[32];
};

struct set_facts {
    int64_t samples;

    /* Windows of a series overlap, so such a set may cut off the part that is held out itself. That
     * is its last so many samples. */
    int64_t held_samples;
    int64_t files;       /* those without samples too */
    int64_t file_bytes;  /* their sizes together */
    int64_t input_bytes; /* of all inputs in `shape`, or as encoded */
    bool encoded;        /* then height and width are 0 unless all pictures share them */
    bool delivers; /* it makes the model's samples itself, as a set with axes or of tokens does */
    bool has_axes; /* then its shape is that of a patch, */
    bool is_one_patch; /* which may be that of every sample; */
    bool has_series;   /* and its samples may be windows, whose groups are their series */
    struct dimension dimensions[SET_MAX_AXES]; /* of N, T, D, H, W and C */
    struct sample_shape shape;
    enum channels channels;   /* where they are stored; CHANNELS_AUTO if they have no axis */
    bool target_is_guess;     /* neither the user nor a usual name has spoken for its dataset */
    char input[SET_MAX_NAME]; /* the datasets that are read */
    char target[SET_MAX_NAME];

    /* Of a set of tokens, whose samples are windows, and whose `target` is its mask or "". */
    int64_t tokens;
    int64_t held_tokens;
    enum token_unit unit;
};

#endif
