#include "data/keys.h"

#include "data/source.h"
#include "data/split.h"
#include "model/loss.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const channel_places[] = {
    [CHANNELS_FIRST - 1] = "first",
    [CHANNELS_LAST - 1] = "last",
};

static const char *const conventions[] = {
    [CONVENTIONS_ALL] = "all",
    [CONVENTIONS_BASIC] = "basic",
};

static const char *const class_matchings[] = {
    [CLASSES_BY_NAME - 1] = "by_name",
    [CLASSES_BY_INDEX - 1] = "by_index",
};

static const char *const shuffles[] = {
    [SHUFFLE_FULL] = "full",
    [SHUFFLE_BLOCKS] = "blocks",
};

/* clang-format off */
#define SET_KEYS(section, path_traits, what)                                                       \
    {.name = section ".path",                                                                      \
     .type = CONFIG_PATH,                                                                          \
     .traits = (path_traits),                                                                      \
     .instead = {section ".source"},                                                                 \
     .help = what ": a folder of shards, one HDF5 file, or a glob."},                              \
    {.name = section ".source",                                                                    \
     .type = CONFIG_ITEMS,                                                                         \
     .traits = CONFIG_SINGLE,                                                                      \
     .choices = {.added = &data_source_choices},                                                   \
     .help = "As data.train.source."},                                                             \
    {.name = section ".input",                                                                     \
     .type = CONFIG_TEXT,                                                                          \
     .traits = CONFIG_FREE | CONFIG_SEVERAL,                                                       \
     .help = "As data.train.input."},                                                              \
    {.name = section ".target",                                                                    \
     .type = CONFIG_TEXT,                                                                          \
     .traits = CONFIG_FREE | CONFIG_SEVERAL,                                                       \
     .help = "As data.train.target."},                                                             \
    {.name = section ".mask",                                                                      \
     .type = CONFIG_TEXT,                                                                          \
     .traits = CONFIG_FREE,                                                                        \
     .help = "As data.train.mask, which it follows if it has that dataset; none is no mask."},                      \
    {.name = section ".axes",                                                                      \
     .type = CONFIG_TEXT,                                                                          \
     .traits = CONFIG_FREE | CONFIG_SEVERAL,                                                       \
     .help = "As data.train.axes, which it follows unless it is given."},                          \
    {.name = section ".target_axes",                                                               \
     .type = CONFIG_TEXT,                                                                          \
     .traits = CONFIG_FREE | CONFIG_SEVERAL,                                                       \
     .help = "As data.train.target_axes, which it follows if the axes do."},                       \
    {.name = section ".shape",                                                                     \
     .type = CONFIG_INTEGERS,                                                                      \
     .least = 1,                                                                                   \
     .most = SET_MAX_SAMPLE_VALUES,                                                               \
     .help = "As data.train.shape, which it follows if the sets are stored alike."},               \
    {.name = section ".channels",                                                                  \
     .type = CONFIG_CHOICE,                                                                        \
     .traits = CONFIG_AUTO | CONFIG_FREE,                                                          \
     .fallback = "auto",                                                                           \
     .choices = CONFIG_CHOICES(channel_places),                                                    \
     .help = "As data.train.channels, which it follows if the sets are stored alike."}
/* clang-format on */

/* Where the samples are is free to change, since their fingerprint is not. */
const struct config_key data_keys[] = {
    {.name = "data.train.path",
     .type = CONFIG_PATH,
     .traits = CONFIG_REQUIRED | CONFIG_FREE,
     .instead = {"data.train.source"},
     .help = "The training set: a folder of shards, one HDF5 file, a glob, or a small table or "
             ".npz file."},
    {.name = "data.train.source",
     .type = CONFIG_ITEMS,
     .traits = CONFIG_SINGLE,
     .choices = {.added = &data_source_choices},
     .help = "A source of samples that a program has registered with the library: name, or {name: "
             "{key: value}}."},
    {.name = "data.train.input",
     .type = CONFIG_TEXT,
     .traits = CONFIG_FREE | CONFIG_SEVERAL,
     .aliases = "x images features",
     .help = "The dataset with the inputs, if there is more than one choice. With axes, a list is "
             "stacked as channels, and a * stands for each sample's group."},
    {.name = "data.train.target",
     .type = CONFIG_TEXT,
     .traits = CONFIG_FREE | CONFIG_SEVERAL,
     .aliases = "y label labels",
     .help =
         "The dataset with the targets, if there is more than one choice; or a table's column."},
    {.name = "data.train.mask",
     .type = CONFIG_TEXT,
     .traits = CONFIG_FREE,
     .aliases = "loss_mask completion_mask assistant_masks",
     .help = "With data.context, a dataset with 1 for each token that counts in the loss, and 0 "
             "for each that does not."},
    {.name = "data.train.axes",
     .type = CONFIG_TEXT,
     .traits = CONFIG_FREE | CONFIG_SEVERAL,
     .aliases = "dims dimensions input_axes",
     .help = "The inputs' stored axes, for volumes, fields and signals: letters from N (sample), T "
             "(time), C, D, H, W and L (length), such as NDHW. Without N, each file or group is a "
             "sample."},
    {.name = "data.train.target_axes",
     .type = CONFIG_TEXT,
     .traits = CONFIG_FREE | CONFIG_SEVERAL,
     .aliases = "mask_axes label_axes",
     .help = "The same for the targets, unless they are stored as the inputs are."},
    {.name = "data.train.shape",
     .type = CONFIG_INTEGERS,
     .least = 1,
     .most = SET_MAX_SAMPLE_VALUES,
     .help = "The shape of a sample that is stored flattened, such as [16, 16] or [3, 32, 32]."},
    {.name = "data.train.channels",
     .type = CONFIG_CHOICE,
     .traits = CONFIG_AUTO,
     .fallback = "auto",
     .choices = CONFIG_CHOICES(channel_places),
     .aliases = "layout data_format channels_first channels_last",
     .help = "Where an image or a signal has its channels; auto tells from an image's shape."},
    SET_KEYS("data.val", CONFIG_FREE, "The validation set"),
    {.name = "data.val_sets",
     .type = CONFIG_NAMED,
     .help = "Further validation sets, each scored as val_NAME."},
    SET_KEYS("data.val_sets.*", CONFIG_REQUIRED | CONFIG_FREE, "A further validation set"),
    SET_KEYS("data.test", CONFIG_FREE, "The test set, scored once after training"),
    {.name = "data.test_sets",
     .type = CONFIG_NAMED,
     .help = "Further test sets, each scored as test_NAME."},
    SET_KEYS("data.test_sets.*", CONFIG_REQUIRED | CONFIG_FREE, "A further test set"),
    {.name = "data.train_eval.samples",
     .type = CONFIG_INTEGER,
     .least = 1,
     .most = 0x1p40,
     .help = "At each validation, also score this many fixed training samples, without "
             "augmentation. Their metrics are called train_eval."},
    {.name = "data.split.val",
     .type = CONFIG_REAL,
     .most = 0x1p40,
     .instead = {"data.split.folds"},
     .aliases = "validation_split val_split val_fraction val_size test_size holdout",
     .help = "Hold out part of the training set as the validation set: a fraction below 1, or a "
             "number of samples."},
    {.name = "data.split.folds",
     .type = CONFIG_INTEGER,
     .least = 2,
     .most = SPLIT_MAX_FOLDS,
     .aliases = "n_splits num_folds kfold k_folds cv crossval_count",
     .help = "Cut the training set into this many folds, for cross-validation."},
    {.name = "data.split.fold",
     .type = CONFIG_INTEGER,
     .most = SPLIT_MAX_FOLDS - 1,
     .aliases = "fold_index crossval_index",
     .help = "The fold, from 0, that this run holds out as its validation set."},
    {.name = "data.split.inner",
     .type = CONFIG_REAL,
     .least = 1e-9,
     .most = 0.5,
     .help = "With folds, the share of a fold's training samples to hold out as val_inner, which "
             "chooses the best weights. It is 0.1 if eval.patience or the plateau schedule needs a "
             "validation set and has no other."},
    {.name = "data.split.group",
     .type = CONFIG_TEXT,
     .aliases = "groups group_by group_column",
     .help = "A dataset with a number or text for each sample, such as its patient. Samples that "
             "share one stay together."},
    {.name = "data.split.stratify",
     .type = CONFIG_FLAG,
     .traits = CONFIG_AUTO,
     .fallback = "auto",
     .aliases = "stratified",
     .help = "Hold out the same share of each class; auto does if the targets are classes."},
    {.name = "data.split.seed",
     .type = CONFIG_INTEGER,
     .fallback = "0",
     .most = 0x1p63,
     .aliases = "random_state",
     .help =
         "The random seed that decides which samples are held out. run.seed does not affect that."},
    {.name = "data.context",
     .type = CONFIG_INTEGER,
     .least = 1,
     .most = SET_MAX_CONTEXT,
     .aliases = "context_length sequence_length seq_len max_seq_len n_ctx n_positions block_size",
     .help = "For a language model: the data is a sequence of token ids, and a sample is a window "
             "of this many. The target is the next token."},
    {.name = "data.vocabulary",
     .type = CONFIG_INTEGER,
     .traits = CONFIG_AUTO | CONFIG_INHERITED,
     .fallback = "auto",
     .least = 2,
     .most = SET_MAX_CLASSES,
     .aliases = "vocab_size vocab n_vocab",
     .help = "The number of token ids. auto takes it from model.weights, model.file or the packed "
             "data. Failing those, it is the largest id plus 1."},
    {.name = "data.shift",
     .type = CONFIG_FLAG,
     .traits = CONFIG_AUTO,
     .fallback = "auto",
     .help = "With data.context, start the windows at a random offset in each epoch after the "
             "first. auto does so unless there is a mask."},
    {.name = "data.classes",
     .type = CONFIG_CHOICE,
     .traits = CONFIG_AUTO | CONFIG_INHERITED,
     .fallback = "auto",
     .choices = CONFIG_CHOICES(class_matchings),
     .help = "How labels are matched to the model's outputs. by_name, which is auto, matches class "
             "names across sets. With by_index, a stored number is the output's index."},
    {.name = "data.conventions",
     .type = CONFIG_CHOICE,
     .traits = CONFIG_AUTO | CONFIG_INHERITED,
     .fallback = "auto",
     .choices = CONFIG_CHOICES(conventions),
     .aliases = "mask_and_scale decode_cf",
     .help = "Which netCDF and CF attributes to apply. auto is all. basic applies only "
             "scale_factor, add_offset, and one _FillValue and missing_value."},
    {.name = "data.strict",
     .type = CONFIG_FLAG,
     .traits = CONFIG_AUTO | CONFIG_INHERITED,
     .fallback = "auto",
     .help = "Refuse files that look misread or unfinished, and keys that do nothing for this "
             "data. auto is true."},
    {.name = "data.check_scale",
     .type = CONFIG_FLAG,
     .traits = CONFIG_AUTO | CONFIG_INHERITED,
     .fallback = "auto",
     .help = "Refuse a set whose values are on a different scale from the training set's. auto is "
             "true."},
    {.name = "data.verify",
     .type = CONFIG_FLAG,
     .traits = CONFIG_AUTO | CONFIG_INHERITED,
     .fallback = "auto",
     .help = "Read every sample when a run begins, to measure its statistics, find bad values and "
             "notice later changes. auto is true. With false, only a fixed part of a large set is "
             "read."},
    {.name = "data.standardize_inputs",
     .type = CONFIG_FLAG,
     .fallback = "true",
     .aliases = "normalize standardize standardise",
     .help = "Give each channel or column a mean of 0 and a standard deviation of 1."},
    {.name = "data.mean",
     .type = CONFIG_REALS,
     .only_with = "data.standardize_inputs=true",
     .aliases = "input_mean image_mean pixel_mean",
     .help = "Each channel's mean, in place of the measured one. For uint8 inputs, give it on a "
             "scale of 0 to 1."},
    {.name = "data.std",
     .type = CONFIG_REALS,
     .only_with = "data.standardize_inputs=true",
     .aliases = "deviation input_std image_std pixel_std",
     .help = "Each channel's standard deviation, to go with data.mean."},
    {.name = "data.standardize_targets",
     .type = CONFIG_FLAG,
     .fallback = "true",
     .help = "Give real-valued targets a mean of 0 and a standard deviation of 1."},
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
     .aliases = "shuffle_buffer",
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
     .help = "The most loader threads for each rank. auto allows one for each of its CPUs."},
    {0},
};

static struct config_name key_of(const char *section, const char *key)
{
    return config_member_key(section, key, "");
}

bool keys_have_set(const struct config *config, const char *section)
{
    static const char *const keys[] = {"path",  "mask",     "source", "input",      "target",
                                       "shape", "channels", "axes",   "target_axes"};

    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (config_has(config, key_of(section, keys[i]).text))
            return true;
    }
    return false;
}

int keys_read_set(struct set_options *options, const struct config *config, const char *section,
                  struct error *error)
{
    const struct config_name channels = key_of(section, "channels");

    *options = (struct set_options){.key = section,
                                    .path = config_text(config, key_of(section, "path").text),
                                    .input = config_text(config, key_of(section, "input").text),
                                    .target = config_text(config, key_of(section, "target").text)};
    config_items(config, key_of(section, "source").text, &options->source);
    options->axes = config_text(config, key_of(section, "axes").text);
    options->target_axes = config_text(config, key_of(section, "target_axes").text);
    options->mask = config_text(config, key_of(section, "mask").text);
    options->shape_rank = config_list(config, key_of(section, "shape").text, &options->shape);
    options->has_loss = loss_is_chosen(config, &options->loss);
    if (config_has(config, channels.text))
        options->channels = (enum channels)(config_choice(config, channels.text) + 1);

    if (!options->path && !options->source)
        return error_input(error, "%s.path is not set; give the file or folder that %s is about",
                           section, section);
    if (options->source &&
        (options->input || options->target || options->axes || options->target_axes ||
         options->shape_rank > 0 || options->channels != CHANNELS_AUTO))
        return error_input(error,
                           "%s.source says what its samples are; remove the other keys of %s",
                           section, section);
    return 0;
}

bool keys_allow(const struct config *config, const char *name)
{
    return !config_has(config, name) || config_flag(config, name);
}

void keys_read_reading(struct set_options *options, const struct config *config)
{
    options->config = config;
    options->context = (int)config_integer(config, "data.context");
    options->vocabulary = (int)config_integer(config, "data.vocabulary");
    options->not_strict = !keys_allow(config, "data.strict");
    if (config_has(config, "data.conventions"))
        options->conventions = (enum conventions)config_choice(config, "data.conventions");
    if (config_has(config, "data.classes"))
        options->classes = (enum class_matching)(config_choice(config, "data.classes") + 1);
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
