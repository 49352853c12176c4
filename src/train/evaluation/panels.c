#include "train/evaluation/panels.h"

#include "data/label_names.h"
#include "train/evaluation/builtin_metrics.h"

#include <math.h>
#include <stdlib.h>

enum {
    SIGNAL_HEIGHT = 48
};

enum panel {
    PANEL_INPUT,
    PANEL_TRUTH,
    PANEL_PREDICTION
};

struct range {
    double least;
    double most;
};

struct drawing {
    const struct shown_patch *patch;
    int height;
    int width; /* of one panel */
    uint8_t *pixels;
    struct range ranges[2]; /* of the input, and of the truth, which the prediction shares */
};

static const uint8_t UNKNOWN[] = {128, 128, 128};
static const uint8_t INK[] = {32, 33, 36};

void panels_size(struct sample_sheet *sheet, const struct sample_shape *shape)
{
    const int64_t longest =
        MAX_OF(MAX_OF(sample_height(shape), sample_width(shape)), SAMPLES_MAX_SIDE);
    const int width = (int)MAX_OF((int64_t)sample_width(shape) * SAMPLES_MAX_SIDE / longest, 1);

    sheet->has_panels = true;
    sheet->channels = 3;
    sheet->width = SAMPLES_PANELS * width + (SAMPLES_PANELS - 1) * SAMPLES_PANEL_GAP;
    sheet->height =
        sample_height(shape) == 1
            ? SIGNAL_HEIGHT
            : (int)MAX_OF((int64_t)sample_height(shape) * SAMPLES_MAX_SIDE / longest, 1);
}

/* The place of the patch that a pixel of a panel shows. */
static int64_t place_at(const struct drawing *drawing, int row, int column)
{
    const struct sample_shape *shape = drawing->patch->shape;
    const int64_t height = sample_height(shape);
    const int64_t width = sample_width(shape);

    return (sample_depth(shape) / 2 * height + (2 * row + 1) * height / 2 / drawing->height) *
               width +
           (2 * column + 1) * width / 2 / drawing->width;
}

/* Of the first channel, or a class; NaN where there is none. */
static double value_at(const struct shown_patch *patch, enum panel panel, int64_t place)
{
    const int outputs = patch->shape->outputs;

    if (panel == PANEL_INPUT)
        return patch->input[place * sample_channels(patch->shape)];
    if (patch->shape->target != TARGET_CLASS)
        return (panel == PANEL_TRUTH ? (const float *)patch->target
                                     : patch->outputs)[place * outputs];

    const int class = panel == PANEL_TRUTH
                          ? ((const int32_t *)patch->target)[place]
                          : outputs_class(patch->outputs + place * outputs, outputs);
    return class < 0 ? (double)NAN : class;
}

static bool is_colour(const struct shown_patch *patch)
{
    return sample_channels(patch->shape) == 3 && sample_height(patch->shape) > 1;
}

static struct range range_of(const struct drawing *drawing, enum panel panel)
{
    const struct shown_patch *patch = drawing->patch;
    struct range range = {INFINITY, -INFINITY};

    if (panel == PANEL_TRUTH && patch->shape->target == TARGET_CLASS)
        return (struct range){0, patch->shape->outputs - 1};

    for (int i = 0; i < drawing->height * drawing->width; i++) {
        const int64_t place = place_at(drawing, i / drawing->width, i % drawing->width);

        for (int channel = 0; channel < (panel == PANEL_INPUT && is_colour(patch) ? 3 : 1);
             channel++) {
            const double value =
                channel > 0 ? patch->input[3 * place + channel] : value_at(patch, panel, place);

            range = (struct range){fmin(range.least, value), fmax(range.most, value)};
        }
    }
    return range;
}

static double share_of(struct range range, double value)
{
    return range.most > range.least
               ? fmin(fmax((value - range.least) / (range.most - range.least), 0), 1)
               : 0.5;
}

/* From dark blue through green to yellow, rising in brightness. */
static void paint_value(uint8_t *pixel, double share)
{
    static const double stops[][3] = {{50, 10, 100}, {30, 140, 140}, {250, 230, 40}};
    const int first = share >= 0.5;
    const double along = 2 * share - first;

    for (int i = 0; i < 3; i++)
        pixel[i] =
            (uint8_t)lrint(stops[first][i] + along * (stops[first + 1][i] - stops[first][i]));
}

/* The background is black, and neighbouring classes lie far apart on the colour circle. */
static void paint_class(uint8_t *pixel, int class)
{
    const double hue = 0.5 + 2.39996 * (class - 1);

    for (int i = 0; i < 3; i++)
        pixel[i] = class == 0 ? 0 : (uint8_t)lrint(150 + 105 * cos(hue - 2 * M_PI / 3 * i));
}

static uint8_t *pixel_at(const struct drawing *drawing, enum panel panel, int row, int column)
{
    const int step = drawing->width + SAMPLES_PANEL_GAP;
    const int pitch = SAMPLES_PANELS * step - SAMPLES_PANEL_GAP;

    return drawing->pixels + (ptrdiff_t)3 * (row * pitch + (int)panel * step + column);
}

static void paint_slice(const struct drawing *drawing, enum panel panel)
{
    const struct shown_patch *patch = drawing->patch;
    const struct range range = drawing->ranges[panel != PANEL_INPUT];

    for (int i = 0; i < drawing->height * drawing->width; i++) {
        const int64_t place = place_at(drawing, i / drawing->width, i % drawing->width);
        const double value = value_at(patch, panel, place);
        uint8_t *pixel = pixel_at(drawing, panel, i / drawing->width, i % drawing->width);

        for (int channel = 0; panel == PANEL_INPUT && channel < 3; channel++)
            pixel[channel] = (uint8_t)lrint(
                UINT8_MAX *
                share_of(range, is_colour(patch) ? patch->input[3 * place + channel] : value));
        if (panel == PANEL_INPUT)
            continue;
        if (!isfinite(value))
            memcpy(pixel, UNKNOWN, sizeof UNKNOWN);
        else if (patch->shape->target == TARGET_CLASS)
            paint_class(pixel, (int)value);
        else
            paint_value(pixel, share_of(range, value));
    }
}

static void paint_curve(const struct drawing *drawing, enum panel panel)
{
    const struct range range = drawing->ranges[panel != PANEL_INPUT];

    for (int column = 0, last = -1; column < drawing->width; column++) {
        const double value = value_at(drawing->patch, panel, place_at(drawing, 0, column));
        const int row = isfinite(value)
                            ? 1 + (int)lrint((1 - share_of(range, value)) * (drawing->height - 3))
                            : -1;

        last = last < 0 ? row : last;
        for (int between = MIN_OF(row, last); row >= 0 && between <= MAX_OF(row, last); between++)
            memcpy(pixel_at(drawing, panel, between, column), INK, sizeof INK);
        last = row;
    }
}

void panels_draw(const struct sample_sheet *sheet, const struct shown_patch *patch, uint8_t *pixels)
{
    struct drawing drawing = {
        patch, sheet->height,
        (sheet->width + SAMPLES_PANEL_GAP) / SAMPLES_PANELS - SAMPLES_PANEL_GAP, pixels};

    drawing.ranges[0] = range_of(&drawing, PANEL_INPUT);
    drawing.ranges[1] = range_of(&drawing, PANEL_TRUTH);
    memset(pixels, UINT8_MAX, 3 * (size_t)sheet->height * (size_t)sheet->width);
    for (enum panel panel = PANEL_INPUT; panel <= PANEL_PREDICTION; panel++)
        (sample_height(patch->shape) == 1 ? paint_curve : paint_slice)(&drawing, panel);
}

char *panels_caption(const struct shown_patch *patch, const struct data_statistics *statistics,
                     struct error *error)
{
    const struct sample_shape *shape = patch->shape;
    const bool is_mask = shape->target == TARGET_CLASS;
    const struct metric_setup setup = {.shape = shape, .statistics = statistics};
    const struct builtin_metric *kind = dense_metrics;
    double values[3 + 2 * MAX_LISTED_OUTPUTS];

    while (kind->targets != sample_public_targets(shape))
        kind++;

    double *state = memory_allocate(kind->numbers * (size_t)shape->outputs, sizeof *state, error);
    if (!state)
        return NULL;

    kind->update(state, &setup,
                 &(struct scored_sample){.outputs = patch->outputs,
                                         .target = patch->target,
                                         .places = field_places(&shape->fields[FIELD_TARGET])});
    kind->result(state, &setup, values);
    free(state);
    return is_mask ? text_format(error, "Dice %.3f", values[0])
                   : text_format(error, "RMSE %.3g", values[1]);
}
