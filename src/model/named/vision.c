#include "model/named/vision.h"

#include "base/text.h"
#include "model/named/named.h"

#include <stdlib.h>
#include <string.h>

enum {
    USUAL_STEM_WIDTH = 64,
    USUAL_HEAD_SIZE = 64,
    USUAL_HEADS = 12,
    USUAL_PATCH = 16,
    MAX_WIDTH = 1 << 16,
    MLP_RATIO = 4
};

#define USUAL_EPSILON 1e-6

const char *const resnet_blocks[] = {[BLOCK_BASIC] = "basic", [BLOCK_BOTTLENECK] = "bottleneck"};

static const struct preset {
    const char *name;
    enum resnet_block block;
    int depths[4];
    int heads; /* 0 in a ResNet */
    int depth;
} presets[] = {
    {"resnet18", BLOCK_BASIC, {2, 2, 2, 2}},
    {"resnet34", BLOCK_BASIC, {3, 4, 6, 3}},
    {"resnet50", BLOCK_BOTTLENECK, {3, 4, 6, 3}},
    {"resnet101", BLOCK_BOTTLENECK, {3, 4, 23, 3}},
    {"resnet152", BLOCK_BOTTLENECK, {3, 8, 36, 3}},
    {"vit_tiny", .heads = 3, .depth = USUAL_DEPTH},
    {"vit_small", .heads = 6, .depth = USUAL_DEPTH},
    {"vit_base", .heads = USUAL_HEADS, .depth = USUAL_DEPTH},
    {"vit_large", .heads = 16, .depth = 24},
};

static const struct preset *find_preset(const char *name)
{
    for (size_t i = 0; name && i < COUNT_OF(presets); i++) {
        if (strcmp(presets[i].name, name) == 0)
            return &presets[i];
    }
    return NULL;
}

const char *vision_family(const char *name)
{
    const struct preset *preset = find_preset(name);

    if (preset)
        return preset->heads ? "vit" : "resnet";
    return name && (strcmp(name, "resnet") == 0 || strcmp(name, "vit") == 0) ? name : NULL;
}

const char *vision_preset(size_t index)
{
    return index < COUNT_OF(presets) ? presets[index].name : NULL;
}

static int usual_width(enum resnet_block block, int stage)
{
    return (block == BLOCK_BOTTLENECK ? BOTTLENECK_EXPANSION : 1) * USUAL_STEM_WIDTH << stage;
}

static struct resnet_sizes resnet_of(const struct preset *preset, enum resnet_block block)
{
    struct resnet_sizes sizes = {block, COUNT_OF(preset->depths), .stem_width = USUAL_STEM_WIDTH};

    memcpy(sizes.depths, preset->depths, sizeof preset->depths);
    for (int stage = 0; stage < MAX_STAGES; stage++)
        sizes.widths[stage] = usual_width(block, stage);
    return sizes;
}

static struct vit_sizes vit_of(int heads, int width, int depth)
{
    return (struct vit_sizes){heads, width,       MLP_RATIO * width, true,
                              depth, USUAL_PATCH, USUAL_EPSILON};
}

static int integer_or(const struct config *config, const char *key, int fallback)
{
    return config_has(config, key) ? (int)config_integer(config, key) : fallback;
}

/* Returns how many the key has. */
static size_t read_stages(const struct config *config, const char *key, int values[MAX_STAGES])
{
    const double *items;
    const size_t count = config_list(config, key, &items);

    for (size_t i = 0; i < MIN_OF(count, MAX_STAGES); i++)
        values[i] = (int)items[i];
    return count;
}

int resnet_read(struct resnet_sizes *sizes, const struct config *config, struct error *error)
{
    const struct preset *named = find_preset(config_text(config, "model.name"));
    const struct preset *preset = named ? named : find_preset("resnet50");

    *sizes = resnet_of(preset, config_has(config, "model.block")
                                   ? (enum resnet_block)config_choice(config, "model.block")
                                   : preset->block);

    const size_t depths = read_stages(config, "model.stage_depths", sizes->depths);
    const size_t widths = read_stages(config, "model.stage_widths", sizes->widths);
    const size_t stages = config_has(config, "model.stage_depths") ? depths : (size_t)sizes->stages;

    if (stages < 1 || stages > MAX_STAGES ||
        (config_has(config, "model.stage_widths") && widths != stages))
        return error_input(error,
                           "model.stage_depths and model.stage_widths must each have a number for "
                           "every stage, of which there may be 1 to %d",
                           MAX_STAGES);

    sizes->stages = (int)stages;
    sizes->stem_width = integer_or(config, "model.stem_width", sizes->stem_width);
    sizes->downsamples_in_first_stage = config_flag(config, "model.downsample_in_first_stage");
    sizes->downsamples_in_bottleneck = config_flag(config, "model.downsample_in_bottleneck");
    if (sizes->downsamples_in_bottleneck && sizes->block != BLOCK_BOTTLENECK)
        return error_input(error, "model.downsample_in_bottleneck has an effect only with "
                                  "model.block=bottleneck; remove it");
    return 0;
}

int vit_read(struct vit_sizes *sizes, const struct config *config, struct error *error)
{
    const struct preset *named = find_preset(config_text(config, "model.name"));
    const struct preset *preset = named ? named : find_preset("vit_base");
    const int wide = integer_or(config, "model.heads", preset->heads) * USUAL_HEAD_SIZE;
    const int width = integer_or(config, "model.width", MIN_OF(wide, MAX_WIDTH));

    *sizes = vit_of(integer_or(config, "model.heads", MAX_OF(width / USUAL_HEAD_SIZE, 1)), width,
                    integer_or(config, "model.depth", preset->depth));
    sizes->mlp_width = integer_or(config, "model.mlp_width", sizes->mlp_width);
    sizes->patch = integer_or(config, "model.patch_size", sizes->patch);
    if (config_has(config, "model.attention_bias"))
        sizes->attention_bias = config_flag(config, "model.attention_bias");
    if (config_has(config, "model.norm_epsilon"))
        sizes->epsilon = config_real(config, "model.norm_epsilon");

    if (width % sizes->heads != 0)
        return error_input(error,
                           "model.heads is %d, which does not divide model.width, %d; set both, so "
                           "that it does",
                           sizes->heads, width);
    return 0;
}

static const char *flag_text(bool flag)
{
    return flag ? "true" : "false";
}

static json_t *list_text(const int *values, int count)
{
    json_t *list = json_array();

    for (int i = 0; i < count; i++)
        json_array_append_new(list, json_integer(values[i]));

    char *text = json_dumps(list, 0);
    json_decref(list);
    list = json_string(text);
    free(text);
    return list;
}

static json_t *resnet_keys(const struct resnet_sizes *sizes)
{
    return json_pack("{ss, so, so, ss, ss, ss}", "model.block", resnet_blocks[sizes->block],
                     "model.stage_depths", list_text(sizes->depths, sizes->stages),
                     "model.stage_widths", list_text(sizes->widths, sizes->stages),
                     "model.stem_width", text_real(sizes->stem_width).text,
                     "model.downsample_in_first_stage",
                     flag_text(sizes->downsamples_in_first_stage), "model.downsample_in_bottleneck",
                     flag_text(sizes->downsamples_in_bottleneck));
}

static json_t *vit_keys(const struct vit_sizes *sizes)
{
    return json_pack("{ss, ss, ss, ss}", "model.width", text_real(sizes->width).text, "model.heads",
                     text_real(sizes->heads).text, "model.mlp_width",
                     text_real(sizes->mlp_width).text, "model.attention_bias",
                     flag_text(sizes->attention_bias));
}

json_t *vision_preset_keys(const char *name)
{
    const struct preset *preset = find_preset(name);

    if (!preset)
        return json_object();

    const struct resnet_sizes resnet = resnet_of(preset, preset->block);
    const struct vit_sizes vit = vit_of(preset->heads, preset->heads * USUAL_HEAD_SIZE, 0);
    return preset->heads ? vit_keys(&vit) : resnet_keys(&resnet);
}

static int resolve_keys(struct config *config, json_t *keys, struct error *error)
{
    int result = 0;
    const char *key;
    json_t *value;

    json_object_foreach(keys, key, value)
    {
        if (result == 0 && config_is_auto(config, key))
            result = config_resolve(config, key, json_string_value(value), error);
    }
    json_decref(keys);
    return result;
}

int vision_resolve(struct config *config, struct error *error)
{
    const char *name = config_text(config, "model.name");
    const bool is_preset = find_preset(name) != NULL;
    struct resnet_sizes resnet;
    struct vit_sizes vit;

    if (strcmp(vision_family(name), "resnet") == 0) {
        if (resnet_read(&resnet, config, error) < 0)
            return -1;
        return is_preset ? 0 : resolve_keys(config, resnet_keys(&resnet), error);
    }

    if (vit_read(&vit, config, error) < 0 ||
        (!is_preset && resolve_keys(config, vit_keys(&vit), error) < 0) ||
        config_resolve(config, "model.norm_epsilon", text_real(USUAL_EPSILON).text, error) < 0)
        return -1;
    return resolve_keys(config,
                        json_pack("{ss, ss}", "model.depth", text_real(vit.depth).text,
                                  "model.patch_size", text_real(vit.patch).text),
                        error);
}
