#include "data/dense/series.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* Shares of each series' steps, between which it is held out. Both are 0 for nothing. */
struct stretch {
    double from;
    double to;
};

static int64_t window_span(const struct dense_index *index)
{
    const struct series_window *window = &index->window;

    if (index->form.step_channels[DATA_TARGETS] == 0)
        return window->input;
    return MAX_OF(window->input, (int64_t)window->input + window->lead + window->target - 1);
}

static int64_t windows_in(const struct dense_index *index, int64_t steps)
{
    if (index->window.input == 0)
        return 1;
    return steps < window_span(index) ? 0 : (steps - window_span(index)) / index->window.stride + 1;
}

static struct stretch held_stretch(const struct dense_index *index)
{
    const struct set_options *options = &index->catalog.options;
    const struct config *config = options->config;
    double series = 0;
    double windows = 0;

    if (!options->is_split || index->window.input == 0 || config_has(config, "data.split.group"))
        return (struct stretch){0};

    for (size_t i = 0; i < index->block_count; i++) {
        const int64_t own = windows_in(index, index->blocks[i].steps);

        series += own > 0 ? (double)index->blocks[i].series : 0;
        windows += (double)index->blocks[i].series * (double)own;
    }

    const double folds = (double)config_integer(config, "data.split.folds");
    const double fold = (double)config_integer(config, "data.split.fold");
    const double val = config_real(config, "data.split.val");
    const double share = folds > 0 ? 1 / folds : val < 1 ? val : val / windows;

    if (share * series >= 1 - 1e-9)
        return (struct stretch){0};
    if (folds > 0)
        return (struct stretch){fold / folds, (fold + 1) / folds};
    return (struct stretch){1 - share, 1};
}

/* The steps before, in and after the stretch are pieces 0, 1 and 2. A number of samples in
 * data.split.val is one of windows, and a fraction is one of steps. */
static struct dense_block piece_of(const struct dense_index *index, struct dense_block block,
                                   struct stretch held, int piece)
{
    const int64_t steps = block.steps;
    int64_t ends[] = {0, llround(held.from * (double)steps), llround(held.to * (double)steps),
                      steps};

    if (held.to > 0 && config_real(index->catalog.options.config, "data.split.val") >= 1) {
        const int64_t windows = llround((1 - held.from) * (double)windows_in(index, steps));

        ends[1] = windows == 0 ? steps
                               : steps - window_span(index) - (windows - 1) * index->window.stride;
    }
    block.first_step = ends[piece];
    block.steps = ends[piece + 1] - ends[piece];
    block.windows = block.steps > 0 ? windows_in(index, block.steps) : 0;
    return block;
}

static int check_counts(const struct dense_index *index, bool cuts, struct error *error)
{
    const struct set_facts *facts = &index->catalog.summary.facts;
    const char *path = index->catalog.options.path;

    if (facts->samples > (int64_t)1 << 40)
        return error_input(error, "%s is past the limit of 2^40 samples", path);
    if (facts->samples == 0 && !cuts)
        return error_input(error,
                           "%s has no series of the %" PRId64 " steps that a window takes; lower "
                           "data.window.input, or check which axis is T",
                           path, window_span(index));
    if (cuts && (facts->held_samples == 0 || facts->held_samples == facts->samples))
        return error_input(error,
                           "data.split cuts the series of %s so that the steps that are %s are "
                           "fewer than the %" PRId64 " of one window; hold %s out",
                           path, facts->held_samples == 0 ? "held out" : "left", window_span(index),
                           facts->held_samples == 0 ? "more" : "less");
    return 0;
}

int series_cut(struct dense_index *index, struct error *error)
{
    struct set_facts *facts = &index->catalog.summary.facts;
    const struct stretch held = held_stretch(index);
    struct dense_block *blocks =
        memory_allocate((held.to > 0 ? 3 : 1) * index->block_count, sizeof *blocks, error);
    size_t count = 0;

    if (!blocks)
        return -1;

    facts->samples = 0;
    for (int is_held = 0; is_held < 2; is_held++) {
        for (size_t i = 0; i < index->block_count; i++) {
            for (int piece = is_held; piece < 3; piece += 2) {
                struct dense_block block = piece_of(index, index->blocks[i], held, piece);

                if (block_samples(&block) == 0)
                    continue;
                block.first = facts->samples;
                facts->samples += block_samples(&block);
                facts->held_samples += is_held ? block_samples(&block) : 0;
                blocks[count++] = block;
            }
        }
    }

    free(index->blocks);
    index->blocks = blocks;
    index->block_count = count;
    facts->has_series = index->window.input > 0;
    return check_counts(index, held.to > 0, error);
}
