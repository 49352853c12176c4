#include "train/optimizer/groups.h"

#include "model/pattern.h"

#define KEY "optimizer.groups"

static const struct config_key item_keys[] = {
    {.name = "match",
     .type = CONFIG_TEXT,
     .traits = CONFIG_REQUIRED,
     .aliases = "params pattern name",
     .help = "A layer or a parameter, by name or by a pattern with *, ? or []."},
    {.name = "lr_scale",
     .type = CONFIG_REAL,
     .fallback = "1",
     .most = 1e9,
     .aliases = "lr lr_mult scale",
     .help = "Multiplies the learning rate of every step."},
    {.name = "weight_decay",
     .type = CONFIG_REAL,
     .most = 1e38,
     .aliases = "wd decay",
     .help = "In place of optimizer.weight_decay."},
    {0},
};

static const struct config_kind kinds[] = {{"group", .schema = {item_keys}}};

const struct config_key group_keys[] = {
    {.name = KEY,
     .type = CONFIG_ITEMS,
     .traits = CONFIG_UNNAMED,
     .choices = CONFIG_CHOICES(kinds),
     .aliases = "param_groups parameter_groups",
     .help = "Parameters with their own learning rate or weight decay, as a list of {match: "
             "PATTERN, lr_scale: 0.1, weight_decay: 0}. A parameter belongs to the first group "
             "that matches it."},
    {0},
};

int groups_count(const struct config *config)
{
    const struct config_item *items;

    return (int)config_items(config, KEY, &items);
}

int groups_find(const struct config *config, const struct tensor *tensor)
{
    const struct config_item *items;
    const int count = (int)config_items(config, KEY, &items);
    int group = 0;

    while (group < count && !pattern_matches(config_text(items[group].settings, "match"), tensor))
        group++;
    return group;
}

struct op_optimizer groups_settings(const struct config *config, int group,
                                    struct op_optimizer settings)
{
    const struct config_item *items;

    if (group >= (int)config_items(config, KEY, &items))
        return settings;

    settings.rate_scale = (float)config_real(items[group].settings, "lr_scale");
    if (config_has(items[group].settings, "weight_decay"))
        settings.weight_decay = (float)config_real(items[group].settings, "weight_decay");
    return settings;
}

int groups_check(const struct config *config, const struct model *model, struct error *error)
{
    const struct config_item *items;
    const int count = (int)config_items(config, KEY, &items);
    bool used[CONFIG_MAX_ITEMS + 1] = {0};

    for (int i = 0; i < model->tensor_count; i++)
        used[groups_find(config, &model->tensors[i])] |= tensor_is_parameter(&model->tensors[i]);

    for (int group = 0; group < count; group++) {
        const char *pattern = config_text(items[group].settings, "match");

        if (pattern_check(pattern, model, KEY, error) < 0)
            return -1;
        if (!used[group])
            return error_input(error,
                               KEY " has '%.160s', but earlier groups take all that it matches; "
                                   "put it before them",
                               pattern);
    }
    return 0;
}
