/* The learning rate, as a function of the step and, on a plateau, of the validations so far. */
#ifndef STINT_TRAIN_OPTIMIZER_SCHEDULE_H
#define STINT_TRAIN_OPTIMIZER_SCHEDULE_H

#include "config/config.h"
#include "store/checkpoint/checkpoint.h"

struct schedule {
    size_t kind;
    double rate; /* the peak */
    double final_rate;
    int64_t warmup_steps;
    int64_t epoch_steps;
    int64_t steps;
    int64_t decay_steps; /* of wsd; else 0 */
    double gamma;
    int64_t step_epochs;
    const double *milestones; /* the config's */
    size_t milestone_count;
    double power;
    double rising_share;
    double first_divisor;
    double final_divisor;
    int64_t patience;
};

extern const struct config_key schedule_keys[];

struct schedule schedule_from(const struct config *config, int64_t epoch_steps, int64_t steps);

/* Refuses a schedule that lacks what it needs. */
int schedule_check(const struct schedule *schedule, bool has_validation, struct error *error);

/* Of wsd, the step from whose checkpoint a longer run can branch off; or -1. */
static inline int64_t schedule_step_before_decay(const struct schedule *schedule)
{
    const int64_t step = schedule->steps - schedule->decay_steps;

    return schedule->decay_steps > 0 && step > 0 ? step : -1;
}

/* Steps count from 1. */
double schedule_rate(const struct schedule *schedule, int64_t step, const struct plateau *plateau);

/* Takes in the loss of a regular validation. */
void schedule_observe(const struct schedule *schedule, int64_t step, double loss,
                      struct plateau *plateau);

#endif
