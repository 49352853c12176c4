#include "train/recipe.h"

#include "base/text.h"
#include "model/loss.h"
#include "train/score.h"
#include "train/tree.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

const struct config_key recipe_keys[] = {
    {.name = "train.epochs",
     .type = CONFIG_INTEGER,
     .fallback = "10",
     .least = 1,
     .most = 1e7,
     .aliases = "max_epochs num_epochs n_epochs",
     .help = "Passes over the training set. An epoch drops its last partial batch."},
    {.name = "train.steps",
     .type = CONFIG_INTEGER,
     .least = 1,
     .most = 1e15,
     .aliases = "max_steps iterations",
     .help = "The run's length in steps; wins over train.epochs."},
    {.name = "train.batch",
     .type = CONFIG_INTEGER,
     .fallback = "128",
     .least = 1,
     .most = TREE_MOST_SLOTS,
     .aliases = "batch_size global_batch",
     .help = "Samples in a step, over all ranks together."},
    {.name = "train.micro_batch",
     .type = CONFIG_INTEGER,
     .traits = CONFIG_AUTO,
     .fallback = "auto",
     .least = 1,
     .most = TREE_MOST_SLOTS,
     .aliases = "micro_batch_size",
     .help = "Samples in a slot, which one thread or GPU computes whole; auto is the batch's "
             "smallest divisor that is at least 16 and at least a 32nd of it."},
    {0},
};

static int divisor_from(int batch, int least)
{
    int divisor = MIN_OF(least, batch);

    while (batch % divisor != 0)
        divisor++;
    return divisor;
}

static int settle_batches(struct recipe *recipe, struct config *config, struct error *error)
{
    const int batch = (int)config_integer(config, "train.batch");
    const int given = (int)config_integer(config, "train.micro_batch");
    const int micro_batch = given > 0 ? given : divisor_from(batch, MAX_OF(16, batch / 32));

    if (batch % micro_batch != 0)
        return error_input(error,
                           "train.micro_batch is %d, which does not divide train.batch, %d; try "
                           "train.micro_batch=%d",
                           micro_batch, batch, divisor_from(batch, micro_batch));

    recipe->plan_options.batch = batch;
    recipe->plan_options.micro_batch = micro_batch;
    recipe->slots = batch / micro_batch;
    return config_set(config, "train.micro_batch", text_real(micro_batch).text, error);
}

static int64_t steps_under(const struct recipe *recipe, const struct config *config)
{
    if (config_has(config, "train.steps"))
        return config_integer(config, "train.steps");
    return config_integer(config, "train.epochs") * recipe->epoch_steps;
}

static int plan_model(struct recipe *recipe, struct config *config, struct error *error)
{
    const struct sample_form *form = data_form(recipe->data);
    struct plan_options *options = &recipe->plan_options;

    if (loss_resolve(config, form, error) < 0 || scorer_check(config, form, error) < 0)
        return -1;

    options->seed = (uint64_t)config_integer(config, "run.seed");
    options->precision = (enum precision)config_choice(config, "train.precision");
    loss_is_chosen(config, &options->loss);
    recipe->model = model_create(config, form, error);
    recipe->plan = recipe->model ? plan_create(recipe->model, options, error) : NULL;
    if (!recipe->plan)
        return -1;

    loss_complete(config, &recipe->plan->ops[recipe->plan->forward_count - 1]);
    return 0;
}

static int check_samples(const struct recipe *recipe, struct error *error)
{
    const int64_t samples = data_samples(recipe->data, SPLIT_TRAIN);
    const int batch = (int)config_integer(recipe->config, "train.batch");

    if (samples >= batch)
        return 0;
    return error_input(
        error, "%s has %" PRId64 " sample%s, fewer than one batch of %d; lower train.batch",
        config_text(recipe->config, "data.train.path"), samples, text_plural(samples), batch);
}

static int build(struct recipe *recipe, struct config *config, struct error *error)
{
    struct optimizer optimizer;

    if (check_samples(recipe, error) < 0 || settle_batches(recipe, config, error) < 0 ||
        optimizer_resolve(&optimizer, config, error) < 0)
        return -1;

    recipe->epoch_steps = data_samples(recipe->data, SPLIT_TRAIN) / recipe->plan_options.batch;
    recipe->steps = steps_under(recipe, config);
    recipe->schedule = schedule_from(config, recipe->epoch_steps, recipe->steps);
    if (schedule_check(&recipe->schedule, data_samples(recipe->data, SPLIT_VAL) > 0, error) < 0 ||
        plan_model(recipe, config, error) < 0)
        return -1;
    return update_plan(&recipe->update, &optimizer, recipe->model, recipe->plan, recipe->slots,
                       error);
}

static struct recipe *begin(const struct config *config, struct data *data, struct error *error)
{
    struct recipe *recipe = memory_allocate(1, sizeof *recipe, error);

    if (recipe)
        *recipe = (struct recipe){.config = config, .data = data, .weight = 1, .task_count = 1};
    else
        data_close(data);
    return recipe;
}

struct recipe *recipe_create(struct config *config, const struct cluster *cluster,
                             struct error *error)
{
    struct data *data = data_open(config, cluster, error);

    if (!data)
        return NULL;

    struct recipe *recipe = begin(config, data, error);
    if (cluster_agree(cluster, recipe ? build(recipe, config, error) : -1, error) < 0) {
        recipe_destroy(recipe);
        return NULL;
    }
    return recipe;
}

struct recipe *recipe_create_forward(struct config *config, const char *task, struct data *data,
                                     struct error *error)
{
    struct recipe *recipe = begin(config, data, error);

    if (!recipe)
        return NULL;

    recipe->task = task;
    recipe->plan_options.forward_only = true;
    if (settle_batches(recipe, config, error) < 0 || plan_model(recipe, config, error) < 0) {
        recipe_destroy(recipe);
        return NULL;
    }
    return recipe;
}

void recipe_destroy(struct recipe *recipe)
{
    if (!recipe)
        return;

    update_release(&recipe->update);
    plan_destroy(recipe->plan);
    model_destroy(recipe->model);
    data_close(recipe->data);
    free(recipe);
}

static void append_change(const struct recipe *recipe, const struct config *before,
                          const struct config_key *key, int *count, struct error *error)
{
    const char *was = config_text(before, key->name);
    const char *is = config_text(recipe->config, key->name);
    const char *absent = key->traits & CONFIG_AUTO ? "auto" : "not set";

    error_append(error, "%s%s was %s and is now %s", (*count)++ > 0 ? ", " : "", key->name,
                 was ? was : absent, is ? is : absent);
}

/* Lists the changed keys that set the run's length, or else the others. */
static int list_changes(const struct recipe *recipe, const struct config *before, bool of_length,
                        struct error *error)
{
    const struct config_key *key = NULL;
    int count = 0;

    error_describe(error, STINT_BAD_INPUT, "the config has changed: ");
    while ((key = config_next_change(before, recipe->config, key))) {
        const bool sets_length =
            strcmp(key->name, "train.epochs") == 0 || strcmp(key->name, "train.steps") == 0;

        if (sets_length == of_length)
            append_change(recipe, before, key, &count, error);
    }
    return count;
}

int recipe_check_change(const struct recipe *recipe, const struct config *before, int64_t step,
                        struct error *error)
{
    if (list_changes(recipe, before, false, error) > 0)
        return -1;
    if (list_changes(recipe, before, true, error) == 0)
        return 0;

    const struct schedule earlier =
        schedule_from(before, recipe->epoch_steps, steps_under(recipe, before));
    if (recipe->steps < earlier.steps) {
        error_append(error, ", but a run cannot be made shorter");
        return -1;
    }

    const struct plateau level = {0};
    for (int64_t past = step; past >= 1; past--) {
        if (schedule_rate(&earlier, past, &level) !=
            schedule_rate(&recipe->schedule, past, &level)) {
            error_append(error, ", which would have given step %" PRId64 " another learning rate",
                         past);
            return -1;
        }
    }
    return 0;
}
