#include "train/resolved_run.h"

#include "base/file.h"
#include "base/text.h"
#include "data/load/balance.h"
#include "model/create.h"
#include "model/imported/imported.h"
#include "model/imported/remarks.h"
#include "model/imported/tokens.h"
#include "model/loss.h"
#include "model/own_loss.h"
#include "model/trunk.h"
#include "train/evaluation/score.h"
#include "train/exchange/tree.h"
#include "train/slots.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

const struct config_key resolved_keys[] = {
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
     .most = TREE_MAX_SLOTS,
     .aliases = "batch_size global_batch",
     .help = "Samples in a step, over all ranks together."},
    {.name = "train.micro_batch",
     .type = CONFIG_INTEGER,
     .traits = CONFIG_AUTO | CONFIG_INHERITED,
     .fallback = "auto",
     .least = 1,
     .most = TREE_MAX_SLOTS,
     .aliases = "micro_batch_size",
     .help =
         "Samples in a slot: the part of a batch that is computed at once. It must "
         "divide train.batch. On a GPU, auto is as much of the batch as fits in 8 GB of "
         "activations. On a CPU, auto makes up to 32 slots, of at least 16 samples each, or 32 "
         "with batch norm. In masks, fields and volumes, 1024 pixels count as one sample for this, "
         "so a large patch is a slot by itself, or 4 patches are with batch norm. A language "
         "model's slots have at least 128 tokens, and grow with the batch up to 1024."},
    {.name = "run.share_memory",
     .type = CONFIG_FLAG,
     .traits = CONFIG_FREE,
     .fallback = "true",
     .help = "Let CPU ranks that are all on one node sum their gradients in shared memory, and not "
             "through MPI. The bits are the same."},
    {.name = "train.shard",
     .type = CONFIG_CHOICE,
     .traits = CONFIG_FREE | CONFIG_AUTO,
     .fallback = "auto",
     .choices = CONFIG_CHOICES(shard_mode_names),
     .aliases = "fsdp zero sharding_strategy",
     .help = "What to divide among the ranks, to save memory. optimizer divides the optimizer's "
             "state, the moving average and the gradients. all also divides the weights. auto "
             "divides as little as will fit. The bits are the same in every mode."},
    {.name = "train.recompute",
     .type = CONFIG_FLAG,
     .traits = CONFIG_FREE | CONFIG_AUTO,
     .fallback = "auto",
     .aliases = "gradient_checkpointing activation_checkpointing",
     .help = "Save memory by computing activations again in the backward pass. The bits are the "
             "same. With true, a language model recomputes whole blocks. With auto, it does so "
             "only if a slot would need over 1 GB on a CPU or 10 GB on a GPU. With either, a CPU "
             "also recomputes norms and activations, if that saves 128 MB in a slot."},
    {0},
};

static int check_micro_batch(const struct config *config, struct error *error)
{
    const int batch = (int)config_integer(config, "train.batch");
    const int given = (int)config_integer(config, "train.micro_batch");

    if (given == 0 || batch % given == 0)
        return 0;
    return error_input(error,
                       "train.micro_batch is %d, which does not divide train.batch, %d; try "
                       "train.micro_batch=%d",
                       given, batch, slots_size_from(batch, given));
}

int64_t resolved_steps_under(const struct resolved_run *resolved, const struct config *config)
{
    if (config_has(config, "train.steps"))
        return config_integer(config, "train.steps");
    return config_integer(config, "train.epochs") * resolved->epoch_steps;
}

int resolved_initialise(const struct resolved_run *resolved, int index, float *values,
                        struct error *error)
{
    struct tensor tensor = resolved->model->tensors[index];
    const struct model alone = {
        .tensors = &tensor, .tensor_count = 1, .exported = resolved->model->exported};

    tensor.offset = 0;
    if (resolved->import && !resolved->import->file)
        return error_input(error,
                           "the run has no checkpoint to go on from, and %s is no longer the model "
                           "that it began with; "
                           "restore that file, or give a new run another run.dir",
                           config_text(resolved->config, "model.file"));
    return model_initialise(&alone, (uint64_t)config_integer(resolved->config, "run.seed"), values,
                            error);
}

int resolved_copy_statistics(const struct resolved_run *task, const struct sharding *sharding,
                             float *state, struct error *error)
{
    const struct model *model = task->model;
    const struct data_statistics *statistics = data_statistics(task->data);
    const size_t channels = (size_t)sample_channels(&model->form);
    const size_t count = model->form.target == TARGET_REAL ? 2 * (size_t)model->form.outputs : 0;
    float *units = memory_allocate(count, sizeof *units, error);

    if (!units)
        return -1;
    model_set_target_units(model, statistics->target_std, statistics->target_mean,
                           statistics->target_origin, units);
    sharding_keep(sharding, model->input_mean, channels, statistics->input_mean, state);
    sharding_keep(sharding, model->input_std, channels, statistics->input_std, state);
    sharding_keep(sharding, model->target_units, count, units, state);
    free(units);
    return 0;
}

static int check_fixed_samples(const struct model *model, const struct config *config,
                               struct error *error)
{
    const int64_t batch = config_integer(config, "train.batch");
    const int64_t given = config_integer(config, "train.micro_batch");
    const int64_t fixed = model->fixed_samples;

    if (fixed == 0 || (batch % fixed == 0 && (given == 0 || given == fixed)))
        return 0;

    error_describe(error, STINT_BAD_INPUT, "%s was exported for batches of %" PRId64 " alone, ",
                   model->name, fixed);
    if (batch % fixed != 0)
        error_append(error,
                     "which does not divide train.batch, %" PRId64 "; set train.batch=%" PRId64,
                     batch, ROUND_UP(batch, fixed));
    else
        error_append(error, "but train.micro_batch is %" PRId64 "; set train.micro_batch=auto",
                     given);
    error_append(error, ", or export the model for any batch, as stint.save does");
    return -1;
}

/* The model comes first, since it decides the loss and may decide the size of a slot. */
static int build_imported(struct resolved_run *task, struct config *config, struct error *error)
{
    const struct sample_shape *form = data_sample_shape(task->data);
    struct exported *exported = task->import->exported;

    if (config_has(config, "model.head"))
        return error_input(error, "model.head has an effect only with tasks; remove it");

    task->import->exported = NULL;
    task->model = imported_model(exported, config, form, error);
    if (!task->model)
        return -1;

    /* A checkpoint by itself does not say where the file was. */
    task->model->name = config_has(config, "model.file")
                            ? path_name(config_text(config, "model.file"))
                            : "the model";
    if (check_fixed_samples(task->model, config, error) < 0 || check_micro_batch(config, error) < 0)
        return -1;
    return loss_resolve(config, form, task->model->has_own_loss, error);
}

static int build_model(struct resolved_run *task, struct config *config, struct error *error)
{
    const struct sample_shape *form = data_sample_shape(task->data);

    if (task->import ? build_imported(task, config, error) < 0
                     : check_micro_batch(config, error) < 0 ||
                           loss_resolve(config, form, false, error) < 0 ||
                           model_resolve(config, form, error) < 0 ||
                           !(task->model = model_create(config, task->task, form, error)))
        return -1;
    if (imported_check_ranges(task->model, config, error) < 0)
        return -1;
    return scorer_check(config, task->model, error);
}

/* A GPU's norms take too large a share of its time to be done twice for so little. */
static void read_recomputation(struct plan_options *options, const struct config *config)
{
    const bool is_auto = config_is_auto(config, "train.recompute");
    const bool on_gpu = options->for_gpu;

    if (!is_auto && !config_flag(config, "train.recompute"))
        return;
    options->least_saving = on_gpu ? 0 : 128000000;
    options->block_limit = !is_auto ? 1 : on_gpu ? 10000000000 : 1000000000;
}

static struct resolved_run *task_at(struct resolved_run *resolved, int index)
{
    return resolved->tasks ? &resolved->tasks[index] : resolved;
}

/* All but the size of a slot. Tasks that share a step drop different values. */
static void read_plan_options(struct resolved_run *task, int index)
{
    struct plan_options *options = &task->plan_options;

    options->batch = (int)config_integer(task->config, "train.batch");
    options->seed = (uint64_t)config_integer(task->config, "run.seed") + ((uint64_t)index << 56);
    options->precision = (enum precision)config_choice(task->config, "train.precision");
    options->for_gpu = backend_takes_gpu(task->config);
    read_recomputation(options, task->config);
    options->loss = loss_settings(task->config);
}

/* The tasks have one size, which suits the one with the largest samples. */
static int resolve_micro_batch(struct resolved_run *resolved, struct config *config,
                               struct error *error)
{
    int size = INT_MAX;

    if (config_has(config, "train.micro_batch"))
        return 0;

    for (int i = 0; size > 0 && i < resolved->task_count; i++) {
        const struct resolved_run *task = resolved_task(resolved, i);
        const int own =
            slots_default_size(task->model, &task->plan_options, backend_takes_gpu(config), error);

        size = MIN_OF(size, own);
    }
    return size < 0 ? -1 : config_set(config, "train.micro_batch", text_real(size).text, error);
}

/* Once the tensors have their places. */
static int build_plans(struct resolved_run *resolved, struct config *config, struct error *error)
{
    for (int i = 0; i < resolved->task_count; i++)
        read_plan_options(task_at(resolved, i), i);
    if (resolve_micro_batch(resolved, config, error) < 0)
        return -1;

    for (int i = 0; i < resolved->task_count; i++) {
        struct resolved_run *task = task_at(resolved, i);

        task->plan_options.micro_batch = (int)config_integer(config, "train.micro_batch");
        task->slots = task->plan_options.batch / task->plan_options.micro_batch;
        task->plan = plan_create(task->model, &task->plan_options, error);
        if (!task->plan)
            return -1;
    }
    resolved->plan_options = resolved_task(resolved, 0)->plan_options;
    resolved->slots = resolved_task(resolved, 0)->slots;
    return 0;
}

static int check_samples(const struct resolved_run *resolved, struct error *error)
{
    const int64_t samples = data_epoch_samples(resolved->data);
    const int batch = (int)config_integer(resolved->config, "train.batch");

    if (samples >= batch)
        return 0;
    return error_input(
        error, "%s has %" PRId64 " sample%s, fewer than one batch of %d; lower train.batch",
        data_set_origin(resolved->data, DATA_TRAIN), samples, text_plural(samples), batch);
}

/* Collective, with one outcome. Opens the data as it would be for that loss. */
static struct data *open_data_for(const char *loss, struct config *config,
                                  const struct cluster *cluster, struct error *error)
{
    const char *given = config_has(config, "loss.name") ? "model" : "auto";

    if (cluster_agree(cluster, config_set(config, "loss.name", loss, error), error) < 0)
        return NULL;

    struct data *data = data_open(config, cluster, error);
    if (data && cluster_agree(cluster, config_set(config, "loss.name", given, error), error) < 0) {
        data_close(data);
        return NULL;
    }
    return data;
}

/* Collective, with one outcome. The loss's name says what whole numbers in the data mean. Where the
 * loss is the model's own, the type of its target says so: classes if it is whole, and else values,
 * unless the data is plainly something else. */
static struct data *open_data(const struct resolved_run *task, struct config *config,
                              const struct cluster *cluster, struct error *error)
{
    enum op_loss loss;
    struct error ignored;
    bool is_whole;

    if (!task->import || loss_is_chosen(config, &loss) ||
        !own_loss_takes_target(task->import->exported, &is_whole))
        return data_open(config, cluster, error);
    if (is_whole)
        return open_data_for("cross_entropy", config, cluster, error);

    struct data *data = data_open(config, cluster, error);
    return data || error->status != STINT_BAD_INPUT
               ? data
               : open_data_for("mse", config, cluster, &ignored);
}

/* Collective, with one outcome. */
static int open_task(struct resolved_run *task, struct config *config,
                     const struct cluster *cluster, struct error *error)
{
    if (cluster_agree(cluster, policy_hold_out(config, error), error) < 0 ||
        (task->import &&
         cluster_agree(cluster, imported_resolve_vocabulary(task->import->exported, config, error),
                       error) < 0))
        return -1;

    task->data = open_data(task, config, cluster, error);
    if (!task->data)
        return -1;

    const bool built = check_samples(task, error) == 0 && build_model(task, config, error) == 0;
    if (cluster_agree(cluster, built ? 0 : -1, error) < 0 ||
        balance_weigh_classes(task->data, error) < 0)
        return -1;
    return cluster_agree(cluster, policy_resolve(config, task->model, task->data, error), error);
}

static int derive_tasks(struct resolved_run *resolved, struct config *config, struct error *error)
{
    const char *const *names;
    const size_t count = config_words(config, "tasks", &names);

    if (resolved->import)
        return error_input(error, "model.file cannot have tasks, as its heads are in its own code; "
                                  "remove tasks, or use model.name or model.layers");
    if (count > MAX_TASKS)
        return error_input(error, "there are %zu tasks, past the limit of %d", count, MAX_TASKS);
    if (check_micro_batch(config, error) < 0 ||
        !(resolved->tasks = memory_allocate(count, sizeof *resolved->tasks, error)))
        return -1;

    resolved->task_count = (int)count;
    for (size_t i = 0; i < count; i++) {
        struct config *derived = config_derive(config, "tasks", names[i], error);

        if (!derived)
            return -1;
        resolved->tasks[i] = (struct resolved_run){
            .config = derived,
            .derived = derived,
            .task = names[i],
            .weight = config_real(config, config_member_key("tasks", names[i], "weight").text),
            .task_count = 1};
    }
    return 0;
}

/* Collective, with one outcome. */
static int open_tasks(struct resolved_run *resolved, struct config *config,
                      const struct cluster *cluster, struct error *error)
{
    if (cluster_agree(cluster, derive_tasks(resolved, config, error), error) < 0 ||
        !resolved->tasks)
        return -1;

    for (int i = 0; i < resolved->task_count; i++) {
        struct resolved_run *task = &resolved->tasks[i];

        if (open_task(task, task->derived, cluster, error) < 0) {
            error_prepend(error, "tasks.%s: ", task->task);
            return -1;
        }
    }
    return 0;
}

static int join_tasks(struct resolved_run *resolved, struct config *config, struct error *error)
{
    struct model *models[MAX_TASKS];
    const char *names[MAX_TASKS];

    for (int i = 0; i < resolved->task_count; i++) {
        models[i] = resolved->tasks[i].model;
        names[i] = resolved->tasks[i].task;
        if (config_adopt(config, "tasks", names[i], resolved->tasks[i].derived, error) < 0)
            return -1;
    }

    resolved->model = trunk_join(models, names, resolved->task_count, config, error);
    return resolved->model ? 0 : -1;
}

static int plan_steps(struct resolved_run *resolved, struct error *error)
{
    double weights[MAX_TASKS];
    int64_t batches[MAX_TASKS];
    struct policy_task tasks[MAX_TASKS];

    for (int i = 0; i < resolved->task_count; i++) {
        const struct resolved_run *task = resolved_task(resolved, i);

        tasks[i] = (struct policy_task){task->task, task->config, task->data, task->model};
        weights[i] = task->weight;
        batches[i] =
            data_epoch_samples(task->data) / config_integer(resolved->config, "train.batch");
    }
    if (task_schedule_plan(&resolved->task_schedule, resolved->config, weights, batches,
                           resolved->task_count, error) < 0)
        return -1;

    resolved->epoch_steps = resolved->task_schedule.epoch_steps;
    resolved->steps = resolved_steps_under(resolved, resolved->config);
    resolved->schedule = schedule_from(resolved->config, resolved->epoch_steps, resolved->steps);
    if (policy_settle(&resolved->policy, resolved->config, tasks, resolved->task_count,
                      resolved->epoch_steps, error) < 0)
        return -1;
    return schedule_check(&resolved->schedule,
                          resolved->policy.period > 0 && resolved->policy.decides, error);
}

static int plan_update(struct resolved_run *resolved, const struct optimizer *optimizer,
                       struct error *error)
{
    struct update_task tasks[MAX_TASKS];
    const struct update_run run = {.model = resolved->model,
                                   .plan = resolved_task(resolved, 0)->plan,
                                   .tasks = resolved->tasks ? tasks : NULL,
                                   .task_count = resolved->task_count,
                                   .slots = resolved->slots,
                                   .task_schedule = resolved->task_schedule};

    for (int i = 0; i < resolved->task_count; i++) {
        const struct resolved_run *task = resolved_task(resolved, i);

        tasks[i] = (struct update_task){task->model, task->plan, task->weight};
    }
    return update_plan(&resolved->update, optimizer, &run, error);
}

static int complete(struct resolved_run *resolved, struct config *config, struct error *error)
{
    struct optimizer optimizer;

    if (task_schedule_settle(config, resolved->tasks != NULL, error) < 0 ||
        optimizer_resolve(&optimizer, config, error) < 0 ||
        (resolved->tasks && join_tasks(resolved, config, error) < 0) ||
        policy_resolve_period(config, resolved->data, error) < 0 || plan_steps(resolved, error) < 0)
        return -1;

    for (int i = 0; i < resolved->task_count; i++) {
        task_at(resolved, i)->epoch_steps = resolved->epoch_steps;
        task_at(resolved, i)->steps = resolved->steps;
    }
    if (build_plans(resolved, config, error) < 0)
        return -1;
    return plan_update(resolved, &optimizer, error);
}

static struct resolved_run *begin(struct config *config, struct import *import, struct error *error)
{
    struct resolved_run *resolved = backend_resolve_precision(config, error) < 0
                                        ? NULL
                                        : memory_allocate(1, sizeof *resolved, error);

    if (resolved)
        *resolved =
            (struct resolved_run){.config = config, .import = import, .weight = 1, .task_count = 1};
    else
        import_destroy(import);
    return resolved;
}

struct resolved_run *resolved_create(struct config *config, struct import *import,
                                     const struct cluster *cluster, struct error *error)
{
    const char *const *names;
    const bool has_tasks = config_words(config, "tasks", &names) > 0;
    struct resolved_run *resolved = begin(config, import, error);

    if (cluster_agree(cluster, resolved ? 0 : -1, error) < 0 || !resolved ||
        (has_tasks ? open_tasks : open_task)(resolved, config, cluster, error) < 0 ||
        cluster_agree(cluster, complete(resolved, config, error), error) < 0) {
        resolved_destroy(resolved);
        return NULL;
    }
    return resolved;
}

struct resolved_run *resolved_create_forward(struct config *config, struct import *import,
                                             const char *task, struct data *data, bool one_position,
                                             const char *feature_layer, struct error *error)
{
    struct resolved_run *resolved = begin(config, import, error);

    if (!resolved) {
        data_close(data);
        return NULL;
    }

    resolved->data = data;
    resolved->task = task;
    resolved->plan_options.forward_only = true;
    resolved->plan_options.one_position = one_position;
    resolved->plan_options.feature_layer = feature_layer;
    if (build_model(resolved, config, error) < 0 || build_plans(resolved, config, error) < 0) {
        resolved_destroy(resolved);
        return NULL;
    }
    return resolved;
}

static void release(struct resolved_run *resolved)
{
    update_release(&resolved->update);
    plan_destroy(resolved->plan);
    model_destroy(resolved->model);
    import_destroy(resolved->import);
    data_close(resolved->data);
    config_destroy(resolved->derived);
}

void resolved_destroy(struct resolved_run *resolved)
{
    if (!resolved)
        return;

    for (int i = 0; resolved->tasks && i < resolved->task_count; i++)
        release(&resolved->tasks[i]);
    release(resolved);
    free(resolved->tasks);
    free(resolved);
}
