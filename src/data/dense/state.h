/* What a set with axes consists of, for the files of this folder alone. */
#ifndef STINT_DATA_DENSE_STATE_H
#define STINT_DATA_DENSE_STATE_H

#include "data/dense/points.h"
#include "data/dense/reader.h"
#include "data/dense/values.h"
#include "data/read/labels.h"
#include "data/set_type.h"

enum {
    DENSE_LABELS = 1 << 16, /* a label is a whole number below this */
    DENSE_MAX_CLASSES = 4096
};

/* Plain data. */
struct label_findings {
    uint64_t hash;
    uint64_t seen[DENSE_LABELS / 64]; /* a bit for each label */

    /* The first sample with a fraction, which ends the search, and the first with a whole number
     * that is no label; or INT64_MAX. */
    struct label_fault {
        int64_t sample;
        float value;
    } fraction, stray;
};

enum survey_kind {
    SURVEY_LABELS,
    SURVEY_SCALES,
    SURVEY_KINDS
};

/* What a set shares with its clones. */
struct dense_store {
    struct dense_index index;
    struct dense_settings settings;
    int64_t patch[SPATIAL_AXES];
    int16_t class_of[DENSE_LABELS]; /* TARGET_IGNORED for a label that no class has */

    uint64_t *points;      /* NULL, or those of each sample in turn */
    int64_t *first_points; /* for each block, and for the end */

    struct channel_scale *scales; /* NULL, or for each sample and channel */
    struct label_findings findings;
    uint64_t notes_key;
    bool lacks_note[SURVEY_KINDS];
};

struct dense_set {
    struct set set;
    struct dense_store *store;
    bool is_clone;
    struct dense_reader reader;
    struct name_run names;
};

static inline struct dense_set *dense_of(const struct set *set)
{
    return (struct dense_set *)set;
}

static inline int64_t dense_point_count(const struct dense_block *block)
{
    return points_count(sides_places(block->sides));
}

static inline uint64_t *dense_points(const struct dense_store *store, int64_t sample)
{
    const struct dense_block *block = dense_index_find(&store->index, sample).block;

    return store->points + store->first_points[block - store->index.blocks] +
           (sample - block->first) * dense_point_count(block);
}

/* TARGET_IGNORED for a stored value that is missing, or is no class's label. */
static inline int32_t dense_class_of(const struct dense_store *store, float label)
{
    return label >= 0 && label < DENSE_LABELS ? store->class_of[(int)label] : TARGET_IGNORED;
}

#endif
