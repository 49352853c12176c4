#include "data/dense/patch.h"

#include "base/random.h"
#include "data/dense/measure.h"
#include "data/dense/warp.h"

#include <math.h>
#include <stdlib.h>

static const int64_t *sides_of(const struct dense_set *set, int64_t sample)
{
    return dense_index_find(&set->store->index, sample).block->sides;
}

static struct warp middle_warp(const struct dense_set *set, int64_t sample)
{
    struct warp warp = {0};

    for (int side = 0; side < SPATIAL_AXES; side++) {
        warp.sides[side] = warp.box.sides[side] = set->store->patch[side];
        warp.sample_sides[side] = sides_of(set, sample)[side];
        warp.box.start[side] = (warp.sample_sides[side] - warp.sides[side]) / 2;
    }
    return warp;
}

/* The place that a patch is centred on, or -1. */
static int64_t draw_centre(const struct dense_store *store, int64_t sample,
                           struct random_stream *random)
{
    const bool seeks = random_uniform(random) < store->settings.foreground && store->points;

    return points_draw(seeks ? dense_points(store, sample) : NULL,
                       seeks ? dense_point_count(dense_index_find(&store->index, sample).block) : 0,
                       random);
}

/* Each number is drawn whether or not it is used, so that one key does not change what another
 * does. */
static struct warp draw_warp(const struct dense_set *set, int64_t sample,
                             struct random_stream *random)
{
    const struct dense_store *store = set->store;
    const struct dense_settings *settings = &store->settings;
    int64_t point = draw_centre(store, sample, random);
    const uint64_t turns = random_below(random, 4) * settings->turns;
    const double zoom =
        settings->zoom[0] * pow(settings->zoom[1] / settings->zoom[0], random_uniform(random));
    struct warp warp = middle_warp(set, sample);

    warp.transposes = turns % 2 == 1;
    warp.flips[1] = turns >= 2;
    warp.flips[2] = turns == 1 || turns == 2;
    for (int side = SPATIAL_AXES - 1; side >= 0; side--) {
        const int64_t length = warp.sample_sides[side];
        const int64_t wanted = warp.sides[warp.transposes && side > 0 ? SPATIAL_AXES - side : side];
        const int64_t size = wanted == 1 ? 1 : MAX_OF(llround((double)wanted / zoom), 1);
        const int64_t least = MIN_OF(length - size, 0);
        const int64_t most = MAX_OF(length - size, 0);

        warp.flips[side] ^= random_below(random, 2) && settings->flips[side];
        warp.box.sides[side] = size;
        warp.box.start[side] = least + (int64_t)random_below(random, (uint64_t)(most - least + 1));
        if (point >= 0) {
            warp.box.start[side] = MIN_OF(MAX_OF(point % length - size / 2, least), most);
            point /= length;
        }
    }
    return warp;
}

void patch_number_classes(const struct dense_store *store, void *labels, int64_t places)
{
    for (char *at = labels; at < (char *)labels + places * sizeof(float); at += sizeof(float)) {
        float label;

        memcpy(&label, at, sizeof label);

        const int32_t class = dense_class_of(store, label);
        memcpy(at, &class, sizeof class);
    }
}

static bool only_cuts(const struct warp *warp, const struct region *region)
{
    return memcmp(region, &warp->box, sizeof *region) == 0 &&
           memcmp(region->sides, warp->sides, sizeof warp->sides) == 0 && !warp->transposes &&
           !warp->flips[0] && !warp->flips[1] && !warp->flips[2];
}

/* Missing inputs take the means in `scales`, unless that is NULL. */
static int read_warped(const struct dense_set *set, int64_t sample, enum data_side side,
                       const struct warp *warp, const struct channel_scale *scales, float *to,
                       struct error *error)
{
    const struct region region = warp_region(warp);
    const int64_t places = sides_places(region.sides);
    const int channels = set->store->index.form.channels[side];
    const bool are_labels = side == DATA_TARGETS && set->set.facts->shape.target == TARGET_CLASS;
    float *from = only_cuts(warp, &region)
                      ? to
                      : memory_allocate((size_t)(places * channels), sizeof *from, error);
    int result = from ? dense_read_region(&set->reader, sample, side, &region, from, error) : -1;

    if (result == 0 && !are_labels)
        result = dense_check(set, sample, side, from, places, error);
    if (result == 0 && scales)
        values_fill(from, places, channels, scales);
    if (from != to) {
        result = result == 0 ? warp_apply(warp, from, channels, are_labels, to, error) : -1;
        free(from);
    }
    if (result == 0 && are_labels)
        patch_number_classes(set->store, to, sides_places(warp->sides));
    return result;
}

static int read_target(const struct dense_set *set, int64_t sample, const struct warp *warp,
                       void *target, struct error *error)
{
    static const struct warp one_place = {{1, 1, 1}, {1, 1, 1}, {{0}, {1, 1, 1}}};

    if (!set->set.options->no_targets)
        return read_warped(set, sample, DATA_TARGETS,
                           set->store->index.form.is_dense ? warp : &one_place, NULL, target,
                           error);
    memset(target, 0, sample_target_bytes(&set->set.facts->shape));
    return 0;
}

int patch_read_middle(const struct dense_set *set, int64_t sample, float *input, void *target,
                      struct error *error)
{
    const struct warp warp = middle_warp(set, sample);

    if (input && read_warped(set, sample, DATA_INPUTS, &warp, NULL, input, error) < 0)
        return -1;
    return target ? read_target(set, sample, &warp, target, error) : 0;
}

static float draw_factor(double distance, struct random_stream *random)
{
    const double least = fmax(1 - distance, 0);

    return (float)(least + (1 + distance - least) * random_uniform(random));
}

/* The NaNs past the sample stay. */
static void change_intensity(const struct dense_settings *settings, float *values, int64_t places,
                             int channels, const struct channel_scale *scales,
                             struct random_stream *random)
{
    const float brightness = draw_factor(settings->brightness, random);
    const float contrast = draw_factor(settings->contrast, random);
    const float noise = (float)(settings->noise * random_uniform(random));

    for (int channel = 0; channel < channels; channel++) {
        const float spread = data_ignores(scales[channel].std) ? 0 : noise * scales[channel].std;
        struct moments moments = {0};

        for (int64_t i = channel; contrast != 1 && i < places * channels; i += channels) {
            if (!isnan(values[i]))
                moments_add_one(&moments, values[i]);
        }

        const float mean = contrast != 1 ? (float)moments_mean(&moments) : 0;
        for (int64_t i = channel; i < places * channels; i += channels)
            values[i] = brightness * (mean + contrast * (values[i] - mean)) +
                        (spread > 0 ? spread * (float)random_normal(random) : 0);
    }
}

static int find_scales(const struct dense_set *set, const struct set_request *request,
                       struct channel_scale *scales, struct error *error)
{
    const struct dense_store *store = set->store;
    const int channels = store->index.form.channels[DATA_INPUTS];

    if (!store->settings.by_sample)
        scales_from_statistics(scales, request->statistics, channels);
    else if (store->scales)
        memcpy(scales, store->scales + request->sample * channels,
               (size_t)channels * sizeof *scales);
    else
        return dense_measure_scales(set, request->sample, scales, error);
    return 0;
}

int patch_deliver(struct set *set, const struct set_request *request, void *input, void *target,
                  struct error *error)
{
    const struct dense_set *dense = dense_of(set);
    const struct dense_settings *settings = &dense->store->settings;
    const int channels = dense->store->index.form.channels[DATA_INPUTS];
    const int64_t places = sides_places(dense->store->patch);
    const bool is_random = request->epoch >= 0;
    struct random_stream random = random_stream(settings->seed, RANDOM_PATCHES,
                                                (uint64_t)request->epoch, (uint64_t)request->draw);
    const struct warp warp = is_random ? draw_warp(dense, request->sample, &random)
                                       : middle_warp(dense, request->sample);
    struct channel_scale *scales = memory_allocate((size_t)channels, sizeof *scales, error);
    const bool is_read =
        scales && find_scales(dense, request, scales, error) == 0 &&
        read_warped(dense, request->sample, DATA_INPUTS, &warp, scales, input, error) == 0;

    if (is_read) {
        if (is_random && settings->brightness + settings->contrast + settings->noise > 0)
            change_intensity(settings, input, places, channels, scales, &random);
        values_fill(input, places, channels, scales);
        if (settings->by_sample)
            values_standardize(input, places, channels, scales);
    }
    free(scales);
    if (!is_read)
        return -1;
    return target ? read_target(dense, request->sample, &warp, target, error) : 0;
}
