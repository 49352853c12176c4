/* Reads the keys under augment, and checks them against the data. */
#include "data/augment/augment.h"

#include "base/text.h"
#include "data/augment/steps.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    PHOTOGRAPH_SIZE = 224,
    LARGEST_KEPT_SIZE = 256, /* encoded pictures of one size up to this keep it */
    MAX_SIZE = 8192,         /* that may be asked for */
    MAX_STORED_SIZE = 1 << 30
};

static const char *const depths[] = {"8", "16"};

enum {
    ORIENTATION_ALL,
    ORIENTATION_EXIF
};

static const char *const orientations[] = {[ORIENTATION_ALL] = "all", [ORIENTATION_EXIF] = "exif"};

const struct config_key augment_keys[] = {
    {.name = "augment.size",
     .type = CONFIG_INTEGERS,
     .traits = CONFIG_AUTO,
     .fallback = "auto",
     .least = 1,
     .most = MAX_STORED_SIZE,
     .aliases = "image_size img_size input_size crop_size resolution",
     .help = "The size that the model sees: one side, or [height, width]. auto keeps the stored "
             "size, but is 224 for JPEG and PNG pictures that differ in size or are above 256."},
    {.name = "augment.crop",
     .type = CONFIG_CHOICE,
     .fallback = "center",
     .choices = CONFIG_CHOICES(crops),
     .aliases = "random_crop random_resized_crop center_crop",
     .help = "How a training picture is brought to augment.size. With a random crop, validation "
             "takes the centre."},
    {.name = "augment.resize",
     .type = CONFIG_INTEGERS,
     .traits = CONFIG_AUTO,
     .fallback = "auto",
     .least = 1,
     .most = MAX_STORED_SIZE,
     .only_with = "augment.crop=center|random_resized|padded",
     .aliases = "resize_size val_resize_size crop_pct",
     .help = "The length of the short side before a centre or padded crop, or a [height, width] "
             "that the picture must cover. auto just covers augment.size. With random_resized, "
             "auto covers 256/224 of that size, unless the pictures are stored at that size."},
    {.name = "augment.interpolation",
     .type = CONFIG_CHOICE,
     .fallback = "bilinear",
     .choices = CONFIG_CHOICES(interpolations),
     .help = "The filter for resizing, which is always antialiased."},
    {.name = "augment.bits",
     .type = CONFIG_CHOICE,
     .traits = CONFIG_AUTO | CONFIG_INHERITED,
     .fallback = "auto",
     .choices = CONFIG_CHOICES(depths),
     .aliases = "bit_depth",
     .help = "With 16, pictures become floats from 0 to 1; with 8, a 16-bit PNG loses its lower "
             "bytes. auto is 16 if the training set has such PNGs."},
    {.name = "augment.orientation",
     .type = CONFIG_CHOICE,
     .traits = CONFIG_AUTO | CONFIG_INHERITED,
     .fallback = "auto",
     .choices = CONFIG_CHOICES(orientations),
     .aliases = "exif_transpose",
     .help = "Which metadata turns a picture upright. all, which is auto, reads all EXIF and XMP "
             "data. exif reads only EXIF data that comes before the pixels."},
    {.name = "augment.scale",
     .type = CONFIG_REALS,
     .fallback = "[0.08, 1]",
     .most = 1,
     .only_with = "augment.crop=random_resized",
     .help = "The least and the most of a picture's area that a random crop covers."},
    {.name = "augment.ratio",
     .type = CONFIG_REALS,
     .fallback = "[0.75, 1.3333333333333333]",
     .least = 0.001,
     .most = 1000,
     .only_with = "augment.crop=random_resized",
     .help = "The least and the most of a random crop's width over its height."},
    {.name = "augment.padding",
     .type = CONFIG_INTEGER,
     .fallback = "4",
     .most = MAX_SIZE,
     .only_with = "augment.crop=padded",
     .aliases = "pad",
     .help = "Pixels of zeros around the picture, before it is cropped at a random place."},
    {.name = "augment.flip",
     .type = CONFIG_FLAG,
     .fallback = "false",
     .aliases = "hflip horizontal_flip mirror fliplr",
     .help = "Mirror half of the training pictures, left to right."},
    {.name = "augment.vertical_flip",
     .type = CONFIG_FLAG,
     .fallback = "false",
     .aliases = "vflip flipud",
     .help = "Mirror half of the training pictures, top to bottom."},
    {.name = "augment.brightness",
     .type = CONFIG_REAL,
     .fallback = "0",
     .most = 10,
     .aliases = "color_jitter colour_jitter jitter",
     .help = "Scale brightness by a random factor within this distance of 1."},
    {.name = "augment.contrast",
     .type = CONFIG_REAL,
     .fallback = "0",
     .most = 10,
     .help = "Scale contrast by a random factor within this distance of 1."},
    {.name = "augment.saturation",
     .type = CONFIG_REAL,
     .fallback = "0",
     .most = 10,
     .help = "Scale saturation by a random factor within this distance of 1."},
    {.name = "augment.hue",
     .type = CONFIG_REAL,
     .fallback = "0",
     .most = 0.5,
     .help = "Turn the hue either way by up to this share of the colour circle."},
    {.name = "augment.erase",
     .type = CONFIG_REAL,
     .fallback = "0",
     .most = 1,
     .aliases = "random_erase random_erasing reprob cutout",
     .help = "The probability that a random box is filled with the mean."},
    {.name = "augment.erase_scale",
     .type = CONFIG_REALS,
     .fallback = "[0.02, 0.33]",
     .most = 1,
     .help = "The least and the most of the area that is erased."},
    {.name = "augment.erase_ratio",
     .type = CONFIG_REALS,
     .fallback = "[0.3, 3.3]",
     .least = 0.001,
     .most = 1000,
     .help = "The least and the most of the erased box's height over its width."},
    {.name = "augment.mixup",
     .type = CONFIG_REAL,
     .fallback = "0",
     .most = 1000,
     .aliases = "mixup_alpha",
     .help = "Mixup's alpha, or 0 for none."},
    {.name = "augment.cutmix",
     .type = CONFIG_REAL,
     .fallback = "0",
     .most = 1000,
     .aliases = "cutmix_alpha",
     .help = "CutMix's alpha, or 0 for none. With mixup too, each takes half of the batches."},
    {.name = "augment.mix_probability",
     .type = CONFIG_REAL,
     .fallback = "1",
     .most = 1,
     .aliases = "mixup_prob",
     .help = "The share of batches that mixup or CutMix applies to."},
    {0},
};

static const char *const jitter_keys[JITTER_COUNT] = {
    [JITTER_BRIGHTNESS] = "augment.brightness",
    [JITTER_CONTRAST] = "augment.contrast",
    [JITTER_SATURATION] = "augment.saturation",
    [JITTER_HUE] = "augment.hue",
};

static int read_range(const struct config *config, const char *name, struct range *range,
                      struct error *error)
{
    const double *items;

    if (!config_has(config, name))
        return 0;
    if (config_list(config, name, &items) != 2 || items[0] > items[1])
        return error_input(error, "%s is %s, but must be two numbers: [least, most]", name,
                           config_text(config, name));

    *range = (struct range){items[0], items[1]};
    return 0;
}

struct sides {
    int height;
    int width;
};

static struct sides usual_size(const struct augment *augment)
{
    const struct sample_shape *stored = &augment->stored;

    if (augment->encoded &&
        (sample_height(stored) == 0 ||
         MAX_OF(sample_height(stored), sample_width(stored)) > LARGEST_KEPT_SIZE))
        return (struct sides){PHOTOGRAPH_SIZE, PHOTOGRAPH_SIZE};
    return (struct sides){sample_height(stored), sample_width(stored)};
}

static struct sides usual_resize(const struct augment *augment)
{
    const struct sample_shape *shape = &augment->shape;
    const bool is_kept = sample_height(shape) == sample_height(&augment->stored) &&
                         sample_width(shape) == sample_width(&augment->stored);
    const double margin = is_kept ? 1 : augment->crop->margin;

    return (struct sides){(int)lrint(sample_height(shape) * margin),
                          (int)lrint(sample_width(shape) * margin)};
}

/* `sides` comes with what "auto" stands for, which may be past the limit. */
static int read_sides(const struct config *config, const char *name, struct sides *sides,
                      struct error *error)
{
    const double *given;
    const size_t count = config_list(config, name, &given);

    if (!config_has(config, name))
        return 0;
    if (count != 1 && count != 2)
        return error_input(error, "%s is %s, but must be one side or [height, width]", name,
                           config_text(config, name));
    if (given[0] > MAX_OF(sides->height, MAX_SIZE) ||
        given[count - 1] > MAX_OF(sides->width, MAX_SIZE))
        return error_input(error, "%s is %s, but a side must be from 1 to %d", name,
                           config_text(config, name), MAX_SIZE);

    *sides = (struct sides){(int)given[0], (int)given[count - 1]};
    return 0;
}

static int read_size(struct augment *augment, const struct config *config, struct error *error)
{
    struct sides size = usual_size(augment);

    if (read_sides(config, "augment.size", &size, error) < 0)
        return -1;
    sample_set_input(&augment->shape, sample_element(&augment->shape), size.height, size.width,
                     sample_channels(&augment->shape));

    struct sides resize = usual_resize(augment);
    if (read_sides(config, "augment.resize", &resize, error) < 0)
        return -1;
    augment->resized_height = resize.height;
    augment->resized_width = resize.width;
    return 0;
}

static int read_decoding(struct augment *augment, const struct config *config, struct error *error)
{
    augment->heeds_exif_alone = config_choice(config, "augment.orientation") == ORIENTATION_EXIF;
    if (strcmp(depths[config_choice(config, "augment.bits")], "16") != 0)
        return 0;

    augment->shape.fields[FIELD_INPUT].element = ELEMENT_F32;
    return augment->encoded
               ? 0
               : error_input(error, "augment.bits=16 is for PNG files, but the training set holds "
                                    "arrays, which keep their own type; remove it");
}

static int read_settings(struct augment *augment, const struct config *config, struct error *error)
{
    augment->crop = &crops[config_choice(config, "augment.crop")];
    augment->interpolation = &interpolations[config_choice(config, "augment.interpolation")];
    augment->padding = (int)config_integer(config, "augment.padding");
    augment->flip = config_flag(config, "augment.flip");
    augment->vertical_flip = config_flag(config, "augment.vertical_flip");

    for (int kind = 0; kind < JITTER_COUNT; kind++)
        augment->jitter[kind] = config_real(config, jitter_keys[kind]);
    augment->erase = config_real(config, "augment.erase");

    augment->mixup = config_real(config, "augment.mixup");
    augment->cutmix = config_real(config, "augment.cutmix");
    augment->mix_probability = config_real(config, "augment.mix_probability");
    if (augment_mixes(augment) && augment->shape.target == TARGET_CLASS)
        sample_set_target(&augment->shape, TARGET_SOFT, augment->shape.outputs);

    if (read_decoding(augment, config, error) < 0 ||
        read_range(config, "augment.scale", &augment->crop_box.scale, error) < 0 ||
        read_range(config, "augment.ratio", &augment->crop_box.ratio, error) < 0 ||
        read_range(config, "augment.erase_scale", &augment->erase_box.scale, error) < 0 ||
        read_range(config, "augment.erase_ratio", &augment->erase_box.ratio, error) < 0)
        return -1;
    return read_size(augment, config, error);
}

static bool differs_from_default(const struct config *config, const char *name)
{
    const struct config_key *key = augment_keys;

    while (strcmp(key->name, name) != 0)
        key++;
    return config_has(config, name) && strcmp(config_text(config, name), key->fallback) != 0;
}

/* The schema's `only_with` cannot ask for a number above 0. */
static int check_details(const struct augment *augment, const struct config *config,
                         struct error *error)
{
    const struct {
        const char *name;
        bool is_used;
        const char *needs;
    } details[] = {
        {"augment.erase_scale", augment->erase > 0, "augment.erase"},
        {"augment.erase_ratio", augment->erase > 0, "augment.erase"},
        {"augment.mix_probability", augment_mixes(augment), "augment.mixup or augment.cutmix"},
    };

    for (size_t row = 0; row < COUNT_OF(details); row++) {
        if (!details[row].is_used && differs_from_default(config, details[row].name))
            return error_input(error,
                               "%s has an effect only with %s above 0; remove it, or pass %s=null",
                               details[row].name, details[row].needs, details[row].name);
    }
    return 0;
}

/* What size and resize resolve to for a table. */
static bool is_one_pixel(const struct config *config, const char *name)
{
    return config_has(config, name) && strcmp(config_text(config, name), "[1, 1]") == 0;
}

/* A run may have resolved a key without the user's doing. */
static int check_suits_table(const struct config *config, struct error *error)
{
    for (const struct config_key *key = augment_keys; key->name; key++) {
        if (!text_starts_with(key->name, "augment.mix") && !(key->traits & CONFIG_INHERITED) &&
            !((key->traits & CONFIG_AUTO) && is_one_pixel(config, key->name)) &&
            differs_from_default(config, key->name))
            return error_input(error,
                               "%s is for pictures, but the samples are rows of a table, to which "
                               "only mixup applies; remove it or, if they are flattened pictures, "
                               "set data.train.shape",
                               key->name);
    }
    return 0;
}

static int check_suits_data(const struct augment *augment, const struct config *config,
                            struct error *error)
{
    const struct sample_shape *stored = &augment->stored;

    if (!augment->encoded && sample_height(stored) == 1 && sample_width(stored) == 1)
        return check_suits_table(config, error);
    if (is_one_pixel(config, "augment.resize") && sample_height(stored) * sample_width(stored) != 1)
        return error_input(error, "augment.resize is [1, 1], as in the config of a run on a table; "
                                  "pass augment.size=null augment.resize=null");

    for (int kind = JITTER_SATURATION; kind <= JITTER_HUE; kind++) {
        if (augment->jitter[kind] > 0 && sample_channels(stored) != 3)
            return error_input(error,
                               "%s needs pictures of 3 channels, but these have %d; set it to 0",
                               jitter_keys[kind], sample_channels(stored));
    }
    return 0;
}

struct augment *augment_create(const struct config *config, uint64_t seed,
                               const struct sample_shape *stored, bool encoded, struct error *error)
{
    struct augment *augment = memory_allocate(1, sizeof *augment, error);

    if (!augment)
        return NULL;

    *augment =
        (struct augment){.seed = seed, .encoded = encoded, .stored = *stored, .shape = *stored};
    if (read_settings(augment, config, error) < 0 || check_details(augment, config, error) < 0 ||
        check_suits_data(augment, config, error) < 0) {
        augment_destroy(augment);
        return NULL;
    }
    return augment;
}

static int resolve_sides(struct config *config, const char *name, struct sides sides,
                         struct error *error)
{
    struct phrase list;

    snprintf(list.text, sizeof list.text, "[%d, %d]", sides.height, sides.width);
    return config_resolve(config, name, list.text, error);
}

static int resolve_keys(struct config *config, const struct augment *augment, bool is_deep,
                        struct error *error)
{
    if (resolve_sides(config, "augment.size", usual_size(augment), error) < 0 ||
        config_resolve(config, "augment.bits", depths[is_deep], error) < 0 ||
        config_resolve(config, "augment.orientation", orientations[ORIENTATION_ALL], error) < 0)
        return -1;
    if (strcmp(augment->crop->name, "stretch") == 0)
        return 0;
    return resolve_sides(config, "augment.resize", usual_resize(augment), error);
}

int augment_resolve(struct config *config, const struct sample_shape *stored, bool encoded,
                    bool is_deep, struct error *error)
{
    struct augment *augment = augment_create(config, 0, stored, encoded, error);
    const int result = augment ? resolve_keys(config, augment, is_deep, error) : -1;

    augment_destroy(augment);
    return result;
}

/* What is resolved has two sides, where users give one. */
int augment_prepare_override(struct config *config, const char *override, struct error *error)
{
    const struct config_key *key;
    const double *sides;

    if (!text_starts_with(override, "augment.size=") &&
        !text_starts_with(override, "augment.crop="))
        return 0;

    for (size_t i = 0; (key = config_key_at(config, i)); i++) {
        if (text_ends_with(key->name, "augment.resize") &&
            config_list(config, key->name, &sides) == 2 &&
            config_set(config, key->name, NULL, error) < 0)
            return -1;
    }
    return 0;
}

void augment_destroy(struct augment *augment)
{
    free(augment);
}

const struct sample_shape *augment_sample_shape(const struct augment *augment)
{
    return &augment->shape;
}
