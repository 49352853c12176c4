/* The labels of a set with axes: which occur, and where a sample has its foreground. */
#ifndef STINT_DATA_DENSE_LABELS_H
#define STINT_DATA_DENSE_LABELS_H

#include "data/dense/state.h"

/* Collective, with one outcome. Reads every target, which has one channel, and fills in the set's
 * findings, and its points if it has room for them. With `has_classes`, a label that no class has
 * is a stray. */
int labels_survey(const struct dense_set *set, bool has_classes, const struct cluster *cluster,
                  struct error *error);

static inline bool labels_has(const struct label_findings *findings, int label)
{
    return findings->seen[label / 64] >> label % 64 & 1;
}

#endif
