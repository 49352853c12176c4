/* The learning rate, as a function of the step. */
#ifndef STINT_TRAIN_SCHEDULE_H
#define STINT_TRAIN_SCHEDULE_H

#include "config/config.h"

struct schedule {
    size_t kind;
    double rate; /* the peak */
    double final_rate;
    int64_t warmup_steps;
    int64_t steps;
};

extern const struct config_key schedule_keys[];

/* For a run of `steps` steps. */
struct schedule schedule_from(const struct config *config, int64_t steps);

/* Steps count from 1. */
double schedule_rate(const struct schedule *schedule, int64_t step);

#endif
