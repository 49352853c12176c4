#include "data/pack/profile.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "cluster/watchdog.h"
#include "data/pack/spread.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <xxhash.h>

enum {
    LEAST_ROWS = 20,   /* in which a run of whole numbers is no chance */
    GLANCE_ROWS = 1024 /* between looks at whether there is more to learn */
};

/* How much a column looks like row numbers. */
enum likeness {
    UNLIKE,
    MAY_BE_IDS,  /* whole numbers that may all differ */
    NAMED_IDS,   /* and its name says that they are ids */
    CONSECUTIVE, /* each number of a range once, in any order */
};

struct tally {
    struct spread spread;
    bool is_no_id; /* it has a fraction, or a value twice running */
    double previous;
    uint64_t hashes; /* their sum, which does not depend on the order */
};

struct profile {
    struct source *source;
    int count; /* of columns, or of an image's channels */
    int64_t rows;
    struct tally *tallies;
    bool *unwanted;
};

static uint64_t hash_of(int64_t number)
{
    return XXH3_64bits(&number, sizeof number);
}

static void add_value(struct tally *tally, double value)
{
    if (!tally->is_no_id)
        tally->is_no_id = value != floor(value) || fabs(value) > 0x1p62 ||
                          (tally->spread.has_values && value == tally->previous);
    if (!tally->is_no_id)
        tally->hashes += hash_of((int64_t)value);
    tally->previous = value;
    spread_add(&tally->spread, value);
}

static bool is_settled(const struct profile *profile)
{
    for (int i = 0; i < profile->count; i++) {
        const struct tally *tally = &profile->tallies[i];

        if (!tally->is_no_id || (profile->source->has_doubles && !spread_is_wide(&tally->spread)))
            return false;
    }
    return true;
}

static void read_all(struct profile *profile)
{
    const struct source *original = profile->source;
    struct source_options options = *original->options;
    struct source_sample sample;
    struct error ignored;

    options.quiet = true;
    struct source *source = source_open(original->path.text, SOURCE_INPUTS, &options, &ignored);
    if (source)
        source->encoding = INPUT_DOUBLES;

    while (source && source_next(source, &sample, &ignored) > 0) {
        const double *values = sample.input;

        for (size_t i = 0; i < sample.size / sizeof *values; i++)
            add_value(&profile->tallies[i % (size_t)profile->count], values[i]);
        if (profile->rows++ % GLANCE_ROWS > 1 && original->rank == 1)
            continue;
        watchdog_progress();
        if (is_settled(profile))
            break;
    }
    source_close(source);
}

/* Release it even if this fails. */
static int profile_take(struct profile *profile, struct source *source, struct error *error)
{
    *profile = (struct profile){source, .count = source->extents[source->rank - 1]};
    profile->tallies = memory_allocate((size_t)profile->count, sizeof *profile->tallies, error);
    profile->unwanted = memory_allocate((size_t)profile->count, sizeof(bool), error);
    if (!profile->tallies || !profile->unwanted)
        return -1;

    for (int i = 0; i < profile->count; i++)
        profile->tallies[i].is_no_id = source->rank != 1;
    read_all(profile);
    return 0;
}

static void profile_release(struct profile *profile)
{
    free(profile->tallies);
    free(profile->unwanted);
}

static const char *name_of(const struct profile *profile, int column)
{
    const struct name_list *names = &profile->source->columns;

    return names->count > 0 ? names->items[column] : "";
}

/* Words are parted by anything but letters, and by a capital after a small letter. */
static bool has_word(const char *name, const char *const *words)
{
    while (*name) {
        size_t length = 0;

        while (isalpha((unsigned char)name[length]) &&
               !(length > 0 && islower((unsigned char)name[length - 1]) &&
                 isupper((unsigned char)name[length])))
            length++;
        for (const char *const *word = words; *word; word++) {
            if (strlen(*word) == length && strncasecmp(name, *word, length) == 0)
                return true;
        }
        name += MAX_OF(length, 1);
    }
    return false;
}

static bool names_ids(const char *name)
{
    static const char *const names[] = {"index",    "idx", "row", "rowid",
                                        "rownames", "no",  "no.", "#"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcasecmp(name, names[i]) == 0)
            return true;
    }
    return has_word(name, (const char *const[]){"id", NULL});
}

/* Time may rise by one a row, and still be what the target depends on. */
static bool names_time(const char *name)
{
    static const char *const words[] = {"t",     "time",   "timestamp", "date", "year",
                                        "month", "week",   "day",       "days", "hour",
                                        "hours", "minute", "seconds",   "age",  NULL};

    return has_word(name, words);
}

static bool is_consecutive(const struct profile *profile, const struct tally *tally)
{
    uint64_t hashes = 0;

    if (tally->spread.most - tally->spread.least + 1 != (double)profile->rows)
        return false;
    for (int64_t i = 0; i < profile->rows; i++)
        hashes += hash_of((int64_t)tally->spread.least + i);
    return hashes == tally->hashes;
}

static enum likeness likeness_of(const struct profile *profile, int column, int64_t least_rows)
{
    const struct tally *tally = &profile->tallies[column];
    const char *name = name_of(profile, column);

    if (tally->is_no_id || profile->rows == 0 ||
        tally->spread.most - tally->spread.least + 1 < (double)profile->rows)
        return UNLIKE;
    if (profile->rows >= least_rows && is_consecutive(profile, tally) && !names_time(name))
        return CONSECUTIVE;
    return names_ids(name) ? NAMED_IDS : MAY_BE_IDS;
}

/* Returns how many columns it has marked as unwanted. */
static int mark(struct profile *profile, enum likeness least, int64_t least_rows,
                struct name_list *kept)
{
    int marked = 0;

    for (int i = 0; i < profile->count; i++) {
        profile->unwanted[i] = likeness_of(profile, i, least_rows) >= least &&
                               !(kept && names_find(kept, name_of(profile, i)) >= 0);
        marked += profile->unwanted[i];
    }
    return marked;
}

/* The likeliest columns that make up the surplus; else none. */
static int mark_surplus(struct profile *profile, struct profile_model model)
{
    const int surplus = profile->count - model.count;
    struct name_list *kept = profile->source->columns.count > 0 ? model.columns : NULL;

    for (enum likeness least = CONSECUTIVE; surplus > 0 && least > UNLIKE; least--) {
        if (mark(profile, least, 2, kept) == surplus)
            return surplus;
    }
    return 0;
}

static int leave_out(const struct profile *profile, const char *advice, struct error *error)
{
    for (int i = 0; i < profile->count; i++) {
        const char *name = name_of(profile, i);

        if (profile->unwanted[i])
            log_note("%s: leaving out %s%s%s, which only numbers the rows%s",
                     profile->source->path.text, name[0] ? "the column '" : "input ",
                     name[0] ? name : text_count(i + 1).text, name[0] ? "'" : "", advice);
    }
    return source_leave_out(profile->source, profile->unwanted, error);
}

int profile_for_packing(struct source *source, bool keeps_row_numbers, struct profile_model model,
                        struct error *error)
{
    struct profile profile;

    if (source->encoding != INPUT_FLOATS || (source->rank != 1 && !source->has_doubles))
        return 0;

    int result = profile_take(&profile, source, error);
    const int marked = result < 0 || keeps_row_numbers ? 0
                       : model.count > 0               ? mark_surplus(&profile, model)
                                         : mark(&profile, NAMED_IDS, LEAST_ROWS, NULL);

    /* If they are all that there is, they are what the user means to learn from. */
    const bool leaves_out = marked > 0 && marked < profile.count;
    for (int i = 0; result == 0 && i < profile.count; i++) {
        if (!(leaves_out && profile.unwanted[i]) &&
            spread_needs_doubles(&profile.tallies[i].spread))
            source->encoding = INPUT_DOUBLES;
    }
    if (leaves_out)
        result = leave_out(&profile, model.count > 0 ? "" : "; --keep-row-numbers keeps it", error);
    profile_release(&profile);
    return result;
}

int profile_for_model(struct source *source, int count, struct error *error)
{
    struct profile profile;

    if (source->encoding == INPUT_BYTES || source->rank != 1 || source->extents[0] <= count)
        return 0;

    int result = profile_take(&profile, source, error);
    if (result == 0 && mark_surplus(&profile, (struct profile_model){count, NULL}) > 0)
        result = leave_out(&profile, "", error);
    profile_release(&profile);
    return result;
}
