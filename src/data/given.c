/* Means and deviations that are given, by the config or with weights, and so are not measured. */
#include "data/state.h"

#include "base/text.h"

#include <math.h>

bool data_would_measure(const struct data *data, enum data_side side)
{
    if (data->given[side])
        return false;
    if (side == DATA_INPUTS)
        return config_flag(data->config, "data.standardize_inputs");
    return data_form(data)->target == TARGET_REAL &&
           config_flag(data->config, "data.standardize_targets");
}

static int spread(const struct data_numbers *numbers, int scale, bool are_deviations, float *values,
                  size_t count, struct error *error)
{
    if (numbers->count != 1 && numbers->count != count)
        return error_input(error,
                           "%s has %zu values, but a sample has %zu channel%s; give one value, or "
                           "one for each",
                           numbers->name, numbers->count, count, text_plural((int64_t)count));

    for (size_t i = 0; i < count; i++) {
        const double given = numbers->values[i % numbers->count];

        values[i] = (float)(given * scale);
        if (are_deviations ? !isnormal(values[i]) || given < 0 : !isfinite(values[i]))
            return error_input(error, "%s has %g; give %s", numbers->name, given,
                               are_deviations ? "a deviation above 0" : "a finite mean");
        if (scale > 1 && given > 1)
            return error_input(error,
                               "%s has %g, but bytes count as 0 to 1, as in torchvision; set "
                               "data.mean and data.std on that scale",
                               numbers->name, given);
    }
    return 0;
}

int data_give_statistics(struct data *data, enum data_side side, const struct data_numbers *means,
                         const struct data_numbers *deviations, struct error *error)
{
    const struct data_statistics *statistics = &data->statistics;
    const struct sample_form *form = data_form(data);
    const bool inputs = side == DATA_INPUTS;
    const size_t count = (size_t)(inputs ? form->channels : form->outputs);
    const int scale = inputs ? form_input_scale(form) : 1;

    data->given[side] = true;
    if (spread(means, scale, false, inputs ? statistics->input_mean : statistics->target_mean,
               count, error) < 0)
        return -1;
    return spread(deviations, scale, true,
                  inputs ? statistics->input_deviation : statistics->target_deviation, count,
                  error);
}

int data_take_given(struct data *data, struct error *error)
{
    struct data_numbers means = {.name = "data.mean"};
    struct data_numbers deviations = {.name = "data.std"};

    means.count = config_list(data->config, means.name, &means.values);
    deviations.count = config_list(data->config, deviations.name, &deviations.values);
    if (means.count == 0 && deviations.count == 0)
        return 0;
    if (means.count == 0 || deviations.count == 0)
        return error_input(error, "data.mean and data.std go together; give both, or neither");
    return data_give_statistics(data, DATA_INPUTS, &means, &deviations, error);
}
