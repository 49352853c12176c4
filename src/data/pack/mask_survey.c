#include "data/pack/mask_survey.h"

#include "base/memory.h"
#include "data/raster/geometry.h"
#include "data/raster/labels.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    BLOCK_VALUES = 1024,
    MAX_FLOAT_LABEL = 1 << 22, /* not far above it, every float32 is whole */
    MIN_BLURRED_VALUES = 3,
    MANY_THIN_VALUES = 64
};

/* How one value lies in a mask. */
struct usage {
    int64_t voxels;
    int64_t between; /* two opposite neighbours, of which one is lower and one higher */
    bool fills_square;
};

static void widen_block(const struct raster *mask, size_t first, size_t count, double *block)
{
    const struct number_format format = {.type = mask->type};

    number_convert(&format, (const uint8_t *)mask->values + first * number_bytes(mask->type), count,
                   NUMBER_F64, block);
}

/* Counts the values in the survey. Returns the traits that they show, as bits. */
static unsigned count_values(struct mask_survey *survey, const struct raster *mask)
{
    const size_t total = (size_t)(raster_voxels(mask) * mask->channels);
    const double most = number_is_whole(mask->type) ? INT32_MAX : MAX_FLOAT_LABEL;
    unsigned traits = 0;

    for (size_t first = 0; first < total; first += BLOCK_VALUES) {
        const size_t count = MIN_OF(total - first, BLOCK_VALUES);
        double block[BLOCK_VALUES];

        widen_block(mask, first, count, block);
        for (size_t i = 0; i < count; i++) {
            const double value = block[i];

            if (isnan(value)) {
                traits |= 1U << MASK_WITH_NAN;
            } else if (fabs(value) > most || value != (int32_t)value) {
                traits |= 1U << MASK_FRACTIONAL;
                survey->fractional++;
            } else if (value != 0) {
                traits |= 1U << (value == 1     ? MASK_OF_0_AND_1
                                 : value == 255 ? MASK_OF_0_AND_255
                                                : MASK_OF_OTHER_LABELS);
                survey->whole++;
            }
        }
    }
    return traits;
}

static int32_t *labels_of(const struct raster *mask, struct error *error)
{
    const size_t total = (size_t)raster_voxels(mask);
    int32_t *labels = memory_allocate(total, sizeof *labels, error);

    for (size_t first = 0; labels && first < total; first += BLOCK_VALUES) {
        const size_t count = MIN_OF(total - first, BLOCK_VALUES);
        double block[BLOCK_VALUES];

        widen_block(mask, first, count, block);
        for (size_t i = 0; i < count; i++)
            labels[first + i] = fabs(block[i]) <= INT32_MAX ? (int32_t)block[i] : 0;
    }
    return labels;
}

static bool lies_between(int32_t before, int32_t value, int32_t after)
{
    return MIN_OF(before, after) < value && value < MAX_OF(before, after);
}

/* Passes over the border of each slice, and over labels past `values`. */
static void find_usage(const int32_t *labels, const int64_t sides[3], struct usage *usage,
                       int32_t values)
{
    const int64_t width = sides[2];

    for (int64_t row = 0; row < sides[0] * sides[1]; row++) {
        if (row % sides[1] == 0 || row % sides[1] == sides[1] - 1)
            continue;
        for (const int32_t *at = labels + row * width + 1; at < labels + (row + 1) * width - 1;
             at++) {
            if (*at < 0 || *at >= values)
                continue;
            usage[*at].voxels++;
            usage[*at].between +=
                lies_between(at[-1], *at, at[1]) || lies_between(at[-width], *at, at[width]);
            usage[*at].fills_square |= at[1] == *at && at[width] == *at && at[width + 1] == *at;
        }
    }
}

/* A class fills a square of 2 x 2 somewhere. The greys that antialiasing or lossy compression adds
 * seldom do: they outnumber the classes, and lie on the slopes from one class to the next. */
static int is_blurred(const struct raster *mask, struct error *error)
{
    const int32_t values = mask->type == NUMBER_U8 ? UINT8_MAX + 1 : UINT16_MAX + 1;
    int32_t *labels = labels_of(mask, error);
    struct usage *usage = labels ? memory_allocate(values, sizeof *usage, error) : NULL;
    struct usage thin = {0};
    int64_t solid_voxels = 0;
    int solid_values = 0;
    int thin_values = 0;

    if (usage)
        find_usage(labels, mask->sides, usage, values);
    free(labels);
    if (!usage)
        return -1;

    for (int32_t value = 0; value < values; value++) {
        if (usage[value].fills_square) {
            solid_values++;
            solid_voxels += usage[value].voxels;
        } else if (usage[value].voxels > 0) {
            thin_values++;
            thin.voxels += usage[value].voxels;
            thin.between += usage[value].between;
        }
    }
    free(usage);
    return thin_values >= MIN_BLURRED_VALUES &&
           (thin_values > solid_values || thin_values > MANY_THIN_VALUES) &&
           ((2 * thin.between >= thin.voxels && thin.voxels < solid_voxels) ||
            thin_values > MAX_OF(MANY_THIN_VALUES, solid_values));
}

int mask_survey_add(struct mask_survey *survey, const struct raster *mask, const char *path,
                    struct error *error)
{
    const unsigned binary = 1U << MASK_OF_0_AND_1 | 1U << MASK_OF_0_AND_255;
    unsigned traits = count_values(survey, mask);
    struct raster_layout layout;

    if ((traits & binary) == binary)
        traits |= 1U << MASK_OF_OTHER_LABELS;
    if (mask->channels > 1)
        traits |= 1U << MASK_WITH_CHANNELS;
    if (geometry_layout(mask->geometry, &layout) && layout.format == RASTER_JPEG)
        traits |= 1U << MASK_JPEG;

    if ((traits & ~binary) == 1U << MASK_OF_OTHER_LABELS && !survey->first[MASK_BLURRED].text[0]) {
        const int blurred = is_blurred(mask, error);

        if (blurred < 0)
            return -1;
        traits |= (unsigned)blurred << MASK_BLURRED;
    }

    for (int trait = 0; trait < MASK_TRAITS; trait++) {
        if (traits >> trait & 1 && !survey->first[trait].text[0])
            snprintf(survey->first[trait].text, sizeof survey->first[trait].text, "%s", path);
    }
    return 0;
}

int mask_survey_decide(const struct mask_survey *survey, bool class_is_given,
                       enum target_kind *kind, struct error *error)
{
    static const char *const faults[MASK_TRAITS] = {
        [MASK_FRACTIONAL] = "has values that are not labels, such as the fractions that resizing "
                            "with interpolation leaves; resize masks by the nearest neighbour",
        [MASK_WITH_NAN] = "has NaN among its labels; give those places a label, and name that in "
                          "loss.ignore_index",
        [MASK_WITH_CHANNELS] = "has several channels, but a mask has one label at each place; save "
                               "the argmax of one-hot channels",
        [MASK_JPEG] = "is a JPEG file, whose lossy compression changes the labels; threshold it, "
                      "and save it as a PNG",
        [MASK_BLURRED] = "has values that occur only in thin lines or specks, as antialiased "
                         "edges, interpolation or an earlier JPEG leave them; threshold it, or "
                         "make it again without smoothing. If each value is a class, add "
                         "--target-kind class",
    };
    const struct path *first = survey->first;

    *kind = !class_is_given && survey->fractional > survey->whole ? TARGET_REAL : TARGET_CLASS;
    if (*kind == TARGET_REAL)
        return 0;

    for (int trait = 0; trait < MASK_TRAITS; trait++) {
        if (faults[trait] && first[trait].text[0] && !(trait == MASK_BLURRED && class_is_given))
            return error_input(error, "%s %s. If the masks are fields, use --target-kind real",
                               first[trait].text, faults[trait]);
    }
    if (first[MASK_OF_0_AND_1].text[0] && first[MASK_OF_0_AND_255].text[0] &&
        !first[MASK_OF_OTHER_LABELS].text[0] && !class_is_given)
        return error_input(error,
                           "%s has the labels 0 and 1, but %s has 0 and 255; save all masks in one "
                           "way or, if 1 and 255 do mean different things, add --target-kind class",
                           first[MASK_OF_0_AND_1].text, first[MASK_OF_0_AND_255].text);
    return 0;
}

int mask_narrow(struct raster *mask, struct error *error)
{
    if (mask->type == NUMBER_U8)
        return 0;

    int32_t *labels = labels_of(mask, error);
    if (!labels)
        return -1;

    free(mask->values);
    mask->values = labels_narrow(labels, (size_t)raster_voxels(mask), &mask->type, error);
    free(labels);
    return mask->values ? 0 : -1;
}
