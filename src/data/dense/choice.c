#include "data/dense/choice.h"

#include "data/dense/pattern.h"
#include "data/read/choose.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const name_keys[] = {"input", "target"};
static const char *const axes_keys[] = {"axes", "target_axes"};

bool dense_is_packed(hid_t file)
{
    return H5Aexists(file, "shards") > 0 && H5Aexists(file, "target_axes") > 0;
}

/* Whether the file has the first of the datasets. */
static bool is_there(hid_t file, const char *names)
{
    struct name_list items = {0};
    struct name_list matches = {0};
    struct error ignored;
    struct path name;
    const bool found = pattern_split(&items, names, &ignored) == 0 && items.count > 0 &&
                       pattern_match(&matches, file, items.items[0], &ignored) == 0 &&
                       matches.count > 0 &&
                       pattern_fill(&name, items.items[0], matches.items[0], &ignored) == 0 &&
                       h5_exists(file, name.text);

    names_clear(&matches);
    names_clear(&items);
    return found;
}

/* NULL if nothing says. The training set's names are no guide in its own files, where they lead to
 * its own samples, unless only inputs are wanted. */
static const char *said_name(const struct scan *scan, enum data_side side)
{
    const struct set_options *options = &scan->catalog->options;
    const struct set_schema *training = scan->catalog->schema;
    const char *given = side == DATA_INPUTS ? options->input : options->target;

    if (given)
        return given;
    if (dense_is_packed(scan->file))
        return side == DATA_INPUTS ? "/*/image" : "/*/mask";
    if (!training || (!options->no_targets && training->first_file &&
                      strcmp(scan->path, training->first_file) == 0))
        return NULL;

    const char *known = side == DATA_INPUTS ? training->options.input : training->options.target;
    return is_there(scan->file, known) ? known : NULL;
}

static int choose_names(struct dense_choice *choice, const struct scan *scan, bool has_window,
                        struct error *error)
{
    struct set_options options = scan->catalog->options;
    struct set_facts *facts = &scan->catalog->summary.facts;
    const char *names[] = {said_name(scan, DATA_INPUTS), said_name(scan, DATA_TARGETS)};
    const bool needs_target = !names[DATA_TARGETS] && !options.no_targets;
    struct set_facts guessed = {0};

    if (needs_target && !has_window && names[DATA_INPUTS] && strpbrk(names[DATA_INPUTS], "*,"))
        return error_input(error, "%s.target is not set; name the targets as %s.input does",
                           options.key, options.key);

    options.input = names[DATA_INPUTS];
    options.no_targets = !needs_target || has_window;
    options.axes = "";
    if ((!names[DATA_INPUTS] || !options.no_targets) &&
        choose_datasets(&guessed, scan->file, scan->path, &options, NULL, error) < 0)
        return -1;
    if (!names[DATA_INPUTS])
        names[DATA_INPUTS] = guessed.input;
    if (needs_target)
        names[DATA_TARGETS] = has_window ? names[DATA_INPUTS] : guessed.target;
    if (scan->catalog->options.no_targets)
        names[DATA_TARGETS] = "";

    snprintf(facts->input, sizeof facts->input, "%s", names[DATA_INPUTS]);
    snprintf(facts->target, sizeof facts->target, "%s", names[DATA_TARGETS]);
    for (int side = 0; side < DATA_SIDES; side++) {
        if (pattern_split(&choice->names[side], names[side], error) < 0)
            return -1;

        const size_t count = choice->names[side].count;
        if (count > DENSE_MAX_STACKED ||
            (count == 0 && (side == DATA_INPUTS || !scan->catalog->options.no_targets)))
            return error_input(error, "%s.%s names %zu datasets; name from 1 to %d", options.key,
                               name_keys[side], count, DENSE_MAX_STACKED);
    }
    return 0;
}

/* The caller frees the text, which is empty if nothing says. */
static char *said_axes(const struct scan *scan, enum data_side side, struct error *error)
{
    const struct set_options *options = &scan->catalog->options;
    const struct set_schema *training = scan->catalog->schema;

    if (dense_is_packed(scan->file))
        return h5_get_text(scan->file, axes_keys[side], error);

    const char *given = side == DATA_INPUTS ? options->axes : options->target_axes;
    if (!given && !options->axes && training)
        given = side == DATA_INPUTS ? training->options.axes : training->options.target_axes;
    return text_format(error, "%s", given ? given : "");
}

static int choose_axes(struct dense_choice *choice, const struct scan *scan, enum data_side side,
                       struct error *error)
{
    const char *key = scan->catalog->options.key;
    const size_t count = choice->names[side].count;
    struct name_list items = {0};
    char *text = said_axes(scan, side, error);
    int result = text ? pattern_split(&items, text, error) : -1;

    if (result == 0 && items.count == 0 && side == DATA_INPUTS)
        result = error_input(error, "%s.axes is not set; name the axes of %s, such as NHW or DHW",
                             key, scan->path);
    if (result == 0 && items.count > 1 && count > 0 && items.count != count)
        result = error_input(error,
                             "%s.%s has %zu items for %zu dataset%s; give one for all, such as "
                             "NHW, or one for each",
                             key, axes_keys[side], items.count, count, text_plural((int64_t)count));

    for (size_t i = 0; result == 0 && items.count > 0 && i < count; i++) {
        result = axes_parse(&choice->axes[side][i], items.items[i % items.count], error);
        if (result < 0)
            error_prepend(error, "%s.%s: ", key, axes_keys[side]);
    }
    choice->has_target_axes = side == DATA_TARGETS && items.count > 0;
    names_clear(&items);
    free(text);
    return result;
}

static bool changes(const struct dense_choice *choice, size_t input)
{
    return axes_find(&choice->axes[DATA_INPUTS][input], AXIS_T) >= 0;
}

/* Of a series that predicts itself, the datasets without T are only inputs. */
static int drop_constant_targets(struct dense_choice *choice, struct set_facts *facts,
                                 struct error *error)
{
    const struct name_list *inputs = &choice->names[DATA_INPUTS];
    struct name_list *targets = &choice->names[DATA_TARGETS];
    size_t changing = 0;

    for (size_t i = 0; i < inputs->count; i++)
        changing += changes(choice, i);
    if (changing == 0 || changing == inputs->count || strcmp(facts->input, facts->target) != 0)
        return 0;

    names_clear(targets);
    facts->target[0] = '\0';
    for (size_t i = 0; i < inputs->count; i++) {
        const size_t used = strlen(facts->target);

        if (!changes(choice, i))
            continue;
        snprintf(facts->target + used, sizeof facts->target - used, "%s%s", used > 0 ? ", " : "",
                 inputs->items[i]);
        if (names_add(targets, inputs->items[i], error) < 0)
            return -1;
    }
    return 0;
}

static void match_targets_to_inputs(struct dense_choice *choice, bool has_window)
{
    struct name_list *inputs = &choice->names[DATA_INPUTS];
    struct name_list *targets = &choice->names[DATA_TARGETS];

    choice->predicts_itself = true;
    for (size_t i = 0; i < inputs->count; i++)
        choice->predicts_itself &=
            names_find(targets, inputs->items[i]) >= 0 || (has_window && !changes(choice, i));
    for (size_t i = 0; i < targets->count; i++) {
        const int64_t input = names_find(inputs, targets->items[i]);

        choice->predicts_itself &= input >= 0;
        if (input >= 0 && !choice->has_target_axes)
            choice->axes[DATA_TARGETS][i] = choice->axes[DATA_INPUTS][input];
    }
}

int dense_choose(struct dense_choice *choice, const struct scan *scan, bool has_window,
                 struct error *error)
{
    const struct set_options *options = &scan->catalog->options;

    if (options->shape_rank > 0 || options->channels != CHANNELS_AUTO)
        return error_input(error, "the axes say how %s is stored; remove %s.shape and %s.channels",
                           options->path, options->key, options->key);
    if (dense_is_packed(scan->file) && (options->axes || options->target_axes))
        return error_input(error, "the shards of %s know their axes; remove %s.%s", options->path,
                           options->key, axes_keys[!options->axes]);

    /* A series needs no target, so the lack of a window is the fault to name. */
    const bool is_series = has_window || (options->axes && strpbrk(options->axes, "Tt"));
    if (choose_names(choice, scan, is_series, error) < 0 ||
        choose_axes(choice, scan, DATA_INPUTS, error) < 0 ||
        drop_constant_targets(choice, &scan->catalog->summary.facts, error) < 0 ||
        choose_axes(choice, scan, DATA_TARGETS, error) < 0)
        return -1;
    match_targets_to_inputs(choice, has_window);
    return 0;
}

void dense_choice_release(struct dense_choice *choice)
{
    names_clear(&choice->names[DATA_INPUTS]);
    names_clear(&choice->names[DATA_TARGETS]);
}
