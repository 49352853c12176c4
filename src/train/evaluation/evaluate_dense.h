/* Scores a set of masks or fields, through a sliding window. Private to evaluate.c. */
#ifndef STINT_TRAIN_EVALUATION_EVALUATE_DENSE_H
#define STINT_TRAIN_EVALUATION_EVALUATE_DENSE_H

#include "train/engine.h"
#include "train/evaluation/score.h"

/* Collective, with one outcome. `scorer` is NULL if it could not be made. Returns 1 with the sums
 * that are made in order complete on all ranks, or 0 if a signal cut it short. */
int evaluate_dense(struct engine *engine, int set, struct scorer *scorer, struct error *error);

#endif
