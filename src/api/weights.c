#include "api/weights.h"

#include "api/match.h"
#include "base/log.h"
#include "model/trunk.h"
#include "store/checkpoint.h"
#include "store/extract.h"
#include "store/safetensors.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Free, since a run that has a checkpoint no longer reads it. */
const struct config_key weights_keys[] = {
    {.name = "model.weights",
     .type = CONFIG_PATH,
     .traits = CONFIG_FREE,
     .aliases = "pretrained init_from initial_checkpoint ckpt_path state_dict",
     .help = "A safetensors file, a checkpoint or a run's folder, for a new run to start from."},
    {0},
};

static int read_weights(struct state_dict *dict, const char *path, struct error *error)
{
    const struct extract_options options = {.path = path};
    struct extracted extracted;
    bool newer;

    if (file_is_folder(path) || checkpoint_is_one(path, &newer))
        return extract(dict, &options, &extracted, error);
    return safetensors_read(dict, path, error);
}

/* What the metadata says of the recipe's task, or else of a run without tasks; NULL if neither. */
static const char *text_for(const struct state_dict *dict, const struct recipe *recipe,
                            const char *key)
{
    char own[TENSOR_NAME_BYTES];

    snprintf(own, sizeof own, TASK_PREFIX "%s.%s", recipe->task ? recipe->task : "", key);

    const char *text = state_dict_text(dict, own);
    return text ? text : state_dict_text(dict, key);
}

/* Whether the text, which may be NULL, is a list of just so many numbers. */
static bool read_list(const char *text, double *values, size_t count)
{
    json_t *list = text ? json_loads(text, 0, NULL) : NULL;
    bool whole = json_array_size(list) == count;

    for (size_t i = 0; whole && i < count; i++) {
        whole = json_is_number(json_array_get(list, i));
        values[i] = json_number_value(json_array_get(list, i));
    }
    json_decref(list);
    return whole;
}

/* Returns 1 if the weights bring statistics for that side of this data, and 0 if not. */
static int bring_statistics(const struct state_dict *dict, const struct recipe *recipe,
                            enum data_side side, struct error *error)
{
    static const char *const keys[][2] = {
        [DATA_INPUTS] = {"mean", "std"}, [DATA_TARGETS] = {"target_mean", "target_std"}};
    const struct sample_form *form = &recipe->model->form;
    const size_t count = (size_t)(side == DATA_INPUTS ? form->channels : form->outputs);
    double *values = memory_allocate(2 * count, sizeof *values, error);
    int result = values ? 0 : -1;

    if (values && state_dict_text(dict, "stint_export") &&
        read_list(text_for(dict, recipe, keys[side][0]), values, count) &&
        read_list(text_for(dict, recipe, keys[side][1]), values + count, count)) {
        const struct data_numbers means = {keys[side][0], values, count};
        const struct data_numbers deviations = {keys[side][1], values + count, count};

        result = data_give_statistics(recipe->data, side, &means, &deviations, error) < 0 ? -1 : 1;
    }
    free(values);
    return result;
}

static int settle_statistics(const struct state_dict *dict, const struct recipe *recipe,
                             bool new_head, struct error *error)
{
    if (!new_head && data_would_measure(recipe->data, DATA_TARGETS) &&
        bring_statistics(dict, recipe, DATA_TARGETS, error) < 0)
        return -1;
    if (!data_would_measure(recipe->data, DATA_INPUTS))
        return 0;

    const int brought = bring_statistics(dict, recipe, DATA_INPUTS, error);
    if (brought == 0)
        log_warning("the weights do not say how to standardise %s%s, so the training "
                    "set's own statistics are used; set data.mean and data.std to those that the "
                    "weights were trained with",
                    recipe->task ? "the inputs of " : "these inputs",
                    recipe->task ? recipe->task : "");
    return MIN_OF(brought, 0);
}

static void compare_classes(const struct state_dict *dict, const struct recipe *recipe)
{
    const char *theirs = text_for(dict, recipe, "class_names");
    const char *ours = data_class_names(recipe->data);

    if (theirs && ours && strcmp(theirs, ours) != 0)
        log_warning("the head is kept, as it has the right size, but its outputs had other names "
                    "than the data's");
}

static int apply_to_task(struct state_dict *dict, const struct recipe *recipe, float *state,
                         struct error *error)
{
    const char *path = config_text(recipe->config, "model.weights");
    bool new_head;

    if (match_weights(dict, path, recipe->model, recipe->task, state, &new_head, error) < 0)
        return -1;
    if (settle_statistics(dict, recipe, new_head, error) < 0) {
        error_prepend(error, "in the metadata of %s, ", path);
        return -1;
    }

    if (!new_head)
        compare_classes(dict, recipe);
    return 0;
}

static int apply(struct state_dict *dict, const struct recipe *recipe, float *state,
                 struct error *error)
{
    model_initialise(recipe->model, (uint64_t)config_integer(recipe->config, "run.seed"), state);
    for (int i = 0; i < recipe->task_count; i++) {
        if (apply_to_task(dict, recipe_task(recipe, i), state, error) < 0)
            return -1;
    }

    log_note("starting from the weights in %s", config_text(recipe->config, "model.weights"));
    return 0;
}

int weights_load(float **state, const struct recipe *recipe, struct error *error)
{
    const char *path = config_text(recipe->config, "model.weights");
    struct state_dict dict = {0};

    if (!path)
        return 0;

    int result = read_weights(&dict, path, error);
    if (result == 0) {
        *state = memory_allocate(recipe->model->state_count, sizeof **state, error);
        result = *state ? apply(&dict, recipe, *state, error) : -1;
    }

    state_dict_clear(&dict);
    if (result < 0)
        error_prepend(error, "model.weights: ");
    return result;
}
