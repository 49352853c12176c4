/* The labels of a set with axes: which occur, and where a sample has its foreground. */
#ifndef STINT_DATA_DENSE_LABELS_H
#define STINT_DATA_DENSE_LABELS_H

#include "data/dense/state.h"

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

/* Collective, with one outcome. Reads every target, which has one channel, and fills in the set's
 * points if it has room for them. With `has_classes`, a label that no class has is a stray. */
int labels_survey(const struct dense_set *set, bool has_classes, struct label_findings *findings,
                  const struct cluster *cluster, struct error *error);

static inline bool labels_has(const struct label_findings *findings, int label)
{
    return findings->seen[label / 64] >> label % 64 & 1;
}

#endif
