/* How samples reach the loaders: the caches' budgets, staging, and the order of training. Only the
 * last touches a result. */
#include "data/state.h"

#include "base/log.h"
#include "base/text.h"
#include "data/data.h"
#include "data/dense/volume.h"
#include "data/keys.h"
#include "data/pass.h"

enum {
    /* Part of the result of every run with data.shuffle=auto. */
    MAX_FULL_SHUFFLE_BYTES = 1000000000,
    EVALUATION_SHARE = 16, /* of a cache that is too small for the training set */
    PAGES_IN_CUT_BLOCK = 4,
    SPARSE = 64 /* a part with fewer than one sample in so many is read sample by sample */
};

static double kept_bytes(const struct data *data)
{
    const struct set *files = training_files(data);

    return (double)set_whole_bytes(files) *
           ((double)kept_samples(data) / (double)set_facts(files)->samples);
}

bool data_prefers_blocks(const struct data *data)
{
    return config_has(data->config, "data.block") || kept_bytes(data) > MAX_FULL_SHUFFLE_BYTES;
}

int64_t data_usual_block(const struct data *data, int batch_size)
{
    const struct set *files = training_files(data);
    const int64_t sample_bytes = (int64_t)set_whole_bytes(files) / set_facts(files)->samples;

    return sampler_usual_block(data_epoch_samples(data), MAX_OF(sample_bytes, 1), batch_size);
}

bool data_shuffles_blocks(const struct data *data)
{
    return config_choice(data->config, "data.shuffle") == SHUFFLE_BLOCKS;
}

struct sampler data_sampler(const struct data *data, int batch_size)
{
    return (struct sampler){.seed = (uint64_t)config_integer(data->config, "run.seed"),
                            .samples = data_epoch_samples(data),
                            .batch_size = batch_size,
                            .block = config_integer(data->config, "data.block")};
}

/* A cache that cannot keep the whole set waits for a loader. Filled from this thread, its memory
 * would stay with this thread's heap, beside what the loader's threads then take. */
static int keep_whole(struct data_set *set, struct error *error)
{
    enum set_pace pace;

    set->budget = set_whole_bytes(set->files);
    return set_plan(set->files, set->budget, (struct set_access){0}, &pace, error);
}

/* The training set comes first, and then each other set that fits. The rest are read in order, one
 * at a time, and do well with what is left. */
int data_limit_cache(struct data *data, size_t budget, struct error *error)
{
    struct data_set *const training = &data->sets[DATA_TRAIN];
    struct data_set *const end = data->sets + data->set_count;
    const size_t whole = training->files ? set_whole_bytes(training->files) : 0;
    size_t spare = whole <= budget ? budget - whole : budget / EVALUATION_SHARE;
    size_t passing = 0;

    data->cache_bytes = 0;
    for (struct data_set *set = training + 1; set < end; set++) {
        set->budget = 0;
        if (set->portion != PORTION_OWN) {
            if (!set->files || set->files == training->files)
                set->files = whole <= budget ? training->files : set_clone(training->files, error);
        } else if (set_whole_bytes(set->files) <= spare) {
            if (keep_whole(set, error) < 0)
                return -1;
            spare -= set->budget;
            data->cache_bytes += set->budget;
        }
        if (!set->files)
            return -1;
    }

    for (struct data_set *set = training + 1; set < end; set++) {
        if (set->budget == 0 && set->files != training->files) {
            set->budget = MIN_OF(set_whole_bytes(set->files), spare);
            passing = MAX_OF(passing, set->budget);
        }
    }

    training->budget = MIN_OF(whole, budget - data->cache_bytes - passing);
    data->cache_bytes += passing + training->budget;
    return training->files && whole <= budget ? keep_whole(training, error) : 0;
}

int data_share_cache(struct data *data, struct error *error)
{
    return data_limit_cache(data, (size_t)config_integer(data->config, "data.cache"), error);
}

size_t data_cache_bytes(const struct data *data)
{
    return data->cache_bytes;
}

/* The training loader runs beside one other. */
size_t data_memory_bytes(const struct data *data)
{
    const size_t threads = (size_t)data_threads(data, data->cluster->cpus);
    size_t loaders[2] = {0};
    size_t in_place = 0;

    for (int i = 0; i < data->set_count; i++) {
        if (data->sets[i].files && (i == DATA_TRAIN || data->sets[i].portion == PORTION_OWN))
            in_place += set_in_place_bytes(data->sets[i].files);
        if (data->sets[i].samples > 0) {
            const size_t bytes = set_reading_bytes(data->sets[i].files) +
                                 (data->augment ? augment_workspace_bytes(data->augment) : 0);

            loaders[i != DATA_TRAIN] = MAX_OF(loaders[i != DATA_TRAIN], bytes);
        }
    }
    return data->cache_bytes + in_place + pass_memory_bytes(data) + volume_most_bytes(data) +
           threads * (loaders[0] + loaders[1]);
}

/* Staging only saves time, so a run goes on without it. */
static void stage(const struct data *data, struct data_set *set)
{
    struct error error;
    struct path folder;

    if (!config_has(data->config, "data.stage") || set->staged)
        return;
    set->staged = true;

    if (keys_read_stage(&folder, data->config, &error) < 0 ||
        set_stage(set->files, folder.text, data->cluster, &error) < 0)
        log_warning("data.stage: %s; reading the data where it is", error.message);
}

static void warn_of_pace(const struct data *data, enum set_pace pace)
{
    const struct phrase whole = text_bytes((double)set_whole_bytes(training_files(data)));

    if (pace == SET_READS_SINGLY)
        log_warning("data.cache is too small for the shuffle's blocks, so samples are read one by "
                    "one; raise it, or lower data.block");
    else if (pace == SET_REPEATS_WORK)
        log_warning("the training set (%s) does not fit data.cache, and each of its chunks will be "
                    "unpacked many times an epoch; raise data.cache, or set %s",
                    whole.text,
                    data_shuffles_blocks(data) ? "data.block nearer to the samples in a chunk"
                                               : "data.shuffle=blocks");
}

/* Mixing needs one place more. With a split, blocks no longer begin where pages do, and have gaps.
 */
static struct set_access training_access(const struct data *data, int batch_size, int count)
{
    const int64_t block = data_sampler(data, batch_size).block;
    const int64_t blocks = (int64_t)(count + 1) * sampler_open_blocks(batch_size);
    const int64_t samples = set_facts(training_files(data))->samples;

    if (block == 0)
        return (struct set_access){.run_samples = 1, .live_runs = 1};
    if (!data->split)
        return (struct set_access){.run_samples = block, .live_runs = blocks};
    return (struct set_access){
        .run_samples = DIVIDE_UP(block, PAGES_IN_CUT_BLOCK),
        .live_runs = blocks * (1 + DIVIDE_UP(PAGES_IN_CUT_BLOCK * samples, kept_samples(data)))};
}

int data_prepare(struct data *data, int set, int batch_size, int count, struct error *error)
{
    const struct data_set *own = &data->sets[set];
    const bool sparse = own->samples < set_facts(own->files)->samples / SPARSE;
    struct set_access access = {.run_samples = sparse, .live_runs = sparse};
    enum set_pace pace;

    stage(data, &data->sets[own->portion == PORTION_OWN ? set : DATA_TRAIN]);
    if (set != DATA_TRAIN && own->files == training_files(data))
        return 0;

    if (set == DATA_TRAIN)
        access = training_access(data, batch_size, count);
    if (set_plan(own->files, own->budget, access, &pace, error) < 0)
        return -1;
    if (set == DATA_TRAIN)
        warn_of_pace(data, pace);
    return 0;
}

void data_rest(struct data *data, int set)
{
    if (data->sets[set].files != training_files(data))
        set_rest(data->sets[set].files);
}
