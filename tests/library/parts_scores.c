/* Losses and metrics. */
#include "parts.h"

#include <math.h>
#include <stdlib.h>

static double chance_of(const struct stint_sample *sample, int which)
{
    double sum = 0;

    for (int i = 0; i < sample->count; i++)
        sum += exp((double)sample->outputs[i] - sample->outputs[which]);
    return 1 / sum;
}

/* For a gamma of 0, it is the twin of cross_entropy. */
static enum stint_status focal(const struct stint_sample *sample, double *loss, float *gradient)
{
    const double gamma = stint_option_real(sample->options, "gamma");

    for (int k = 0; k < sample->count; k++) {
        const double p = chance_of(sample, k);
        const double weight = sample->targets[k] * pow(1 - p, gamma);
        const double slope = weight * (gamma * p * log(p) / (1 - p + 1e-300) - 1);

        *loss -= weight * log(p);
        for (int i = 0; i < sample->count; i++)
            gradient[i] += (float)(slope * ((i == k) - chance_of(sample, i)));
    }
    return fault_at("loss");
}

static enum stint_status power(const struct stint_sample *sample, double *loss, float *gradient)
{
    const double gamma = stint_option_real(sample->options, "gamma");
    const double share = stint_option_real(sample->options, "factor") / sample->count;

    for (int i = 0; i < sample->count; i++) {
        const double miss = (double)sample->outputs[i] - sample->targets[i];

        *loss += share * pow(fabs(miss), gamma);
        gradient[i] = (float)(share * gamma * copysign(pow(fabs(miss), gamma - 1), miss));
    }
    return STINT_OK;
}

/* The share of samples whose class is among the `k` highest outputs. */
static enum stint_status among_add(struct stint_tally *tally, const struct stint_sample *sample)
{
    int ahead = 0;

    for (int i = 0; i < sample->count; i++)
        ahead += sample->outputs[i] > sample->outputs[sample->label];
    tally->sum += ahead < stint_option_integer(tally->options, "k");
    return fault_at("metric");
}

/* The root of that share's lead over a half, which is NaN until it has one. */
static enum stint_status lead_finish(struct stint_tally *tally, double *score)
{
    *score = sqrt(tally->sum / (double)tally->samples - 0.5);
    return STINT_OK;
}

/* The mean miss, from a list that it keeps; `sum` counts the samples. */
static enum stint_status miss_begin(struct stint_tally *tally)
{
    tally->state = calloc((size_t)tally->samples, sizeof(double));
    return tally->state ? STINT_OK : stint_fail(STINT_FAILED, "out of memory");
}

static enum stint_status miss_add(struct stint_tally *tally, const struct stint_sample *sample)
{
    double *miss = (double *)tally->state + (size_t)tally->sum++;

    for (int i = 0; i < sample->count; i++)
        *miss += fabs((double)sample->outputs[i] - sample->targets[i]) / sample->count;
    return STINT_OK;
}

static enum stint_status miss_finish(struct stint_tally *tally, double *score)
{
    *score = 0;
    for (int64_t i = 0; i < tally->samples; i++)
        *score += ((double *)tally->state)[i] / (double)tally->samples;
    return STINT_OK;
}

static void miss_release(struct stint_tally *tally)
{
    free(tally->state);
}

bool register_scores(void)
{
    const struct stint_option gamma = {
        .name = "gamma", .fallback = "2", .most = 5, .help = "The power."};
    const struct stint_option k = {.name = "k", .type = STINT_OPTION_INTEGER, .fallback = "1"};
    const struct stint_loss losses[] = {
        {STINT_API_VERSION, "focal", OPTIONS(gamma), NULL, STINT_CLASSES, focal},
        {STINT_API_VERSION, "power", OPTIONS(gamma, {.name = "factor"}), NULL, STINT_VALUES, power},
    };
    const struct stint_metric metrics[] = {
        {STINT_API_VERSION, "among", OPTIONS(k), .targets = STINT_CLASSES, .higher_is_better = true,
         .add = among_add},
        {STINT_API_VERSION, "miss", .targets = STINT_VALUES, .begin = miss_begin, .add = miss_add,
         .finish = miss_finish, .release = miss_release},
        {STINT_API_VERSION, "lead", OPTIONS(k), .targets = STINT_CLASSES, .higher_is_better = true,
         .add = among_add, .finish = lead_finish},
    };

    return !stint_register_loss(&losses[0]) && !stint_register_loss(&losses[1]) &&
           !stint_register_metric(&metrics[0]) && !stint_register_metric(&metrics[1]) &&
           !stint_register_metric(&metrics[2]);
}
