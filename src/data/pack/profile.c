#include "data/pack/profile.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "cluster/watchdog.h"
#include "data/pack/numbering.h"
#include "data/pack/source_open.h"
#include "data/pack/spread.h"

#include <math.h>
#include <stdlib.h>

enum {
    GLANCE_ROWS = 1024 /* between looks at whether there is more to learn */
};

struct tally {
    struct spread spread;
    struct numbering numbering;
};

struct profile {
    struct source *source;
    int count; /* of columns, or of an image's channels */
    struct tally *tallies;
    bool *unwanted;
};

static const char *name_of(const struct profile *profile, int column)
{
    const struct name_list *names = &profile->source->columns;

    return names->count > 0 ? names->items[column] : "";
}

static enum column_kind kind_of(const struct profile *profile, int column)
{
    const struct column_types *types = &profile->source->types;

    return types->count > 0 ? types->items[column].kind : COLUMN_NUMBER;
}

static bool is_settled(const struct profile *profile)
{
    for (int i = 0; i < profile->count; i++) {
        const struct tally *tally = &profile->tallies[i];

        if (numbering_is_open(&tally->numbering) ||
            (profile->source->has_doubles && !spread_is_wide(&tally->spread)))
            return false;
    }
    return true;
}

static int add_sample(struct profile *profile, const struct source_sample *sample,
                      struct error *error)
{
    const double *values = sample->input;

    for (size_t i = 0; i < sample->size / sizeof *values; i++) {
        struct tally *tally = &profile->tallies[i % (size_t)profile->count];

        if (!isnan(values[i]))
            spread_add(&tally->spread, values[i]);
        if (numbering_is_open(&tally->numbering) &&
            numbering_add(&tally->numbering, values[i], error) < 0)
            return -1;
    }
    return 0;
}

static int read_all(struct profile *profile, struct error *error)
{
    const struct source *original = profile->source;
    struct source_options options = *original->options;
    struct source_sample sample;
    struct error ignored;
    int result = 0;

    options.quiet = true;
    struct source *source = source_open(original->path.text, SOURCE_INPUTS, &options, &ignored);
    if (source)
        source->encoding = INPUT_DOUBLES;
    if (source && original->types.count > 0)
        result = column_types_copy(&source->types, &original->types, error);

    for (int64_t row = 0; result == 0 && source && source_next(source, &sample, &ignored) > 0;
         row++) {
        result = add_sample(profile, &sample, error);
        if (row % GLANCE_ROWS > 1 && original->rank == 1)
            continue;
        watchdog_progress();
        if (is_settled(profile))
            break;
    }
    source_close(source);
    return result;
}

/* Release it even if this fails. */
static int profile_take(struct profile *profile, struct source *source, struct error *error)
{
    *profile = (struct profile){source, .count = source->extents[source->rank - 1]};
    profile->tallies = memory_allocate((size_t)profile->count, sizeof *profile->tallies, error);
    profile->unwanted = memory_allocate((size_t)profile->count, sizeof(bool), error);
    if (!profile->tallies || !profile->unwanted)
        return -1;

    for (int i = 0; source->rank == 1 && i < profile->count; i++) {
        if (kind_of(profile, i) == COLUMN_NUMBER)
            profile->tallies[i].numbering = numbering_begin(name_of(profile, i));
    }
    return read_all(profile, error);
}

static void profile_release(struct profile *profile)
{
    for (int i = 0; profile->tallies && i < profile->count; i++)
        numbering_release(&profile->tallies[i].numbering);
    free(profile->tallies);
    free(profile->unwanted);
}

static enum numbering_verdict judge(const struct profile *profile, int column)
{
    return numbering_judge(&profile->tallies[column].numbering);
}

static int refuse_counter(const struct profile *profile, int column, struct error *error)
{
    const char *name = name_of(profile, column);

    error_describe(error, STINT_BAD_INPUT,
                   "%s: the column '%s' counts the rows, and may be an input or only their "
                   "numbers; leave it out with --drop '%s', or keep it with --keep-row-numbers",
                   profile->source->path.text, name, name);
    for (int i = 0; i < profile->count; i++) {
        if (profile->unwanted[i] && name_of(profile, i)[0])
            error_append(error, " --drop '%s'", name_of(profile, i));
    }
    return -1;
}

/* These two return how many columns are unwanted, or -1. */

/* The only input is what the user means to learn from, whatever it looks like. */
static int mark_row_numbers(struct profile *profile, struct error *error)
{
    int marked = 0;
    int doubtful = -1;

    for (int i = 0; i < profile->count; i++) {
        const enum numbering_verdict verdict = judge(profile, i);

        profile->unwanted[i] = verdict == NUMBERING_PLAIN;
        marked += profile->unwanted[i];
        if (verdict == NUMBERING_DOUBTFUL && doubtful < 0)
            doubtful = i;
    }
    if (doubtful >= 0 && profile->count - marked > 1)
        return refuse_counter(profile, doubtful, error);
    return marked < profile->count ? marked : 0;
}

static bool matches_by_name(const struct source *source, struct profile_model model)
{
    return source->columns.count > 0 && model.columns->count > 0;
}

/* Without names, they must make up the surplus exactly. */
static int mark_surplus(struct profile *profile, struct profile_model model)
{
    const bool by_name = matches_by_name(profile->source, model);
    int marked = 0;

    for (int i = 0; i < profile->count; i++) {
        profile->unwanted[i] = by_name ? names_find(model.columns, name_of(profile, i)) < 0
                                       : judge(profile, i) == NUMBERING_PLAIN;
        marked += profile->unwanted[i];
    }
    return by_name || marked == profile->count - model.count ? marked : 0;
}

static void note_unwanted(const struct profile *profile, const char *reason)
{
    for (int i = 0; i < profile->count; i++) {
        const char *name = name_of(profile, i);

        if (profile->unwanted[i])
            log_note("%s: leaving out %s%s%s, which %s", profile->source->path.text,
                     name[0] ? "the column '" : "input ", name[0] ? name : text_count(i + 1).text,
                     name[0] ? "'" : "", reason);
    }
}

/* With those that the survey of a table's columns has found, and has said so of. */
static int leave_out(const struct profile *profile, bool has_marked, struct error *error)
{
    struct source *source = profile->source;
    int count = 0;

    for (int i = 0; i < profile->count; i++) {
        profile->unwanted[i] =
            (has_marked && profile->unwanted[i]) || (source->unwanted && source->unwanted[i]);
        count += profile->unwanted[i];

        if (!profile->unwanted[i] && (kind_of(profile, i) == COLUMN_DATE ||
                                      spread_needs_doubles(&profile->tallies[i].spread)))
            source->encoding = INPUT_DOUBLES;
    }
    if (count == profile->count)
        return error_input(error, "%s has no column left for the inputs; check its header",
                           source->path.text);
    return count > 0 ? source_leave_out(source, profile->unwanted, error) : 0;
}

int profile_for_packing(struct source *source, bool keeps_row_numbers, struct profile_model model,
                        struct error *error)
{
    struct profile profile;

    if (source->encoding != INPUT_FLOATS || (source->rank != 1 && !source->has_doubles))
        return 0;

    int marked = profile_take(&profile, source, error);
    if (marked == 0 && (!keeps_row_numbers || matches_by_name(source, model)))
        marked =
            model.count > 0 ? mark_surplus(&profile, model) : mark_row_numbers(&profile, error);

    if (marked > 0 && !source->options->quiet)
        note_unwanted(&profile, model.count > 0
                                    ? "the training set lacks"
                                    : "only numbers the rows; --keep-row-numbers keeps it");

    const int result = marked < 0 ? -1 : leave_out(&profile, marked > 0, error);
    profile_release(&profile);
    return result;
}
