/* Means and deviations that are given, by the config or with weights, and so are not measured. */
#include "data/state.h"

#include "base/text.h"
#include "data/data.h"

#include <math.h>

bool data_standardizes_samples(const struct data *data)
{
    return config_has(data->config, "data.standardize_by") &&
           strcmp(config_text(data->config, "data.standardize_by"), "sample") == 0;
}

bool data_would_measure(const struct data *data, enum data_side side)
{
    if (data->given[side] || sample_has_tokens(data_sample_shape(data)))
        return false;
    if (side == DATA_INPUTS)
        return config_flag(data->config, "data.standardize_inputs") &&
               !data_standardizes_samples(data);
    return data_sample_shape(data)->target == TARGET_REAL &&
           config_flag(data->config, "data.standardize_targets");
}

static int spread(const struct data_numbers *numbers, int scale, bool are_stds, float *values,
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
        if (are_stds ? !isnormal(values[i]) || given < 0 : !isfinite(values[i]))
            return error_input(error, "%s has %g; give %s", numbers->name, given,
                               are_stds ? "a deviation above 0" : "a finite mean");
        if (scale > 1 && given > 1 && !(are_stds && data_ignores(given)))
            return error_input(error,
                               "%s has %g, but bytes count as 0 to 1, as in torchvision; set "
                               "data.mean and data.std on that scale",
                               numbers->name, given);
    }
    return 0;
}

int data_give_statistics(struct data *data, enum data_side side, const struct data_numbers *means,
                         const struct data_numbers *stds, struct error *error)
{
    const struct side_statistics own = data_side_statistics(data, side);
    const int scale = side == DATA_INPUTS ? sample_input_scale(data_sample_shape(data)) : 1;
    const struct set_facts *stored = &data->schema.facts;
    const bool can_centre =
        !stored->has_axes && (side == DATA_TARGETS ||
                              (!stored->encoded && sample_element(&stored->shape) == ELEMENT_F32));

    data->given[side] = true;
    if (spread(means, scale, false, own.mean, own.count, error) < 0 ||
        spread(stds, scale, true, own.std, own.count, error) < 0)
        return -1;

    for (size_t i = 0; can_centre && i < own.count; i++) {
        const double mean = means->values[i % means->count];

        own.origin[i] = needs_origin(mean, own.std[i]) ? mean : 0;
        own.mean[i] = (float)(mean - own.origin[i]);
    }
    return 0;
}

int data_take_given(struct data *data, struct error *error)
{
    struct data_numbers means = {.name = "data.mean"};
    struct data_numbers stds = {.name = "data.std"};

    means.count = config_list(data->config, means.name, &means.values);
    stds.count = config_list(data->config, stds.name, &stds.values);
    if (means.count == 0 && stds.count == 0)
        return 0;
    if (means.count == 0 || stds.count == 0)
        return error_input(error, "data.mean and data.std go together; give both, or neither");
    return data_give_statistics(data, DATA_INPUTS, &means, &stds, error);
}
