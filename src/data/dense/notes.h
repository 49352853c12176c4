/* Notes: what the surveys of a large set have found, kept in the run's folder. While the files stay
 * as they are, later stints take the notes and need not read the set again. */
#ifndef STINT_DATA_DENSE_NOTES_H
#define STINT_DATA_DENSE_NOTES_H

#include "data/dense/state.h"

/* Before the targets are settled. 0 if the set is small, or its files may change unnoticed. */
uint64_t notes_key(const struct dense_store *store);

/* Collective. Fills in what that survey would, if the run has a note of it. */
bool notes_take(const struct dense_set *set, enum survey_kind kind, const struct cluster *cluster);

/* On rank 0. Writes those that the folder lacks. */
int notes_keep(const struct set *set, const char *folder, struct error *error);

#endif
