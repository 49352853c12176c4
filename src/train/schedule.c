#include "train/schedule.h"

#include <math.h>

/* Each takes the number of steps done since the warm-up. */
static double constant(const struct schedule *schedule, int64_t done)
{
    (void)done;
    return schedule->rate;
}

static double cosine(const struct schedule *schedule, int64_t done)
{
    const double progress = (double)done / (double)(schedule->steps - schedule->warmup_steps);

    return schedule->final_rate +
           (schedule->rate - schedule->final_rate) * (1 + cos(M_PI * progress)) / 2;
}

static const struct {
    const char *name;
    double (*rate)(const struct schedule *schedule, int64_t done);
} schedules[] = {
    {"constant", constant},
    {"cosine", cosine},
};

const struct config_key schedule_keys[] = {
    {.name = "schedule.name",
     .type = CONFIG_CHOICE,
     .fallback = "constant",
     .choices = CONFIG_CHOICES(schedules),
     .aliases = "scheduler lr_scheduler",
     .help = "How the learning rate goes after the warm-up."},
    {.name = "schedule.warmup_steps",
     .type = CONFIG_INTEGER,
     .fallback = "0",
     .most = 1e15,
     .aliases = "warmup num_warmup_steps",
     .help = "Steps over which the rate rises linearly to optimizer.lr."},
    {.name = "schedule.final_lr",
     .type = CONFIG_REAL,
     .fallback = "0",
     .most = 1e38,
     .only_with = "schedule.name=cosine",
     .aliases = "eta_min min_lr",
     .help = "The rate that the schedule falls towards."},
    {0},
};

struct schedule schedule_from(const struct config *config, int64_t steps)
{
    return (struct schedule){
        .kind = config_choice(config, "schedule.name"),
        .rate = config_real(config, "optimizer.lr"),
        .final_rate = config_real(config, "schedule.final_lr"),
        .warmup_steps = config_integer(config, "schedule.warmup_steps"),
        .steps = steps,
    };
}

double schedule_rate(const struct schedule *schedule, int64_t step)
{
    if (step <= schedule->warmup_steps)
        return schedule->rate * (double)step / (double)schedule->warmup_steps;
    return schedules[schedule->kind].rate(schedule, step - 1 - schedule->warmup_steps);
}
