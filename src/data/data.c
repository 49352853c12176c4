#include "data/state.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/keys.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* Part of the result of every run with data.shuffle=auto. */
    MOST_FULL_SHUFFLE_BYTES = 1000000000,
    VALIDATION_SHARE = 16 /* of a cache that is too small for both splits */
};

static int open_split(struct data *data, enum split split, struct error *error)
{
    struct set_options options;

    if (keys_read_split(&options, data->config, split, error) < 0)
        return -1;
    if (!options.path)
        return 0;

    options.training = data->sets[SPLIT_TRAIN];
    data->sets[split] = set_open(&options, data->cluster, error);
    return data->sets[split] ? 0 : -1;
}

static void append_samples(const struct set_facts *facts, struct error *error)
{
    const struct sample_form *form = &facts->form;
    const char *type = form->element == ELEMENT_U8 ? "uint8" : "float";

    if (facts->encoded)
        error_append(error, "encoded images");
    else if (form->height == 1 && form->width == 1)
        error_append(error, "rows of %d %s values", form->channels, type);
    else
        error_append(error, "%s samples of %d x %d x %d", type, form->height, form->width,
                     form->channels);
}

/* Encoded images are brought to any size, and to grey or colour. */
static int check_splits_match(const struct data *data, struct error *error)
{
    const struct set_facts *train = set_facts(data->sets[SPLIT_TRAIN]);
    const struct set_facts *val = set_facts(data->sets[SPLIT_VAL]);
    const struct sample_form *form = &train->form;
    const bool is_picture = (form->channels == 1 || form->channels == 3) && form->height != 1;
    const bool same_shape = form->height == val->form.height && form->width == val->form.width &&
                            form->channels == val->form.channels;

    if (form->element == val->form.element && (val->encoded ? is_picture : same_shape))
        return 0;

    error_describe(error, STINT_BAD_INPUT, "%s has ", config_text(data->config, "data.val.path"));
    append_samples(val, error);
    error_append(error, ", but the training set has ");
    append_samples(train, error);
    error_append(error, "; check data.val");
    return -1;
}

static bool shuffles_blocks(const struct data *data)
{
    if (config_has(data->config, "data.shuffle"))
        return config_choice(data->config, "data.shuffle") == SHUFFLE_BLOCKS;
    return config_has(data->config, "data.block") ||
           set_whole_bytes(data->sets[SPLIT_TRAIN]) > MOST_FULL_SHUFFLE_BYTES;
}

static int check(const struct data *data, struct error *error)
{
    const struct set_facts *train = set_facts(data->sets[SPLIT_TRAIN]);

    if (config_has(data->config, "data.block") && !shuffles_blocks(data))
        return error_input(error, "data.block has no use with data.shuffle=full; remove one");
    if (train->form.outputs < 2 &&
        (train->form.target == TARGET_CLASS || train->form.target == TARGET_SOFT))
        return error_input(error,
                           "%s: %s has only one class, so there is nothing to learn; check "
                           "data.train.target",
                           config_text(data->config, "data.train.path"), train->target);
    return data->sets[SPLIT_VAL] ? check_splits_match(data, error) : 0;
}

/* The training set comes first. Validation reads in order, and does well with little. */
static int share_cache(struct data *data, struct error *error)
{
    const size_t budget = (size_t)config_integer(data->config, "data.cache");
    const size_t train = set_whole_bytes(data->sets[SPLIT_TRAIN]);
    const size_t val = data->sets[SPLIT_VAL] ? set_whole_bytes(data->sets[SPLIT_VAL]) : 0;
    const size_t spare = train <= budget ? budget - train : budget / VALIDATION_SHARE;
    enum set_pace pace;

    data->budgets[SPLIT_VAL] = MIN_OF(val, spare);
    data->budgets[SPLIT_TRAIN] = MIN_OF(train, budget - data->budgets[SPLIT_VAL]);

    /* A cache that cannot keep the whole set waits for a loader. Filled from this thread, its
     * memory would stay with this thread's heap, beside what the loader's threads then take. */
    for (int split = 0; split < SPLIT_COUNT; split++) {
        struct set *set = data->sets[split];

        if (set && data->budgets[split] == set_whole_bytes(set) &&
            set_plan(set, data->budgets[split], (struct set_access){0}, &pace, error) < 0)
            return -1;
    }
    return 0;
}

static float *filled(int count, float value, struct error *error)
{
    float *values = memory_allocate((size_t)count, sizeof *values, error);

    for (int i = 0; values && i < count; i++)
        values[i] = value;
    return values;
}

static int set_up(struct data *data, struct error *error)
{
    const struct set_facts *train = set_facts(data->sets[SPLIT_TRAIN]);
    const uint64_t seed = (uint64_t)config_integer(data->config, "run.seed");
    struct data_statistics *statistics = &data->statistics;

    if (check(data, error) < 0 || share_cache(data, error) < 0)
        return -1;

    data->augment = augment_create(data->config, seed, &train->form, train->encoded, error);
    if (!data->augment)
        return -1;

    const struct sample_form *form = data_form(data);
    if (!(statistics->input_mean = filled(form->channels, 0, error)) ||
        !(statistics->input_deviation = filled(form->channels, 1, error)) ||
        !(statistics->target_mean = filled(form->outputs, 0, error)) ||
        !(statistics->target_deviation = filled(form->outputs, 1, error)) ||
        data_take_given(data, error) < 0)
        return -1;

    for (int split = 0; split < SPLIT_COUNT && data->cluster->rank == 0; split++) {
        if (data->sets[split] &&
            fingerprint_take(&data->fingerprints[split], data->sets[split], error) < 0)
            return -1;
    }
    return 0;
}

static void note_choice(const struct data *data, enum split split)
{
    const struct set_facts *facts = data->sets[split] ? set_facts(data->sets[split]) : NULL;
    struct set_options given;
    struct error ignored;

    keys_read_split(&given, data->config, split, &ignored);
    if (facts && !facts->encoded && !(given.input && given.target) &&
        (strcmp(facts->input, "/x") != 0 || strcmp(facts->target, "/y") != 0))
        log_note("%s: inputs from %s, targets from %s", given.path, facts->input, facts->target);
}

struct data *data_open(const struct config *config, const struct cluster *cluster,
                       struct error *error)
{
    struct data *data = memory_allocate(1, sizeof *data, error);

    if (cluster_agree(cluster, data ? 0 : -1, error) < 0 || !data)
        goto failed;
    data->config = config;
    data->cluster = cluster;

    if (open_split(data, SPLIT_TRAIN, error) < 0 || open_split(data, SPLIT_VAL, error) < 0 ||
        cluster_agree(cluster, set_up(data, error), error) < 0)
        goto failed;
    cluster_broadcast(cluster, 0, data->fingerprints, sizeof data->fingerprints);

    note_choice(data, SPLIT_TRAIN);
    note_choice(data, SPLIT_VAL);
    return data;

failed:
    data_close(data);
    return NULL;
}

void data_close(struct data *data)
{
    if (!data)
        return;

    free(data->statistics.input_mean);
    free(data->statistics.input_deviation);
    free(data->statistics.target_mean);
    free(data->statistics.target_deviation);
    augment_destroy(data->augment);
    set_close(data->sets[SPLIT_VAL]);
    set_close(data->sets[SPLIT_TRAIN]);
    free(data);
}

const struct sample_form *data_form(const struct data *data)
{
    return augment_form(data->augment);
}

int64_t data_samples(const struct data *data, enum split split)
{
    return data->sets[split] ? set_facts(data->sets[split])->samples : 0;
}

const char *data_fingerprint(const struct data *data, enum split split)
{
    return data->sets[split] ? data->fingerprints[split].text : NULL;
}

const char *data_class_names(const struct data *data)
{
    return set_class_names(data->sets[SPLIT_TRAIN]);
}

struct data_statistics *data_statistics(struct data *data)
{
    return &data->statistics;
}

int data_threads(const struct data *data, int cpus)
{
    if (config_has(data->config, "data.threads"))
        return (int)config_integer(data->config, "data.threads");
    return MAX_OF(cpus, 1);
}

size_t data_memory_bytes(const struct data *data)
{
    const size_t threads = (size_t)data_threads(data, data->cluster->cpus);
    size_t bytes = 0;

    for (int split = 0; split < SPLIT_COUNT; split++) {
        if (data->sets[split])
            bytes += data->budgets[split] + threads * (set_reading_bytes(data->sets[split]) +
                                                       augment_workspace_bytes(data->augment));
    }
    return bytes;
}

struct sampler data_sampler(const struct data *data, int batch_size)
{
    const struct set *train = data->sets[SPLIT_TRAIN];
    struct sampler sampler = {.seed = (uint64_t)config_integer(data->config, "run.seed"),
                              .samples = set_facts(train)->samples,
                              .batch_size = batch_size};

    if (config_has(data->config, "data.block"))
        sampler.block = config_integer(data->config, "data.block");
    else if (shuffles_blocks(data))
        sampler.block = sampler_usual_block(
            sampler.samples, (int64_t)set_whole_bytes(train) / sampler.samples, batch_size);
    return sampler;
}

/* Staging only saves time, so a run goes on without it. */
static void stage(struct data *data, enum split split)
{
    struct error error;
    struct path folder;

    if (!config_has(data->config, "data.stage") || data->staged[split])
        return;
    data->staged[split] = true;

    if (keys_read_stage(&folder, data->config, &error) < 0 ||
        set_stage(data->sets[split], folder.text, data->cluster, &error) < 0)
        log_warning("data.stage: %s; reading the data where it is", error.message);
}

static void warn_of_pace(const struct data *data, enum set_pace pace)
{
    const struct phrase whole = text_bytes((double)set_whole_bytes(data->sets[SPLIT_TRAIN]));

    if (pace == SET_READS_SINGLY)
        log_warning("data.cache is too small for the shuffle's blocks, so samples are read one by "
                    "one; raise it, or lower data.block");
    else if (pace == SET_REPEATS_WORK)
        log_warning("the training set (%s) does not fit data.cache, and each of its chunks will be "
                    "unpacked many times an epoch; raise data.cache, or set %s",
                    whole.text,
                    shuffles_blocks(data) ? "data.block nearer to the samples in a chunk"
                                          : "data.shuffle=blocks");
}

int data_prepare(struct data *data, enum split split, int batch_size, int count,
                 struct error *error)
{
    enum set_pace pace;

    stage(data, split);
    if (split != SPLIT_TRAIN)
        return set_plan(data->sets[split], data->budgets[split], (struct set_access){0}, &pace,
                        error);

    /* Mixing needs one place more. */
    const int64_t block = data_sampler(data, batch_size).block;
    const struct set_access access = {
        .run_samples = MAX_OF(block, 1),
        .live_runs = block > 0 ? (int64_t)(count + 1) * sampler_open_blocks(batch_size) : 1};

    if (set_plan(data->sets[split], data->budgets[split], access, &pace, error) < 0)
        return -1;
    warn_of_pace(data, pace);
    return 0;
}

struct delivery {
    const struct data *data;
    struct set *set;
    struct augment_workspace *workspace;
    struct augment_request request;
    void *input;
};

static int deliver_input(void *context, const void *stored, size_t bytes, struct error *error)
{
    struct delivery *delivery = context;
    const struct augment *augment = delivery->data->augment;
    struct augment_request *request = &delivery->request;

    if (!request->encoded && !augment_changes_samples(augment, request->training)) {
        memcpy(delivery->input, stored, bytes);
        return 0;
    }

    request->stored = stored;
    request->bytes = bytes;
    if (augment_sample(augment, delivery->workspace, request, delivery->input, error) < 0) {
        set_blame(delivery->set, request->sample, error);
        return -1;
    }
    return 0;
}

int data_read_input(const struct data *data, enum split split, int64_t sample, int64_t epoch,
                    struct augment_workspace *workspace, void *input, struct error *error)
{
    struct delivery delivery = {.data = data,
                                .set = data->sets[split],
                                .workspace = workspace,
                                .request = {.encoded = set_facts(data->sets[split])->encoded,
                                            .training = epoch >= 0,
                                            .epoch = epoch,
                                            .sample = sample,
                                            .mean = data->statistics.input_mean},
                                .input = input};

    return set_read_input(delivery.set, sample, deliver_input, &delivery, error);
}
