/* Has the back end compile an engine's plans, with the same choices on every rank. */
#ifndef STINT_TRAIN_COMPILE_H
#define STINT_TRAIN_COMPILE_H

#include "train/engine.h"

/* Collective, with one outcome. `plans` is as for engine_create(). */
int compile_on_all_ranks(struct engine *engine, const char *plans, struct error *error);

#endif
