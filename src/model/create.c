#include "model/create.h"

#include "model/described/described.h"
#include "model/described/kinds.h"
#include "model/freeze.h"
#include "model/named/decoder.h"
#include "model/named/named.h"
#include "model/named/vision.h"
#include "model/trunk.h"

/* What a model can take, beyond pictures and signals with one target each. */
enum {
    TAKES_ROWS = 1,
    TAKES_DENSE_TARGETS = 2,
    TAKES_VOLUMES = 4
};

static const struct named_model {
    const char *name;
    model_builder *build;
    unsigned takes;
} named_models[] = {
    {"mlp", build_mlp, TAKES_ROWS},
    {"cnn", build_cnn},
    {"resnet18", build_resnet},
    {"resnet34", build_resnet},
    {"resnet50", build_resnet},
    {"resnet101", build_resnet},
    {"resnet152", build_resnet},
    {"resnet", build_resnet},
    {"vit_tiny", build_vit},
    {"vit_small", build_vit},
    {"vit_base", build_vit},
    {"vit_large", build_vit},
    {"vit", build_vit},
    {"unet", build_unet, TAKES_DENSE_TARGETS | TAKES_VOLUMES},
    {"gpt", build_decoder, TAKES_ROWS | TAKES_DENSE_TARGETS},
    {"llama", build_decoder, TAKES_ROWS | TAKES_DENSE_TARGETS},
};

static const char *const stems[] = {[STEM_STANDARD] = "standard", [STEM_SMALL] = "small"};
static const char *const norms[] = {[UNET_GROUP_NORM] = "group",
                                    [UNET_INSTANCE_NORM] = "instance",
                                    [UNET_BATCH_NORM] = "batch",
                                    [UNET_NO_NORM] = "none"};

#define OF_RESNET(kind)                                                                            \
    .type = (kind), .traits = CONFIG_AUTO | CONFIG_INHERITED, .fallback = "auto",                  \
    .only_with = "model.name=resnet"

const struct config_key model_keys[] = {
    {.name = "model.name",
     .type = CONFIG_CHOICE,
     .traits = CONFIG_REQUIRED,
     .choices = CONFIG_CHOICES(named_models),
     .instead = {"model.layers", "model.file"},
     .aliases = "arch architecture type",
     .help = "The model. Its input shape and its number of outputs come from the data."},
    {.name = "model.layers",
     .type = CONFIG_ITEMS,
     .choices = ITEM_CHOICES,
     .instead = {"model.file"},
     .aliases = "graph modules",
     .help = "A model of your own, in place of model.name; see docs/models.md."},
    {.name = "model.file",
     .type = CONFIG_PATH,
     .traits = CONFIG_FREE,
     .aliases = "path pt2 module",
     .help =
         "A PyTorch model that stint.save wrote, in place of model.name; see docs/importing.md. "
         "A run carries its model, so on resume this may be gone, or name the same model "
         "elsewhere."},
    {.name = "model.freeze",
     .type = CONFIG_WORDS,
     .fallback = "[]",
     .aliases = "frozen freeze_layers",
     .help = "Layers or parameters that are not trained, by name or by a pattern with *, ? or []."},
    {.name = "model.head",
     .type = CONFIG_TEXT,
     .aliases = "head_from trunk backbone",
     .help = "With tasks, the first layer or block that each task has for itself. The default is "
             "the last linear layer or convolution."},
    {.name = "model.hidden",
     .type = CONFIG_INTEGERS,
     .fallback = "[256, 128]",
     .least = 1,
     .most = 1 << 20,
     .only_with = "model.name=mlp",
     .aliases = "hidden_sizes hidden_dims",
     .help = "The widths of the hidden layers; [] gives a linear model."},
    {.name = "model.widths",
     .type = CONFIG_INTEGERS,
     .fallback = "[16, 32, 64, 128]",
     .least = 1,
     .most = 1 << 14,
     .only_with = "model.name=unet",
     .aliases = "channels features filters",
     .help = "The channels at each level of a U-Net, from the finest to the coarsest."},
    {.name = "model.norm",
     .type = CONFIG_CHOICE,
     .fallback = "group",
     .choices = CONFIG_CHOICES(norms),
     .only_with = "model.name=unet",
     .aliases = "normalization norm_layer",
     .help = "The norm after each of a U-Net's convolutions."},
    {.name = "model.stem",
     .type = CONFIG_CHOICE,
     .fallback = "standard",
     .choices = CONFIG_CHOICES(stems),
     .only_with = "model.name=" RESNETS,
     .aliases = "small_images cifar",
     .help = "small starts with a 3x3 convolution and no pooling, for images of about 32 pixels."},
    {.name = "model.block",
     OF_RESNET(CONFIG_CHOICE),
     .choices = CONFIG_CHOICES(resnet_blocks),
     .aliases = "layer_type",
     .help = "The kind of a ResNet's blocks; auto is bottleneck."},
    {.name = "model.stage_depths",
     OF_RESNET(CONFIG_INTEGERS),
     .least = 1,
     .most = 256,
     .aliases = "depths",
     .help = "The number of blocks in each stage; auto is [3, 4, 6, 3]."},
    {.name = "model.stage_widths",
     OF_RESNET(CONFIG_INTEGERS),
     .least = 1,
     .most = 1 << 16,
     .help = "The channels that leave each stage; auto doubles them from 64, or from 256 with "
             "bottlenecks."},
    {.name = "model.stem_width",
     OF_RESNET(CONFIG_INTEGER),
     .least = 1,
     .most = 1 << 16,
     .aliases = "embedding_size",
     .help = "The channels of the first convolution; auto is 64."},
    {.name = "model.downsample_in_first_stage",
     OF_RESNET(CONFIG_FLAG),
     .help = "The first stage halves the picture's sides too; auto is false."},
    {.name = "model.downsample_in_bottleneck",
     OF_RESNET(CONFIG_FLAG),
     .help = "A bottleneck has its stride in the first convolution, not the second; auto is "
             "false."},
    {.name = "model.patch_size",
     .type = CONFIG_INTEGER,
     .traits = CONFIG_AUTO | CONFIG_INHERITED,
     .fallback = "auto",
     .least = 1,
     .most = 1024,
     .only_with = "model.name=" VITS,
     .aliases = "patch",
     .help = "The side of a patch in pixels; it must divide the image's sides. auto is 16."},
    {.name = "model.depth",
     .type = CONFIG_INTEGER,
     .traits = CONFIG_AUTO | CONFIG_INHERITED,
     .fallback = "auto",
     .least = 1,
     .most = 256,
     .only_with = "model.name=" VITS "|gpt|llama",
     .aliases = "num_layers blocks n_layer num_hidden_layers",
     .help = "The number of transformer blocks; auto is 12, or 24 for vit_large."},
    {.name = "model.dropout",
     .type = CONFIG_REAL,
     .fallback = "0",
     .least = 0,
     .most = 0.99,
     .only_with = "model.name=" RESNETS "|" VITS "|gpt|llama",
     .aliases = "drop_rate drop",
     .help = "The share of values dropped before a ResNet's head, throughout a ViT or gpt, or "
             "from llama's attention."},
    {0},
};

static bool is_language_model(const struct config *config)
{
    return config_has(config, "model.name") &&
           named_models[config_choice(config, "model.name")].build == build_decoder;
}

static int check_tokens(const struct config *config, const struct sample_shape *form,
                        struct error *error)
{
    if (sample_has_tokens(form) && !is_language_model(config))
        return error_input(error, "the data is tokens, which need a language model; use "
                                  "model.name=gpt or llama, or a model.file");
    if (!sample_has_tokens(form) && is_language_model(config))
        return error_input(error,
                           "model.name=%s takes tokens; set data.context, and give it a dataset of "
                           "ids, such as stint pack --tokens writes",
                           config_text(config, "model.name"));
    return 0;
}

int model_resolve(struct config *config, const struct sample_shape *form, struct error *error)
{
    const char *name = config_text(config, "model.name");

    if (check_tokens(config, form, error) < 0)
        return -1;
    if (is_language_model(config))
        return decoder_resolve(config, form, error);
    return vision_family(name) ? vision_resolve(config, error) : 0;
}

/* The patterns of a run with tasks are checked once its models are joined. */
static int finish(struct network *network, const struct config *config, const char *task)
{
    if (task && is_language_model(config))
        return error_input(network->error, "a language model cannot have tasks; remove tasks");
    if (task && trunk_set_apart(network, config, task) < 0)
        return -1;
    if (!task && config_has(config, "model.head"))
        return error_input(network->error, "model.head has an effect only with tasks; remove it");
    if (!task && freeze_check(network->model, config, network->error) < 0)
        return -1;
    return freeze_apply(network->model, config, network->error);
}

static int check_form(const struct named_model *named, const char *key,
                      const struct sample_shape *form, struct error *error)
{
    const bool is_volume = sample_spatial_rank(form) == 3;

    if (is_volume && !(named->takes & TAKES_VOLUMES))
        return error_input(error,
                           "%s%s takes pictures and signals, but the samples are volumes; use "
                           "model.name=unet, or a model.file",
                           key, named->name);
    if (sample_is_dense(form) && !(named->takes & TAKES_DENSE_TARGETS))
        return error_input(error,
                           "%s%s gives one result for each sample, but the targets have one for "
                           "each place; use model.name=unet, or a model.file",
                           key, named->name);
    if (field_places(&form->fields[FIELD_INPUT]) == 1 && !(named->takes & TAKES_ROWS))
        return error_input(error,
                           "model.name=%s needs images, but a sample is a row of %d values; use "
                           "model.name=mlp or, if they are flattened images, set data.train.shape",
                           named->name, sample_channels(form));
    return 0;
}

struct model *model_create(const struct config *config, const char *task,
                           const struct sample_shape *form, struct error *error)
{
    static const struct named_model described = {"model.layers", build_described,
                                                 TAKES_ROWS | TAKES_DENSE_TARGETS};
    const struct named_model *named = config_has(config, "model.layers")
                                          ? &described
                                          : &named_models[config_choice(config, "model.name")];

    if (check_form(named, named == &described ? "" : "model.name=", form, error) < 0)
        return NULL;

    struct network network = network_begin(form, error);
    if (network.failed)
        return network_end(&network);

    network.model->name = named->name;
    named->build(&network, config, form->outputs);
    network.failed = network.failed || finish(&network, config, task) < 0;
    return network_end(&network);
}
