#include "data/pack/pairing.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/raster/geometry.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* What is taken off a name, as bits. */
enum {
    TRIM_SUFFIX = 1,
    TRIM_PREFIX = 2,
    TRIMS = 4
};

/* A file's name without its folders and its ending. */
struct stem {
    const char *text;
    size_t length;
};

static struct stem stem_of(const char *name)
{
    struct stem stem = {path_name(name)};

    raster_format_of_name(stem.text, &stem.length);
    return stem;
}

static bool is_separator(char letter)
{
    return letter && strchr("_-. ", letter);
}

/* It has no digit, so that different numbers never match, and ends with a word. */
static size_t shared_prefix(const struct name_list *names)
{
    const struct stem first = stem_of(names->items[0]);
    size_t length = MIN_OF(strcspn(first.text, "0123456789"), first.length);

    for (size_t i = 0; i < names->count; i++) {
        const struct stem other = stem_of(names->items[i]);

        while (length > 0 &&
               (length >= other.length || memcmp(first.text, other.text, length) != 0))
            length--;
    }
    while (length > 0 && !is_separator(first.text[length - 1]) &&
           !isdigit((unsigned char)first.text[length]))
        length--;
    return length;
}

/* It begins with a word, or is a case's only channel. */
static size_t shared_suffix(const struct name_list *names, size_t prefix)
{
    const struct stem first = stem_of(names->items[0]);
    const char *end = first.text + first.length;
    size_t length = first.length;

    for (size_t i = 0; i < names->count; i++) {
        const struct stem other = stem_of(names->items[i]);

        while (length > 0 &&
               (prefix + length >= other.length ||
                memcmp(end - length, other.text + other.length - length, length) != 0))
            length--;
    }
    for (; length > 1; length--) {
        const char *suffix = end - length;
        const bool starts_word = is_separator(suffix[0]) ? isalpha((unsigned char)suffix[1])
                                                         : isalpha((unsigned char)suffix[0]) &&
                                                               isdigit((unsigned char)suffix[-1]);

        if (starts_word || (length == strlen("_0000") && text_starts_with(suffix, "_0000")))
            return length;
    }
    return 0;
}

static int make_keys(const struct name_list *names, int trim, struct name_list *keys,
                     struct error *error)
{
    const size_t prefix = trim & TRIM_PREFIX ? shared_prefix(names) : 0;
    const size_t suffix = trim & TRIM_SUFFIX ? shared_suffix(names, prefix) : 0;

    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        const struct stem stem = stem_of(name);
        struct path key;

        if (path_format(&key, error, "%.*s%.*s", (int)(stem.text - name), name,
                        (int)(stem.length - prefix - suffix), stem.text + prefix) < 0 ||
            names_add(keys, key.text, error) < 0)
            return -1;
    }
    return 0;
}

/* Fills `places` by the least trimming that matches the most names, with -1 for the other names.
 * Returns how many match, or -1. */
static int64_t match_most(const struct name_list *images, const struct name_list *masks,
                          int64_t *places, struct error *error)
{
    struct name_list image_keys[TRIMS] = {0};
    struct name_list mask_keys[TRIMS] = {0};
    int64_t most = -1;
    int made = 0;

    while (made < TRIMS && make_keys(images, made, &image_keys[made], error) == 0 &&
           make_keys(masks, made, &mask_keys[made], error) == 0)
        made++;

    for (int way = 0; made == TRIMS && way < TRIMS * TRIMS && most < (int64_t)images->count;
         way++) {
        const struct name_list *wanted = &image_keys[way / TRIMS];
        int64_t found = 0;

        for (size_t i = 0; i < images->count; i++)
            found += names_find(&mask_keys[way % TRIMS], wanted->items[i]) >= 0;
        for (size_t i = 0; found > most && i < images->count; i++)
            places[i] = names_find(&mask_keys[way % TRIMS], wanted->items[i]);
        most = MAX_OF(most, found);
    }

    for (int trim = 0; trim < TRIMS; trim++) {
        names_clear(&image_keys[trim]);
        names_clear(&mask_keys[trim]);
    }
    return most;
}

static void append_unmatched(const struct name_list *names, const char *lack, const char *folder,
                             struct error *error)
{
    if (names->count == 0)
        return;
    error_append(error, "\n  %s has no %s for ", folder, lack);
    names_append_to_error(names, error);
}

static void refuse_unmatched(const struct raster_folder *images, const struct raster_folder *masks,
                             const int64_t *places, struct error *error)
{
    bool *taken = memory_allocate(masks->names.count, sizeof *taken, error);
    struct name_list lone_images = {0};
    struct name_list lone_masks = {0};
    int result = taken ? 0 : -1;

    for (size_t i = 0; result == 0 && i < images->names.count; i++) {
        if (places[i] < 0)
            result = names_add(&lone_images, images->names.items[i], error);
        else
            taken[places[i]] = true;
    }
    for (size_t i = 0; result == 0 && i < masks->names.count; i++)
        result = taken[i] ? 0 : names_add(&lone_masks, masks->names.items[i], error);

    if (result == 0) {
        error_describe(error, STINT_BAD_INPUT,
                       "each image needs a mask of the same name, and each mask an image; add, "
                       "rename or remove files:");
        append_unmatched(&lone_images, "mask", masks->root, error);
        append_unmatched(&lone_masks, "image", images->root, error);
    }
    names_clear(&lone_images);
    names_clear(&lone_masks);
    free(taken);
}

static void note_habit(const struct raster_folder *images, const char *mask)
{
    const char *image = images->files.items[0];
    const struct stem image_stem = stem_of(image);
    const struct stem mask_stem = stem_of(mask);

    if (images->files_each > 1)
        log_note("pairing %s to %s, as channels, with %s, and the others likewise", image,
                 images->files.items[images->files_each - 1], mask);
    else if (image_stem.length != mask_stem.length ||
             memcmp(image_stem.text, mask_stem.text, mask_stem.length) != 0)
        log_note("pairing %s with %s, and the others likewise", image, mask);
}

int64_t *pairing_match(struct raster_folder *images, const struct raster_folder *masks,
                       struct error *error)
{
    int64_t *places = memory_allocate(images->names.count, sizeof *places, error);

    if (!places)
        return NULL;

    int64_t matched = match_most(&images->names, &masks->names, places, error);
    if (matched == 0)
        matched = raster_folder_join_channels(images, 0, error) < 0
                      ? -1
                      : match_most(&images->names, &masks->names, places, error);

    if (matched == (int64_t)images->names.count && matched == (int64_t)masks->names.count) {
        note_habit(images, masks->names.items[places[0]]);
        return places;
    }
    if (matched >= 0)
        refuse_unmatched(images, masks, places, error);
    free(places);
    return NULL;
}
