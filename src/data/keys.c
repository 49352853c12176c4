#include "data/keys.h"

#include "model/loss.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const channel_places[] = {
    [CHANNELS_FIRST - 1] = "first",
    [CHANNELS_LAST - 1] = "last",
};

static const char *const shuffles[] = {
    [SHUFFLE_FULL] = "full",
    [SHUFFLE_BLOCKS] = "blocks",
};

/* Where the samples are is free to change, since their fingerprint is not. */
const struct config_key data_keys[] = {
    {.name = "data.train.path",
     .type = CONFIG_PATH,
     .traits = CONFIG_REQUIRED | CONFIG_FREE,
     .help = "The training set: a folder of shards, one HDF5 file, or a glob."},
    {.name = "data.train.input",
     .type = CONFIG_TEXT,
     .traits = CONFIG_FREE,
     .aliases = "x images features",
     .help = "The dataset with the inputs, if there is more than one choice."},
    {.name = "data.train.target",
     .type = CONFIG_TEXT,
     .traits = CONFIG_FREE,
     .aliases = "y label labels",
     .help = "The dataset with the targets, if there is more than one choice."},
    {.name = "data.train.shape",
     .type = CONFIG_INTEGERS,
     .least = 1,
     .most = SET_MOST_SAMPLE_VALUES,
     .help = "The shape of a sample that is stored flattened, such as [16, 16] or [3, 32, 32]."},
    {.name = "data.train.channels",
     .type = CONFIG_CHOICE,
     .traits = CONFIG_AUTO,
     .fallback = "auto",
     .choices = CONFIG_CHOICES(channel_places),
     .aliases = "layout data_format channels_first channels_last",
     .help = "Where an image has its channels; auto tells from its shape."},
    {.name = "data.val.path",
     .type = CONFIG_PATH,
     .traits = CONFIG_FREE,
     .help = "The validation set: a folder of shards, one HDF5 file, or a glob."},
    {.name = "data.val.input",
     .type = CONFIG_TEXT,
     .traits = CONFIG_FREE,
     .help = "As data.train.input."},
    {.name = "data.val.target",
     .type = CONFIG_TEXT,
     .traits = CONFIG_FREE,
     .help = "As data.train.target."},
    {.name = "data.val.shape",
     .type = CONFIG_INTEGERS,
     .least = 1,
     .most = SET_MOST_SAMPLE_VALUES,
     .help = "As data.train.shape, which it follows if the sets are stored alike."},
    {.name = "data.val.channels",
     .type = CONFIG_CHOICE,
     .traits = CONFIG_AUTO,
     .fallback = "auto",
     .choices = CONFIG_CHOICES(channel_places),
     .help = "As data.train.channels, which it follows if the sets are stored alike."},
    {.name = "data.standardize_inputs",
     .type = CONFIG_FLAG,
     .fallback = "true",
     .aliases = "normalize standardize standardise",
     .help = "Give each channel or column a mean of 0 and a deviation of 1."},
    {.name = "data.mean",
     .type = CONFIG_REALS,
     .only_with = "data.standardize_inputs=true",
     .aliases = "input_mean image_mean pixel_mean",
     .help = "Each channel's mean, in place of the measured one; bytes count as 0 to 1."},
    {.name = "data.std",
     .type = CONFIG_REALS,
     .only_with = "data.standardize_inputs=true",
     .aliases = "deviation input_std image_std pixel_std",
     .help = "Each channel's deviation, to go with data.mean."},
    {.name = "data.standardize_targets",
     .type = CONFIG_FLAG,
     .fallback = "true",
     .help = "Give targets that are real values a mean of 0 and a deviation of 1."},
    {.name = "data.shuffle",
     .type = CONFIG_CHOICE,
     .traits = CONFIG_AUTO,
     .fallback = "auto",
     .choices = CONFIG_CHOICES(shuffles),
     .help = "Shuffle single samples, or blocks of them; auto takes blocks for sets over 1 GB."},
    {.name = "data.block",
     .type = CONFIG_INTEGER,
     .traits = CONFIG_AUTO,
     .fallback = "auto",
     .least = 1,
     .most = 1e9,
     .aliases = "block_size shuffle_buffer",
     .help = "Samples in a block of the shuffle; auto takes up to 1 MiB."},
    {.name = "data.cache",
     .type = CONFIG_BYTES,
     .traits = CONFIG_FREE,
     .fallback = "1GiB",
     .aliases = "cache_size memory",
     .help = "The most memory in which each rank keeps samples."},
    {.name = "data.stage",
     .type = CONFIG_TEXT,
     .traits = CONFIG_FREE,
     .aliases = "local scratch",
     .help = "A folder on each node's own disk to copy the data to; it may begin with $VARIABLE."},
    {.name = "data.threads",
     .type = CONFIG_INTEGER,
     .traits = CONFIG_AUTO | CONFIG_FREE,
     .fallback = "auto",
     .least = 1,
     .most = 1024,
     .aliases = "workers num_workers",
     .help = "The most threads that load for each rank; auto allows one for each of its CPUs."},
    {0},
};

static const struct {
    const char *section;
    const char *path;
    const char *input;
    const char *target;
    const char *shape;
    const char *channels;
} split_keys[] = {
    [SPLIT_TRAIN] = {"data.train", "data.train.path", "data.train.input", "data.train.target",
                     "data.train.shape", "data.train.channels"},
    [SPLIT_VAL] = {"data.val", "data.val.path", "data.val.input", "data.val.target",
                   "data.val.shape", "data.val.channels"},
};

int keys_read_split(struct set_options *options, const struct config *config, enum split split,
                    struct error *error)
{
    const char *channels = split_keys[split].channels;

    *options = (struct set_options){.key = split_keys[split].section,
                                    .path = config_text(config, split_keys[split].path),
                                    .input = config_text(config, split_keys[split].input),
                                    .target = config_text(config, split_keys[split].target)};
    options->shape_rank = config_list(config, split_keys[split].shape, &options->shape);
    options->has_loss = loss_is_chosen(config, &options->loss);
    if (config_has(config, channels))
        options->channels = (enum channels)(config_choice(config, channels) + 1);

    if (!options->path && (split == SPLIT_TRAIN || options->input || options->target ||
                           options->shape_rank > 0 || options->channels != CHANNELS_AUTO))
        return error_input(error, "%s is not set; give the file or folder that %s is about",
                           split_keys[split].path, options->key);
    return 0;
}

int keys_read_stage(struct path *folder, const struct config *config, struct error *error)
{
    const char *given = config_text(config, "data.stage");
    const size_t head = strcspn(given, "/");
    char name[256] = "HOME";

    if (given[0] != '$' && !(given[0] == '~' && head == 1))
        return path_format(folder, error, "%s", given);

    if (given[0] == '$')
        snprintf(name, sizeof name, "%.*s", (int)head - 1, given + 1);

    const char *value = getenv(name);
    if (!value || !value[0])
        return error_input(error, "%s is not set", name);
    return path_format(folder, error, "%s%s", value, given + head);
}
