/* Which sets a config has, and which of them are wanted. */
#include "data/state.h"

#include "data/data.h"
#include "data/keys.h"
#include "data/tokens/keys.h"

#include <stdio.h>
#include <string.h>

static struct data_set *add(struct data *data, const char *name, const char *section,
                            enum data_role role, enum portion portion)
{
    struct data_set *set = &data->sets[data->set_count++];

    *set = (struct data_set){.role = role, .portion = portion};
    snprintf(set->name, sizeof set->name, "%s", name);
    snprintf(set->section.text, sizeof set->section.text, "%s", section);
    return set;
}

static size_t member_count(const struct config *config, const char *mapping)
{
    const char *const *names;

    return config_words(config, mapping, &names);
}

static void add_members(struct data *data, const char *mapping, const char *prefix,
                        enum data_role role)
{
    const char *const *names;
    const size_t count = config_words(data->config, mapping, &names);

    for (size_t i = 0; i < count; i++) {
        struct data_set *set =
            add(data, "", config_member_key(mapping, names[i], "").text, role, PORTION_OWN);

        snprintf(set->name, sizeof set->name, "%s_%s", prefix, names[i]);
    }
}

/* A part that is held out is the validation set, so that one config serves with and without it. */
static int add_configured(struct data *data, struct error *error)
{
    const struct config *config = data->config;
    const bool cuts = split_is_wanted(config);
    const bool has_val = keys_have_set(config, "data.val");

    if (cuts && has_val && config_knows(config, "data.val_sets.given.path"))
        return error_input(error, "beside data.split, data.val is scored as val_given; call "
                                  "data.val_sets.given something else");
    if (config_has(config, "data.split.inner") && config_knows(config, "data.val_sets.inner.path"))
        return error_input(error, "data.split.inner is scored as val_inner; call "
                                  "data.val_sets.inner something else");

    if (cuts)
        add(data, "val", "data.train", ROLE_VAL, PORTION_HELD);
    if (config_has(config, "data.split.inner"))
        add(data, "val_inner", "data.train", ROLE_VAL, PORTION_INNER);
    if (has_val)
        add(data, cuts ? "val_given" : "val", "data.val", ROLE_VAL, PORTION_OWN);
    add_members(data, "data.val_sets", "val", ROLE_VAL);
    if (config_has(config, "data.train_eval.samples"))
        add(data, "train_eval", "data.train", ROLE_TRAIN_EVAL, PORTION_SELECTED);
    if (keys_have_set(config, "data.test"))
        add(data, "test", "data.test", ROLE_TEST, PORTION_OWN);
    add_members(data, "data.test_sets", "test", ROLE_TEST);
    return 0;
}

static int refuse_name(const struct data *data, const char *name, struct error *error)
{
    error_describe(error, STINT_BAD_INPUT, "the run has no set called '%.80s'; it has train", name);
    for (int i = 1; i < data->set_count; i++)
        error_append(error, ", %s", data->sets[i].name);
    return -1;
}

static int keep_chosen(struct data *data, const struct data_choice *choice, struct error *error)
{
    const char *name = choice->set;
    const bool wants_training = name && strcmp(name, "train") == 0;
    int kept = 1;

    if (name && name[0] && !wants_training && data_find_set(data, name) < 0)
        return refuse_name(data, name, error);

    for (int i = 1; i < data->set_count; i++) {
        if (name ? strcmp(data->sets[i].name, name) == 0
                 : data->sets[i].role != ROLE_TRAIN_EVAL && data->sets[i].portion != PORTION_INNER)
            data->sets[kept++] = data->sets[i];
    }
    data->set_count = kept;

    if (wants_training)
        add(data, "train", "data.train", ROLE_TRAIN_EVAL, PORTION_KEPT);
    if (choice->other)
        add(data, "input", "", ROLE_TEST, PORTION_OWN);
    return 0;
}

int data_list_sets(struct data *data, const struct data_choice *choice, struct error *error)
{
    enum {
        MAX_UNNAMED = 7
    };
    const size_t most = MAX_UNNAMED + member_count(data->config, "data.val_sets") +
                        member_count(data->config, "data.test_sets");

    data->sets = memory_allocate(most, sizeof *data->sets, error);
    if (!data->sets)
        return -1;

    add(data, "train", "data.train", ROLE_TRAIN, PORTION_KEPT);
    if (tokens_check_keys(data->config, error) < 0 || split_check_keys(data->config, error) < 0 ||
        add_configured(data, error) < 0)
        return -1;
    return choice ? keep_chosen(data, choice, error) : 0;
}
