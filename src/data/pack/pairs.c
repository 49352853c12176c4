#include "data/pack/pairs.h"

#include "base/memory.h"
#include "base/text.h"
#include "data/image/orientation.h"
#include "data/pack/pairing.h"
#include "data/raster/geometry.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool is_npy(const char *name)
{
    size_t stem;

    return raster_format_of_name(name, &stem) == RASTER_NPY;
}

static const char *mask_name(const struct pairs *pairs, size_t index)
{
    return pairs->masks.names.items[pairs->places[index]];
}

static int check_folders(const char *images, const char *masks, struct error *error)
{
    const char *const paths[] = {images, masks};
    struct stat found[2];

    for (int i = 0; i < 2; i++) {
        if (stat(paths[i], &found[i]) != 0)
            return error_input(error, "%s: %m", paths[i]);
        if (!S_ISDIR(found[i].st_mode))
            return error_input(error,
                               "%s is a file; --masks pairs a folder of images with a folder of "
                               "masks, each with a file for each sample",
                               paths[i]);
    }
    if (found[0].st_dev == found[1].st_dev && found[0].st_ino == found[1].st_ino)
        return error_input(error,
                           "%s holds both the images and the masks; move the masks to a "
                           "folder beside it",
                           images);
    return 0;
}

/* Fills the image's hint, and widens the set's rank and channels. A mask that has plain sides tells
 * which axes of a .npy file are the image's. */
static int describe_image(struct pairs *pairs, size_t index, struct error *error)
{
    struct raster_hint *hint = &pairs->hints[index];
    struct raster raster;
    struct error ignored;

    hint->rank = pairs->rank;
    if (is_npy(pairs->images.names.items[index])) {
        if (hint->channel_axis == RASTER_CHANNELS_OPEN &&
            raster_folder_describe(&pairs->masks, (size_t)pairs->places[index], hint, &raster,
                                   &ignored) == 0) {
            memcpy(hint->sides, raster.sides, sizeof hint->sides);
            raster_clear(&raster);
        }
        hint->channels = pairs->channels;
    }
    if (raster_folder_describe(&pairs->images, index, hint, &raster, error) < 0)
        return -1;

    pairs->rank = MAX_OF(pairs->rank, raster.rank);
    if (index == 0 || raster.channels == 3)
        pairs->channels = raster.channels;
    raster_clear(&raster);
    return 0;
}

int pairs_open(struct pairs *pairs, const char *images, const char *masks,
               enum raster_channel_axis channel_axis, struct error *error)
{
    bool has_npy = false;

    *pairs = (struct pairs){0};
    if (check_folders(images, masks, error) < 0 ||
        raster_folder_list(&pairs->images, images, error) < 0 ||
        raster_folder_list(&pairs->masks, masks, error) < 0)
        return -1;

    pairs->places = pairing_match(&pairs->images, &pairs->masks, error);
    pairs->count = pairs->images.names.count;
    pairs->hints =
        pairs->places ? memory_allocate(pairs->count, sizeof *pairs->hints, error) : NULL;
    if (!pairs->hints)
        return -1;

    for (size_t i = 0; i < pairs->count; i++) {
        has_npy |= is_npy(pairs->images.names.items[i]) || is_npy(mask_name(pairs, i));
        pairs->hints[i].channel_axis = channel_axis;
        if (describe_image(pairs, i, error) < 0)
            return -1;
    }
    if (channel_axis != RASTER_CHANNELS_OPEN && !has_npy)
        return error_input(error, "--channels is for .npy files, and %s holds none; leave it out",
                           images);
    return 0;
}

void pairs_clear(struct pairs *pairs)
{
    raster_folder_clear(&pairs->images);
    raster_folder_clear(&pairs->masks);
    free(pairs->places);
    free(pairs->hints);
}

static int read_image(const struct pairs *pairs, size_t index, bool wants_values, struct pair *pair,
                      struct error *error)
{
    const struct raster *image = &pair->image;
    struct raster_hint hint = pairs->hints[index];

    hint.rank = pairs->rank;
    hint.channels = pairs->channels;
    if ((wants_values ? raster_folder_read : raster_folder_describe)(&pairs->images, index, &hint,
                                                                     &pair->image, error) < 0)
        return -1;
    if (image->rank == pairs->rank && image->channels == pairs->channels)
        return 0;
    return error_input(error,
                       "%s is %d-D with %d channel%s, but other images are %d-D with %d; all must "
                       "be alike in that",
                       pair->image_path.text, image->rank, image->channels,
                       text_plural(image->channels), pairs->rank, pairs->channels);
}

/* Some programs draw masks on the upright picture, and some on its pixels as stored. If only the
 * image has an orientation tag, the mask's size has to tell which. */
static int settle_orientation(const struct pair *pair, struct raster_hint *hint,
                              struct error *error)
{
    struct raster_layout image;
    struct raster_layout mask;
    struct raster described;

    if (!geometry_layout(pair->image.geometry, &image) || image.orientation <= 1)
        return 0;
    if (raster_describe(&described, pair->mask_path.text, hint, error) < 0)
        return -1;

    const bool has_tag = !geometry_layout(described.geometry, &mask) || mask.orientation > 1;
    raster_clear(&described);
    if (has_tag || memcmp(mask.sides, image.sides, sizeof mask.sides) != 0)
        return 0;

    hint->orientation = image.orientation;
    if (memcmp(image.sides, pair->image.sides, sizeof image.sides) != 0)
        return 0;
    return error_input(error,
                       "%s has an orientation tag that turns or mirrors it, and %s has none, so "
                       "they may not line up; if the mask fits the picture as viewers show it, run "
                       "'mogrify -auto-orient' on the picture, and else 'exiftool -Orientation='",
                       pair->image_path.text, pair->mask_path.text);
}

int pairs_read(const struct pairs *pairs, size_t index, enum pair_parts parts, struct pair *pair,
               struct error *error)
{
    const struct raster_folder *images = &pairs->images;
    struct raster_hint hint = {.rank = pairs->rank,
                               .channel_axis = pairs->hints[index].channel_axis};

    pair->image = pair->mask = (struct raster){0};
    if (path_format(&pair->image_path, error, "%s/%s", images->root,
                    images->files.items[index * (size_t)images->files_each]) < 0 ||
        path_format(&pair->mask_path, error, "%s/%s", pairs->masks.root, mask_name(pairs, index)) <
            0 ||
        read_image(pairs, index, parts & PAIR_IMAGE, pair, error) < 0)
        return -1;

    memcpy(hint.sides, pair->image.sides, sizeof hint.sides);
    if (settle_orientation(pair, &hint, error) < 0 ||
        (parts & PAIR_LABELS ? raster_read_mask : raster_read)(&pair->mask, pair->mask_path.text,
                                                               &hint, error) < 0)
        return -1;

    if (raster_check_aligned(&pair->image, pair->image_path.text, &pair->mask, pair->mask_path.text,
                             error) < 0) {
        if (is_npy(pair->image_path.text) && hint.channel_axis == RASTER_CHANNELS_OPEN)
            error_append(error, ". If an axis holds channels, say --channels first or last");
        return -1;
    }
    pair->mask.rank = pairs->rank;
    return 0;
}

void pair_clear(struct pair *pair)
{
    raster_clear(&pair->image);
    raster_clear(&pair->mask);
}
