#include "train/optimizer/schedule.h"

#include <inttypes.h>
#include <math.h>

/* The share by which a loss must fall to count as better; PyTorch's. */
#define PLATEAU_THRESHOLD 1e-4

/* Where a step stands. */
struct moment {
    double done;    /* steps since the warm-up */
    double length;  /* of the run after it */
    int64_t epochs; /* done since the run began */
    int64_t reductions;
};

static double half_cosine(double from, double to, double progress)
{
    return to + (from - to) * (1 + cos(M_PI * progress)) / 2;
}

static double constant(const struct schedule *schedule, struct moment moment)
{
    (void)moment;
    return schedule->rate;
}

static double cosine(const struct schedule *schedule, struct moment moment)
{
    return half_cosine(schedule->rate, schedule->final_rate, moment.done / moment.length);
}

static double stepped(const struct schedule *schedule, struct moment moment)
{
    const int64_t drops = moment.epochs / schedule->step_epochs;

    return schedule->rate * pow(schedule->gamma, (double)drops);
}

static double multi_step(const struct schedule *schedule, struct moment moment)
{
    int drops = 0;

    for (size_t i = 0; i < schedule->milestone_count; i++)
        drops += schedule->milestones[i] <= (double)moment.epochs;
    return schedule->rate * pow(schedule->gamma, drops);
}

static double polynomial(const struct schedule *schedule, struct moment moment)
{
    return schedule->final_rate + (schedule->rate - schedule->final_rate) *
                                      pow(1 - moment.done / moment.length, schedule->power);
}

static double warmup_stable_decay(const struct schedule *schedule, struct moment moment)
{
    const double length = (double)schedule->decay_steps;
    const double done = moment.done - (moment.length - length);

    return done <= 0 ? schedule->rate
                     : polynomial(schedule, (struct moment){.done = done, .length = length});
}

static double one_cycle(const struct schedule *schedule, struct moment moment)
{
    const double first = schedule->rate / schedule->first_divisor;
    const double peak_at = schedule->rising_share * moment.length - 1;

    if (moment.done < peak_at)
        return half_cosine(first, schedule->rate, moment.done / peak_at);
    if (moment.done == peak_at)
        return schedule->rate;
    return half_cosine(schedule->rate, first / schedule->final_divisor,
                       (moment.done - peak_at) / (moment.length - 1 - peak_at));
}

static double on_plateau(const struct schedule *schedule, struct moment moment)
{
    return fmax(schedule->rate * pow(schedule->gamma, (double)moment.reductions),
                schedule->final_rate);
}

static const struct {
    const char *name;
    double (*rate)(const struct schedule *schedule, struct moment moment);
} schedules[] = {
    {"constant", constant},     {"cosine", cosine},           {"step", stepped},
    {"multi_step", multi_step}, {"polynomial", polynomial},   {"one_cycle", one_cycle},
    {"plateau", on_plateau},    {"wsd", warmup_stable_decay},
};

const struct config_key schedule_keys[] = {
    {.name = "schedule.name",
     .type = CONFIG_CHOICE,
     .fallback = "constant",
     .choices = CONFIG_CHOICES(schedules),
     .aliases = "scheduler lr_scheduler",
     .help = "How the learning rate changes after the warm-up."},
    {.name = "schedule.warmup_steps",
     .type = CONFIG_INTEGER,
     .fallback = "0",
     .most = 1e15,
     .aliases = "warmup num_warmup_steps",
     .help = "Steps over which the rate rises linearly to optimizer.lr."},
    {.name = "schedule.warmup_epochs",
     .type = CONFIG_REAL,
     .fallback = "0",
     .most = 1e6,
     .help = "Epochs that are added to the warm-up's steps."},
    {.name = "schedule.final_lr",
     .type = CONFIG_REAL,
     .fallback = "0",
     .most = 1e38,
     .only_with = "schedule.name=cosine|polynomial|plateau|wsd",
     .aliases = "eta_min min_lr",
     .help = "The rate that the schedule falls towards."},
    {.name = "schedule.gamma",
     .type = CONFIG_REAL,
     .fallback = "0.1",
     .most = 1,
     .only_with = "schedule.name=step|multi_step|plateau",
     .aliases = "factor decay_rate",
     .help = "What each drop multiplies the rate by."},
    {.name = "schedule.step_epochs",
     .type = CONFIG_INTEGER,
     .fallback = "30",
     .least = 1,
     .most = 1e7,
     .only_with = "schedule.name=step",
     .aliases = "step_size decay_epochs",
     .help = "Epochs between drops."},
    {.name = "schedule.milestones",
     .type = CONFIG_INTEGERS,
     .least = 1,
     .most = 1e7,
     .only_with = "schedule.name=multi_step",
     .help = "The epochs after which the rate drops."},
    {.name = "schedule.power",
     .type = CONFIG_REAL,
     .fallback = "1",
     .most = 100,
     .only_with = "schedule.name=polynomial|wsd",
     .help = "The exponent of the decay; 1 is linear."},
    {.name = "schedule.decay_steps",
     .type = CONFIG_INTEGER,
     .least = 1,
     .most = 1e15,
     .only_with = "schedule.name=wsd",
     .aliases = "num_decay_steps cooldown_steps",
     .help = "The number of steps at the run's end in which the rate falls. The default is a fifth "
             "of the steps after the warm-up."},
    {.name = "schedule.pct_start",
     .type = CONFIG_REAL,
     .fallback = "0.3",
     .most = 1,
     .only_with = "schedule.name=one_cycle",
     .help = "The share of the steps in which the rate rises."},
    {.name = "schedule.div_factor",
     .type = CONFIG_REAL,
     .fallback = "25",
     .least = 1,
     .most = 1e38,
     .only_with = "schedule.name=one_cycle",
     .help = "The first rate is optimizer.lr over this."},
    {.name = "schedule.final_div_factor",
     .type = CONFIG_REAL,
     .fallback = "10000",
     .least = 1e-38,
     .most = 1e38,
     .only_with = "schedule.name=one_cycle",
     .help = "The last rate is the first over this."},
    {.name = "schedule.patience",
     .type = CONFIG_INTEGER,
     .fallback = "10",
     .most = 1e7,
     .only_with = "schedule.name=plateau",
     .help = "How many validations without a better loss are allowed before the rate drops."},
    {0},
};

struct schedule schedule_from(const struct config *config, int64_t epoch_steps, int64_t steps)
{
    const double warmup_epochs = config_real(config, "schedule.warmup_epochs");
    struct schedule schedule = {
        .kind = config_choice(config, "schedule.name"),
        .rate = config_real(config, "optimizer.lr"),
        .final_rate = config_real(config, "schedule.final_lr"),
        .warmup_steps = config_integer(config, "schedule.warmup_steps") +
                        llround(warmup_epochs * (double)epoch_steps),
        .epoch_steps = epoch_steps,
        .steps = steps,
        .gamma = config_real(config, "schedule.gamma"),
        .step_epochs = config_integer(config, "schedule.step_epochs"),
        .power = config_real(config, "schedule.power"),
        .rising_share = config_real(config, "schedule.pct_start"),
        .first_divisor = config_real(config, "schedule.div_factor"),
        .final_divisor = config_real(config, "schedule.final_div_factor"),
        .patience = config_integer(config, "schedule.patience"),
    };

    if (schedules[schedule.kind].rate == warmup_stable_decay)
        schedule.decay_steps = config_has(config, "schedule.decay_steps")
                                   ? config_integer(config, "schedule.decay_steps")
                                   : MAX_OF(steps - schedule.warmup_steps, 0) / 5;
    schedule.milestone_count = config_list(config, "schedule.milestones", &schedule.milestones);
    return schedule;
}

int schedule_check(const struct schedule *schedule, bool has_validation, struct error *error)
{
    if (schedules[schedule->kind].rate == multi_step && schedule->milestone_count == 0)
        return error_input(error, "schedule.name=multi_step needs the epochs after which the rate "
                                  "drops, such as schedule.milestones=[30,60,80]");
    if (schedule->decay_steps > MAX_OF(schedule->steps - schedule->warmup_steps, 0))
        return error_input(error,
                           "schedule.decay_steps is %" PRId64 ", but the run has %" PRId64
                           " steps after its warm-up; lower it, or raise train.steps",
                           schedule->decay_steps,
                           MAX_OF(schedule->steps - schedule->warmup_steps, 0));
    if (schedules[schedule->kind].rate == on_plateau && !has_validation)
        return error_input(error,
                           "schedule.name=plateau follows the loss of regular validations; set "
                           "data.val.path, or choose another schedule");
    return 0;
}

double schedule_rate(const struct schedule *schedule, int64_t step, const struct plateau *plateau)
{
    const struct moment moment = {
        .done = (double)(step - 1 - schedule->warmup_steps),
        .length = (double)(schedule->steps - schedule->warmup_steps),
        .epochs = (step - 1) / schedule->epoch_steps,
        .reductions = plateau->reductions,
    };

    if (step <= schedule->warmup_steps)
        return schedule->rate * (double)step / (double)schedule->warmup_steps;
    return schedules[schedule->kind].rate(schedule, moment);
}

void schedule_observe(const struct schedule *schedule, int64_t step, double loss,
                      struct plateau *plateau)
{
    if (schedules[schedule->kind].rate != on_plateau || step < schedule->warmup_steps)
        return;

    if (loss < plateau->least_loss * (1 - PLATEAU_THRESHOLD)) {
        plateau->least_loss = loss;
        plateau->idle_validations = 0;
    } else if (++plateau->idle_validations > schedule->patience) {
        plateau->reductions++;
        plateau->idle_validations = 0;
    }
}
