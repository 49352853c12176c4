/* Files that can be read, but probably not as their writer meant. Each refusal names the key that
 * settles it. */
#include "data/read/scan.h"

#include "base/file.h"
#include "base/memory.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

enum {
    LEAST_SLICE_SIDE = 8
};

enum role {
    ROLE_UNSAID,
    ROLE_TRAINING,
    ROLE_VALIDATION,
    ROLE_TESTING
};

static enum role role_of_word(const char *word, size_t length)
{
    static const char *const endings[] = {"", "set", "data"};
    static const struct {
        const char *word;
        enum role role;
    } words[] = {
        {"train", ROLE_TRAINING},  {"training", ROLE_TRAINING},     {"trainval", ROLE_TRAINING},
        {"val", ROLE_VALIDATION},  {"valid", ROLE_VALIDATION},      {"validation", ROLE_VALIDATION},
        {"dev", ROLE_VALIDATION},  {"validate", ROLE_VALIDATION},   {"eval", ROLE_VALIDATION},
        {"test", ROLE_TESTING},    {"evaluation", ROLE_VALIDATION}, {"testing", ROLE_TESTING},
        {"holdout", ROLE_TESTING}, {"heldout", ROLE_TESTING},
    };

    for (size_t i = 0; i < COUNT_OF(words) * COUNT_OF(endings); i++) {
        const char *start = words[i / COUNT_OF(endings)].word;
        const char *ending = endings[i % COUNT_OF(endings)];

        if (strlen(start) + strlen(ending) == length &&
            strncasecmp(word, start, strlen(start)) == 0 &&
            strncasecmp(word + strlen(start), ending, strlen(ending)) == 0)
            return words[i / COUNT_OF(endings)].role;
    }
    return ROLE_UNSAID;
}

/* A bit for each role that the name speaks of. A word ends at what is no letter, or as in myTest.
 */
static unsigned roles_of(const char *name)
{
    unsigned roles = 0;

    while (*name) {
        size_t length = 0;

        while (isalpha((unsigned char)name[length]) &&
               !(length > 0 && isupper((unsigned char)name[length]) &&
                 islower((unsigned char)name[length - 1])))
            length++;
        roles |= 1U << role_of_word(name, length);
        name += MAX_OF(length, 1);
    }
    return roles & ~(1U << ROLE_UNSAID);
}

/* How much of the two paths is the same, up to the start of a word. */
static size_t shared_start(const char *first, const char *second)
{
    size_t length = 0;

    while (first[length] && first[length] == second[length])
        length++;
    while (length > 0 && isalpha((unsigned char)first[length - 1]))
        length--;
    return length;
}

/* Files that are named one by one, in braces, are meant. */
int scan_doubt_roles(const struct listing *listing, const struct set_options *options,
                     struct error *error)
{
    const char *first = listing->paths[0];
    const size_t start = shared_start(first, listing->paths[listing->count - 1]);
    const unsigned roles = roles_of(first + start);

    if (options->no_targets || (strchr(options->path, '{') && !file_exists(options->path)))
        return 0;

    for (size_t i = 1; i < listing->count; i++) {
        const char *other = listing->paths[i];
        const unsigned own = strlen(other) >= start ? roles_of(other + start) : roles;

        if (own != roles && (own | roles) != 1U << ROLE_TRAINING)
            return error_input(
                error,
                "%s takes in both %s and %s, which seem to be different sets; set "
                "%s.path to one set's file, or to a glob such as 'FOLDER/train*'. To "
                "join them, name them in braces, as in 'FOLDER/{train,val}.h5'",
                options->path, first, other, options->key);
    }
    return 0;
}

/* Pictures are seldom as narrow as a few sensors' readings are. */
static bool is_like_a_signal(const struct row_layout *layout)
{
    const int64_t shorter = MIN_OF(layout->extents[0], layout->extents[1]);
    const int64_t longer = MAX_OF(layout->extents[0], layout->extents[1]);

    return shorter > 1 && layout->extents[2] == 1 &&
           ((shorter <= 16 && longer >= 3 * shorter) || (shorter <= 128 && longer >= 8 * shorter));
}

static int doubt_signal(const struct scan *scan, struct error *error)
{
    const struct catalog_summary *summary = &scan->catalog->summary;
    const struct set_options *options = &scan->catalog->options;
    const long height = (long)summary->layout.extents[0];
    const long width = (long)summary->layout.extents[1];

    /* An axis of length 1 makes a picture of it, but 'stint pack' adds that by itself. */
    if (options->shape_rank > 0 || (summary->row_shape.rank != 2 && !scan->is_packed) ||
        !is_like_a_signal(&summary->layout))
        return 0;

    error_describe(
        error, STINT_BAD_INPUT,
        "has samples of %ld x %ld, which may be signals or grey images; for %ld readings "
        "of %ld channels set %s.channels=%s",
        height, width, MAX_OF(height, width), MIN_OF(height, width), options->key,
        height > width ? "last" : "first");
    if (scan->is_packed)
        error_append(error, " and %s.shape=[%ld,%ld]", options->key, height, width);
    error_append(error, ", and for images set %s%s.shape=[%ld,%ld]", scan->is_packed ? "only " : "",
                 options->key, height, width);
    return -1;
}

static int doubt_volume(const struct scan *scan, struct error *error)
{
    const struct catalog_summary *summary = &scan->catalog->summary;
    const struct set_options *options = &scan->catalog->options;
    const int64_t *extents = summary->layout.extents;

    if (scan->is_packed || options->channels != CHANNELS_AUTO ||
        MIN_OF(extents[0], extents[1]) == 1 || extents[2] <= LAYOUT_MOST_USUAL_CHANNELS)
        return 0;
    return error_input(error,
                       "has samples of %s, which may be volumes or images of %ld channels. stint "
                       "has no models for volumes; to take them as images, set %s.channels=%s",
                       row_shape_text(&summary->row_shape).text, (long)extents[2], options->key,
                       summary->layout.channels == CHANNELS_FIRST ? "first" : "last");
}

/* A table has far more rows than columns, and seldom as many targets as inputs. */
static int doubt_slice(const struct scan *scan, struct error *error)
{
    const struct catalog_summary *summary = &scan->catalog->summary;
    const struct set_options *options = &scan->catalog->options;
    const int64_t width = summary->target_values;
    const int64_t rows = scan->shard.samples;

    if (scan->is_packed || options->shape_rank > 0 || options->channels != CHANNELS_AUTO ||
        MIN_OF(width, rows) < LEAST_SLICE_SIDE || rows > 4 * width || width > 4 * rows ||
        summary->row_shape.rank > 2 || summary->row_shape.extents[0] != width)
        return 0;

    error_describe(error, STINT_BAD_INPUT,
                   "and %s are both %ld x %ld, like one image and its mask, but stint would take "
                   "each line of them for a sample. It has no models for masks; if the lines are "
                   "samples, set %s.shape=[%ld",
                   summary->facts.target, (long)rows, (long)width, options->key, (long)width);
    if (summary->row_shape.rank == 2)
        error_append(error, ",%ld", (long)summary->row_shape.extents[1]);
    error_append(error, "]");
    return -1;
}

/* Any other set must have the training set's form, which has been through this. */
int scan_doubt_shape(const struct scan *scan, struct error *error)
{
    if (scan->catalog->options.pattern ||
        (doubt_slice(scan, error) == 0 && doubt_signal(scan, error) == 0 &&
         doubt_volume(scan, error) == 0))
        return 0;

    error_prepend(error, "%s: %s ", scan->path, scan->catalog->summary.facts.input);
    return -1;
}
