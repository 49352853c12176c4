#include "store/weights/vision_config.h"

#include "base/text.h"
#include "model/named/vision.h"
#include "store/weights/settings.h"

#include <fnmatch.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define NAME "model.name"
#define OWN_MODEL "save this model with stint.save, and name that as model.file"

static const struct setting resnet_settings[] = {
    {"model.block", "layer_type", "bottleneck"},
    {"model.stage_depths", "depths", "[3, 4, 6, 3]"},
    {"model.stage_widths", "hidden_sizes", "[256, 512, 1024, 2048]"},
    {"model.stem_width", "embedding_size", "64"},
    {"model.downsample_in_first_stage", "downsample_in_first_stage", "false"},
    {"model.downsample_in_bottleneck", "downsample_in_bottleneck", "false"},
    {0},
};

static const struct setting vit_settings[] = {
    {"model.width", "hidden_size", "768"},
    {"model.heads", "num_attention_heads", "12"},
    {"model.mlp_width", "intermediate_size", "3072"},
    {"model.attention_bias", "qkv_bias", "true"},
    {"model.depth", "num_hidden_layers", "12"},
    {"model.patch_size", "patch_size", "16"},
    {"model.norm_epsilon", "layer_norm_eps", TRANSFORMERS_VIT_EPSILON},
    {0},
};

static const struct fixture resnet_fixtures[] = {{"hidden_act", {"\"relu\""}}, {0}};

static const struct fixture vit_fixtures[] = {
    {"hidden_act", {"\"gelu\"", "\"gelu_python\""}},
    {"pruned_heads", {"{}"}},
    {0},
};

/* In timm's model_args. */
static const struct setting timm_vit_settings[] = {
    {"model.width", "embed_dim"},       {"model.heads", "num_heads"},
    {"model.depth", "depth"},           {"model.attention_bias", "qkv_bias"},
    {"model.patch_size", "patch_size"}, {0},
};

static const struct fixture timm_resnet_fixtures[] = {{"global_pool", {"\"avg\"", "\"\""}}, {0}};
static const struct fixture timm_vit_fixtures[] = {{"global_pool", {"\"token\"", "\"\""}}, {0}};

/* Those of model_args that are read elsewhere, or leave the arithmetic of evaluation alone. */
#define TIMM_ARGUMENTS                                                                             \
    "num_classes|in_chans|img_size|dynamic_img_size|global_pool|*drop*_rate|weight_init"
#define TIMM_VIT_ARGUMENTS "embed_dim|num_heads|depth|qkv_bias|patch_size|mlp_ratio"

/* timm's earlier releases put the weights' origin before a ResNet's name. */
#define TIMM_RESNET(layers) "@(?(tv_|ssl_|swsl_)resnet" layers "|gluon_resnet" layers "_v1b)"
#define TIMM_VIT(size) "@(vit|deit)_" size "_patch+([0-9])_+([0-9])?(_in21k|_dino|_sam)"

static const struct {
    const char *pattern;
    const char *name;
    int depth;
} timm_architectures[] = {
    {TIMM_RESNET("18"), "resnet18"},      {TIMM_RESNET("34"), "resnet34"},
    {TIMM_RESNET("50"), "resnet50"},      {TIMM_RESNET("101"), "resnet101"},
    {TIMM_RESNET("152"), "resnet152"},    {TIMM_VIT("tiny"), "vit_tiny", 12},
    {TIMM_VIT("small"), "vit_small", 12}, {TIMM_VIT("base"), "vit_base", 12},
    {TIMM_VIT("large"), "vit_large", 24},
};

/* A patch may be given by both its sides. */
static json_t *with_one_side(const json_t *config)
{
    const json_t *patch = json_object_get(config, "patch_size");
    json_t *copy = config ? json_deep_copy(config) : json_object();

    if (json_array_size(patch) == 2 &&
        json_equal(json_array_get(patch, 0), json_array_get(patch, 1)))
        json_object_set(copy, "patch_size", json_array_get(patch, 0));
    return copy;
}

static int read_vit(json_t *keys, const json_t *config, const struct setting *settings,
                    struct error *error)
{
    json_t *plain = with_one_side(config);
    const int result = json_is_array(json_object_get(plain, "patch_size"))
                           ? error_input(error, "has a patch_size that is not square; " OWN_MODEL)
                           : settings_read(keys, plain, settings, error);

    json_decref(plain);
    return result;
}

static int read_transformers_vit(json_t *keys, const json_t *config, struct error *error)
{
    const json_t *head_size = settings_value(config, "head_dim");

    if (settings_check(config, vit_fixtures, error) < 0 ||
        read_vit(keys, config, vit_settings, error) < 0)
        return -1;
    if (head_size && json_number_value(head_size) * settings_number(keys, "model.heads") !=
                         settings_number(keys, "model.width"))
        return error_input(error,
                           "has a head_dim that is not the width over the heads; " OWN_MODEL);
    return 0;
}

static int read_transformers(json_t *keys, const json_t *config, struct error *error)
{
    const char *type = settings_text(config, "model_type");

    json_object_set_new(keys, NAME, json_string(type));
    if (strcmp(type, "vit") == 0)
        return read_transformers_vit(keys, config, error);
    if (strcmp(type, "resnet") != 0)
        return settings_refuse("model_type", json_object_get(config, "model_type"),
                               (const char *[]){"resnet", "vit", "gpt2", "llama", NULL}, error);
    if (settings_check(config, resnet_fixtures, error) < 0 ||
        settings_read(keys, config, resnet_settings, error) < 0)
        return -1;

    /* Basic blocks take no notice of it. */
    if (strcmp(settings_text(keys, "model.block"), resnet_blocks[BLOCK_BASIC]) == 0)
        json_object_set_new(keys, "model.downsample_in_bottleneck", json_string("false"));
    return 0;
}

static void add_preset(json_t *keys, const char *name)
{
    json_object_set_new(keys, NAME, json_string(vision_family(name)));
    json_object_update_new(keys, vision_preset_keys(name));
}

static int check_timm_arguments(json_t *arguments, bool is_vit, struct error *error)
{
    const char *known =
        is_vit ? "@(" TIMM_ARGUMENTS "|" TIMM_VIT_ARGUMENTS ")" : "@(" TIMM_ARGUMENTS ")";
    const char *name;
    json_t *value;

    json_object_foreach(arguments, name, value)
    {
        if (strlen(name) > NAME_MAX || fnmatch(known, name, FNM_EXTMATCH) != 0)
            return error_input(
                error, "has %.80s in its model_args, which stint's own models lack; " OWN_MODEL,
                name);
    }
    return 0;
}

static int read_timm(json_t *keys, const json_t *config, struct error *error)
{
    const char *architecture = settings_text(config, "architecture");
    json_t *arguments = settings_value(config, "model_args");
    size_t row = strlen(architecture) > NAME_MAX ? COUNT_OF(timm_architectures) : 0;

    while (row < COUNT_OF(timm_architectures) &&
           fnmatch(timm_architectures[row].pattern, architecture, FNM_EXTMATCH) != 0)
        row++;
    if (row == COUNT_OF(timm_architectures))
        return error_input(error,
                           "has the architecture %.80s, but stint's own models are only timm's "
                           "plain ResNets and ViTs; " OWN_MODEL,
                           architecture);

    const bool is_vit = timm_architectures[row].depth > 0;
    const struct fixture *fixtures = is_vit ? timm_vit_fixtures : timm_resnet_fixtures;
    add_preset(keys, timm_architectures[row].name);
    if (settings_check(config, fixtures, error) < 0 ||
        settings_check(arguments, fixtures, error) < 0 ||
        check_timm_arguments(arguments, is_vit, error) < 0)
        return -1;
    if (!is_vit)
        return 0;

    const json_t *ratio = settings_value(arguments, "mlp_ratio");
    settings_set_number(keys, "model.depth", timm_architectures[row].depth);
    settings_set_number(keys, "model.patch_size",
                        (double)strtol(strpbrk(architecture, "0123456789"), NULL, 10));
    settings_set_number(keys, "model.norm_epsilon", 1e-6);
    if (read_vit(keys, arguments, timm_vit_settings, error) < 0)
        return -1;
    settings_set_number(
        keys, "model.mlp_width",
        floor(settings_number(keys, "model.width") * (ratio ? json_number_value(ratio) : 4)));
    return 0;
}

json_t *vision_config_read(const json_t *config, struct error *error)
{
    const bool is_timms = settings_value(config, "architecture") != NULL;
    json_t *keys = json_object();

    if (settings_refuse_quantized(config, error) == 0 &&
        (is_timms ? read_timm : read_transformers)(keys, config, error) == 0)
        return keys;
    json_decref(keys);
    return NULL;
}

json_t *vision_config_of_run(const json_t *keys)
{
    const char *name = settings_text(keys, NAME);
    json_t *own = vision_family(name) ? json_object() : NULL;
    const char *key;
    json_t *value;
    void *next;

    if (!own)
        return NULL;
    add_preset(own, name);
    settings_copy_keys(own, keys, resnet_settings);
    settings_copy_keys(own, keys, vit_settings);

    /* A run with tasks resolves these for each task, and does not store them. */
    json_object_foreach_safe(own, next, key, value)
    {
        if (strcmp(json_string_value(value), "auto") == 0)
            json_object_del(own, key);
    }
    return own;
}

void vision_config_size(const json_t *config, int64_t sides[2])
{
    const json_t *size = settings_value(config, "image_size");

    if (!size)
        size = settings_value(json_object_get(config, "model_args"), "img_size");
    if (!size)
        size = settings_value(json_object_get(config, "pretrained_cfg"), "input_size");

    const size_t count = json_array_size(size);
    for (size_t i = 0; size && i < 2; i++)
        sides[i] = json_integer_value(count >= 2 ? json_array_get(size, count - 2 + i) : size);
}

/* The features are the inputs of a matrix or, in a ResNet without a head, the channels of the
 * widest norm. */
bool vision_config_fits(const json_t *config, const struct state_dict *dict)
{
    const json_t *features = json_object_get(config, "num_features");
    int64_t widest = 0;

    for (size_t i = 0; i < dict->count; i++) {
        const struct array_form *form = &dict->arrays[i].form;

        if (form->rank == 2 && form->extents[1] == json_integer_value(features))
            return true;
        if (text_ends_with(dict->arrays[i].name, "running_var"))
            widest = MAX_OF(widest, (int64_t)form->count);
    }
    return !json_is_integer(features) || widest == json_integer_value(features);
}
