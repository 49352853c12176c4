#include "track/grid.h"

#include "base/memory.h"
#include "data/image/codec.h"
#include "track/font.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* In pixels. */
enum {
    DOT = 2,
    LETTER_WIDTH = (FONT_WIDTH + 1) * DOT,
    LINE_HEIGHT = (FONT_HEIGHT + 2) * DOT,
    GAP = 12,
    FRAME = 3,
    PICTURE_SIDE = 128 /* at most, after a whole number of magnifications */
};

enum {
    MAX_LETTERS = 20, /* of a label */
    TITLE_LINES = 2
};

#define CAPTION "true label, then predicted"
#define PANELS_CAPTION "input, truth, prediction"

static const uint8_t INK[] = {32, 33, 36};
static const uint8_t RIGHT[] = {0, 102, 170};
static const uint8_t WRONG[] = {208, 32, 16};

struct canvas {
    uint8_t *pixels;
    int height;
    int width;
};

struct place {
    int top;
    int left;
};

static void fill(const struct canvas *canvas, struct place place, int height, int width,
                 const uint8_t *colour)
{
    for (int row = place.top; row < place.top + height; row++) {
        for (int column = place.left; column < MIN_OF(place.left + width, canvas->width); column++)
            memcpy(canvas->pixels + 3 * ((size_t)row * (size_t)canvas->width + (size_t)column),
                   colour, 3);
    }
}

static bool begins_character(char byte)
{
    return ((unsigned char)byte & 0xC0) != 0x80;
}

static int letters_in(const char *text)
{
    int count = 0;

    for (; *text; text++)
        count += begins_character(*text);
    return count;
}

static void draw_letter(const struct canvas *canvas, struct place place, char letter,
                        const uint8_t *colour)
{
    for (int row = 0; row < FONT_HEIGHT; row++) {
        for (int column = 0; column < FONT_WIDTH; column++) {
            if (font_has_dot((unsigned char)letter, row, column))
                fill(canvas, (struct place){place.top + row * DOT, place.left + column * DOT}, DOT,
                     DOT, colour);
        }
    }
}

/* Text of more than `room` letters ends in two dots. */
static void draw_text(const struct canvas *canvas, struct place place, const char *text, int room,
                      const uint8_t *colour)
{
    const int whole = letters_in(text) > room ? room - 2 : room;

    for (int drawn = 0; *text && drawn < room; text++) {
        if (!begins_character(*text))
            continue;
        draw_letter(canvas, place, (char)(drawn++ < whole ? *text : '.'), colour);
        place.left += LETTER_WIDTH;
    }
}

static void draw_picture(const struct canvas *canvas, struct place place,
                         const struct sample_sheet *sheet, size_t sample, int scale)
{
    const int channels = sheet->channels;
    const uint8_t *pixel =
        sheet->pixels + sample * (size_t)(sheet->height * sheet->width * channels);

    for (int row = 0; row < sheet->height; row++) {
        for (int column = 0; column < sheet->width; column++, pixel += channels)
            fill(canvas, (struct place){place.top + row * scale, place.left + column * scale},
                 scale, scale, (uint8_t[]){pixel[0], pixel[channels / 2], pixel[channels - 1]});
    }
}

static void draw_sample(const struct canvas *canvas, struct place place,
                        const struct sample_sheet *sheet, size_t sample, int scale)
{
    const struct sample_prediction *prediction = &sheet->predictions[sample];
    const int framed_height = sheet->height * scale + 2 * FRAME;

    if (prediction->wrong)
        fill(canvas, place, framed_height, sheet->width * scale + 2 * FRAME, WRONG);
    draw_picture(canvas, (struct place){place.top + FRAME, place.left + FRAME}, sheet, sample,
                 scale);

    place = (struct place){place.top + framed_height + 2 * DOT, place.left + FRAME};
    draw_text(canvas, place, prediction->truth, MAX_LETTERS, INK);
    place.top += sheet->has_panels ? 0 : LINE_HEIGHT;
    draw_text(canvas, place, prediction->predicted, MAX_LETTERS, prediction->wrong ? WRONG : RIGHT);
}

static int longest_label(const struct sample_sheet *sheet)
{
    int longest = 0;

    for (size_t i = 0; i < sheet->count; i++) {
        longest = MAX_OF(longest, letters_in(sheet->predictions[i].truth));
        longest = MAX_OF(longest, letters_in(sheet->predictions[i].predicted));
    }
    return MIN_OF(longest, MAX_LETTERS);
}

static int draw_sheet(struct grid *grid, const struct sample_sheet *sheet, int64_t step,
                      struct error *error)
{
    const int side = MAX_OF(sheet->height, sheet->width / (sheet->has_panels ? SAMPLES_PANELS : 1));
    const int scale = MAX_OF(1, PICTURE_SIDE / side);
    const int label_width = longest_label(sheet) * LETTER_WIDTH;
    const int cell_width = MAX_OF(sheet->width * scale, label_width) + 2 * FRAME + GAP;
    const int cell_height = sheet->height * scale + 2 * FRAME + 2 * LINE_HEIGHT + GAP;
    const int columns = (int)ceil(sqrt((double)sheet->count / (sheet->has_panels ? 2 : 1)));
    const int top = GAP + TITLE_LINES * LINE_HEIGHT + GAP / 2;
    struct canvas canvas = {
        .height = top + DIVIDE_UP((int)sheet->count, columns) * cell_height,
        .width = GAP + MAX_OF(columns * cell_width, (int)sizeof CAPTION * LETTER_WIDTH),
    };
    const int room = (canvas.width - GAP) / LETTER_WIDTH;
    const size_t size = 3 * (size_t)canvas.height * (size_t)canvas.width;
    struct byte_buffer png = {0};
    char title[160];

    canvas.pixels = memory_allocate(size, 1, error);
    if (!canvas.pixels)
        return -1;
    memset(canvas.pixels, 255, size);

    snprintf(title, sizeof title, "%.100s, step %" PRId64, sheet->name, step);
    draw_text(&canvas, (struct place){GAP, GAP}, title, room, INK);
    draw_text(&canvas, (struct place){GAP + LINE_HEIGHT, GAP},
              sheet->has_panels ? PANELS_CAPTION : CAPTION, room, INK);
    for (int i = 0; i < (int)sheet->count; i++)
        draw_sample(&canvas,
                    (struct place){top + i / columns * cell_height, GAP + i % columns * cell_width},
                    sheet, (size_t)i, scale);

    const int result =
        codec_png.encode(&(struct image){canvas.pixels, canvas.height, canvas.width, 3}, 0, &png,
                         &grid->png_size, error);
    grid->png = png.bytes;
    grid->height = canvas.height;
    grid->width = canvas.width;
    free(canvas.pixels);
    return result;
}

static int write_label_names(struct grid *grid, const struct sample_sheet *sheet,
                             struct error *error)
{
    size_t size;
    FILE *output = open_memstream(&grid->label_names, &size);

    if (!output)
        return error_failure(error, "out of memory");

    for (size_t i = 0; i < sheet->count; i++) {
        const struct sample_prediction *prediction = &sheet->predictions[i];

        fprintf(output, "sample %" PRId64 "%s%s: ", prediction->index,
                prediction->name[0] ? ", " : "", prediction->name);
        if (!sheet->has_panels)
            fprintf(output, "true %s, predicted ", prediction->truth);
        fputs(prediction->predicted, output);
        if (!isnan(prediction->probability))
            fprintf(output, " (%.0f%%)", 100 * prediction->probability);
        fputs(prediction->wrong ? ", wrong\n" : "\n", output);
    }
    return fclose(output) == 0 ? 0 : error_failure(error, "out of memory");
}

int grid_draw(struct grid *grid, const struct sample_sheet *sheet, int64_t step,
              struct error *error)
{
    *grid = (struct grid){0};
    if (sheet->pixels && sheet->count > 0 && draw_sheet(grid, sheet, step, error) < 0)
        return -1;
    return write_label_names(grid, sheet, error);
}

void grid_clear(struct grid *grid)
{
    free(grid->png);
    free(grid->label_names);
    *grid = (struct grid){0};
}
