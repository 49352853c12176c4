#include "data/dense/settings.h"

#include "data/augment/augment.h"

#include <math.h>
#include <string.h>

#define USUAL_FOREGROUND 0.33

enum {
    MAX_STEPS = 1 << 16
};

static const char *const standardizations[] = {"set", "sample"};
static const char *const treatments[] = {"refuse", "mean"};

const struct config_key dense_keys[] = {
    {.name = "data.window.input",
     .type = CONFIG_INTEGER,
     .least = 1,
     .most = MAX_STEPS,
     .aliases = "n_steps_input history lookback initial_step",
     .help = "Cut series along T into windows. This many time steps become the input's channels."},
    {.name = "data.window.target",
     .type = CONFIG_INTEGER,
     .least = 1,
     .most = MAX_STEPS,
     .aliases = "n_steps_output horizon output",
     .help = "The steps that a window's target has; 1 unless it is given."},
    {.name = "data.window.lead",
     .type = CONFIG_INTEGER,
     .most = 1e9,
     .aliases = "lead_time gap offset",
     .help = "Time steps from the input's last to the target's first. The default is 1."},
    {.name = "data.window.stride",
     .type = CONFIG_INTEGER,
     .least = 1,
     .most = 1e9,
     .help = "Steps from one window to the next; 1 unless it is given."},
    {.name = "data.standardize_by",
     .type = CONFIG_CHOICE,
     .traits = CONFIG_AUTO | CONFIG_INHERITED,
     .fallback = "auto",
     .choices = CONFIG_CHOICES(standardizations),
     .only_with = "data.standardize_inputs=true",
     .aliases = "standardise_by normalize_by per_sample zscore",
     .help = "For data with axes: standardise each input by the training set's statistics, or by "
             "its own. auto is sample for segmentation images that differ much in range, and "
             "otherwise set."},
    {.name = "data.missing_inputs",
     .type = CONFIG_CHOICE,
     .choices = CONFIG_CHOICES(treatments),
     .aliases = "fill_nan nan_to_num impute",
     .help = "For data with axes: whether a missing input value is an error, or is replaced by the "
             "mean."},
    {.name = "augment.patch",
     .type = CONFIG_INTEGERS,
     .traits = CONFIG_AUTO | CONFIG_INHERITED,
     .fallback = "auto",
     .least = 1,
     .most = 1 << 28,
     .aliases = "patch_size roi_size spatial_size tile",
     .help = "Train on random patches of this size, and evaluate by a sliding window. auto is the "
             "whole sample, unless those are large or differ in size."},
    {.name = "augment.patches_per_sample",
     .type = CONFIG_INTEGER,
     .traits = CONFIG_AUTO | CONFIG_INHERITED,
     .fallback = "auto",
     .least = 1,
     .most = 1 << 22,
     .aliases = "num_samples samples_per_volume",
     .help = "How many patches an epoch takes from each sample; auto is as many as fit into an "
             "average one."},
    {.name = "augment.foreground",
     .type = CONFIG_REAL,
     .traits = CONFIG_AUTO | CONFIG_INHERITED,
     .fallback = "auto",
     .most = 1,
     .aliases = "oversample_foreground_percent pos",
     .help = "The share of patches that are centred on a place whose label is not 0; auto is "
             "0.33."},
    {.name = "augment.depth_flip",
     .type = CONFIG_FLAG,
     .aliases = "zflip",
     .help = "Mirror half of the training volumes along their depth."},
    {.name = "augment.rotate90",
     .type = CONFIG_FLAG,
     .aliases = "rot90 rotate turn",
     .help = "Turn each patch by a random number of right angles, in the plane of H and W."},
    {.name = "augment.zoom",
     .type = CONFIG_REALS,
     .least = 0.25,
     .most = 4,
     .aliases = "scaling",
     .help = "The least and the most of a random factor by which a patch is magnified."},
    {.name = "augment.noise",
     .type = CONFIG_REAL,
     .most = 10,
     .aliases = "gaussian_noise",
     .help = "Add normal noise to a patch's input, of up to this many of its deviations."},
    {.name = "eval.overlap",
     .type = CONFIG_REAL,
     .traits = CONFIG_AUTO | CONFIG_INHERITED,
     .fallback = "auto",
     .most = 0.9,
     .aliases = "sw_overlap tile_step_size",
     .help =
         "The least overlap of neighbouring sliding windows, as a share of a side. auto is 0.5."},
    {0},
};

static int integer_or(const struct config *config, const char *name, int fallback)
{
    return config_has(config, name) ? (int)config_integer(config, name) : fallback;
}

static bool is_chosen(const struct config *config, const char *name, const char *choice)
{
    return config_has(config, name) && strcmp(config_text(config, name), choice) == 0;
}

static int read_window(struct series_window *window, const struct config *config,
                       struct error *error)
{
    if (config_has(config, "data.window.input")) {
        *window = (struct series_window){
            integer_or(config, "data.window.input", 1), integer_or(config, "data.window.target", 1),
            integer_or(config, "data.window.lead", 1), integer_or(config, "data.window.stride", 1)};
        return 0;
    }
    for (const struct config_key *key = dense_keys; key->name; key++) {
        if (text_starts_with(key->name, "data.window.") && config_has(config, key->name))
            return error_input(error, "%s needs data.window.input, the steps that go in",
                               key->name);
    }
    return 0;
}

int dense_settings_read(struct dense_settings *settings, const struct config *config,
                        struct error *error)
{
    const double *zoom = (const double[]){1, 1};

    *settings = (struct dense_settings){.ignored = NAN, .zoom = {1, 1}};
    if (!config)
        return 0;
    if (config_has(config, "augment.zoom") &&
        (config_list(config, "augment.zoom", &zoom) != 2 || zoom[0] > zoom[1]))
        return error_input(error, "augment.zoom is %s, but must be two numbers: [least, most]",
                           config_text(config, "augment.zoom"));

    *settings = (struct dense_settings){
        .seed = (uint64_t)config_integer(config, "run.seed"),
        .by_sample = is_chosen(config, "data.standardize_by", "sample"),
        .fills_missing = is_chosen(config, "data.missing_inputs", "mean"),
        .ignored = config_has(config, "loss.ignore_index")
                       ? (double)config_integer(config, "loss.ignore_index")
                       : NAN,
        .foreground = config_has(config, "augment.foreground")
                          ? config_real(config, "augment.foreground")
                          : USUAL_FOREGROUND,
        .flips = {config_flag(config, "augment.depth_flip"),
                  config_flag(config, "augment.vertical_flip"),
                  config_flag(config, "augment.flip")},
        .turns = config_flag(config, "augment.rotate90"),
        .zoom = {zoom[0], zoom[1]},
        .brightness = config_real(config, "augment.brightness"),
        .contrast = config_real(config, "augment.contrast"),
        .noise = config_real(config, "augment.noise"),
    };
    return read_window(&settings->window, config, error);
}

static bool is_in_use(const struct config *config, const struct config_key *key)
{
    if (key->type == CONFIG_FLAG)
        return config_flag(config, key->name);
    return config_has(config, key->name) &&
           (!key->fallback || strcmp(config_text(config, key->name), key->fallback) != 0);
}

/* How many axes of space a key under augment needs; -1 for one that is not listed. */
static int rank_needed(const char *name)
{
    static const struct {
        const char *name;
        int rank;
    } keys[] = {
        {"augment.brightness", 0},    {"augment.contrast", 1}, {"augment.flip", 1},
        {"augment.vertical_flip", 2}, {"augment.patch", 1},    {"augment.zoom", 1},
        {"augment.depth_flip", 3},    {"augment.rotate90", 2},
    };

    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (strcmp(keys[i].name, name) == 0)
            return keys[i].rank;
    }
    return -1;
}

int dense_settings_check(const struct config *config, int spatial_rank, struct error *error)
{
    static const char *const spaces[] = {"", "an axis of space", "the axes H and W", "the axis D"};
    const struct config_key *const tables[] = {augment_keys, dense_keys};

    for (size_t table = 0; table < COUNT_OF(tables); table++) {
        for (const struct config_key *key = tables[table]; key->name; key++) {
            const int needed = rank_needed(key->name);

            if (needed > spatial_rank && is_in_use(config, key))
                return error_input(error, "%s needs %s, which the samples lack; remove it",
                                   key->name, spaces[needed]);
            if (needed < 0 && tables[table] == augment_keys && is_in_use(config, key))
                return error_input(error,
                                   "%s is not for samples with axes or masks; remove it. They take "
                                   "augment.patch, flip, vertical_flip, depth_flip, rotate90, "
                                   "zoom, brightness, contrast and noise",
                                   key->name);
        }
    }
    return 0;
}

int dense_settings_refuse(const struct config *config, struct error *error)
{
    for (const struct config_key *key = dense_keys; key->name; key++) {
        if (is_in_use(config, key) && !is_chosen(config, key->name, "set"))
            return error_input(error,
                               "%s is for samples with axes; name those in data.train.axes, such "
                               "as NHW, or remove it",
                               key->name);
    }
    return 0;
}

double dense_settings_overlap(const struct config *config)
{
    return config_is_auto(config, "eval.overlap") ? 0.5 : config_real(config, "eval.overlap");
}
