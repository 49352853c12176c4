#include "train/evaluation/errors.h"

#include <math.h>

/* Of one output. */
struct errors {
    double count;
    double absolute;
    double squared;
    double target_sum;
    double target_squares;
};

_Static_assert(sizeof(struct errors) == ERRORS_NUMBERS * sizeof(double), "a state is doubles");

void errors_add(double *state, const struct metric_setup *setup, const struct scored_sample *sample)
{
    const int channels = setup->shape->outputs;
    const int64_t places = sample_is_dense(setup->shape) ? sample->places : 1;
    const float *wanted = sample->target;

    for (int channel = 0; channel < channels; channel++) {
        const double unit = setup->statistics->target_std[channel];
        struct errors errors = ((struct errors *)state)[channel];

        for (int64_t i = channel; i < places * channels; i += channels) {
            const double miss = ((double)sample->outputs[i] - wanted[i]) * unit;

            if (isnan(wanted[i]))
                continue;
            errors.count++;
            errors.absolute += fabs(miss);
            errors.squared += miss * miss;
            errors.target_sum += wanted[i] * unit;
            errors.target_squares += wanted[i] * unit * wanted[i] * unit;
        }
        ((struct errors *)state)[channel] = errors;
    }
}

void errors_conclude(double *state, const struct metric_setup *setup, double *values)
{
    const struct errors *errors = (struct errors *)state;
    const int channels = setup->shape->outputs;
    const bool lists = sample_is_dense(setup->shape) && channels <= MAX_LISTED_OUTPUTS;
    struct errors all = {0};
    double explained = 0;
    int counted = 0;

    for (int channel = 0; channel < channels; channel++) {
        const struct errors *own = &errors[channel];
        const double spread = own->target_squares - own->target_sum * own->target_sum / own->count;
        const bool varies = spread > 1e-12 * own->target_squares;

        if (lists)
            values[3 + channel] = sqrt(own->squared / own->count);
        if (own->count == 0)
            continue;
        counted++;
        all.count += own->count;
        all.absolute += own->absolute;
        all.squared += own->squared;
        explained += varies ? 1 - own->squared / spread : own->squared == 0;
    }

    const double each = all.count / counted;
    values[0] = all.absolute / each / counted;
    values[1] = sqrt(all.squared / each / counted);
    values[2] = explained / counted;
}
