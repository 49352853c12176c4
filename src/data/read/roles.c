/* Files whose names say that they are of different sets, such as train.h5 beside test.h5. */
#include "data/read/scan.h"

#include "base/file.h"
#include "base/memory.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

/* Of several in one name, the first counts. */
enum role {
    ROLE_TRAINING,
    ROLE_VALIDATION,
    ROLE_TESTING,
    ROLE_UNSAID
};

/* Each comes before those that it begins or ends with. */
static const struct {
    const char *word;
    enum role role;
} words[] = {
    {"training", ROLE_TRAINING}, {"trainval", ROLE_TRAINING},     {"train", ROLE_TRAINING},
    {"trn", ROLE_TRAINING},      {"validation", ROLE_VALIDATION}, {"validate", ROLE_VALIDATION},
    {"valid", ROLE_VALIDATION},  {"evaluation", ROLE_VALIDATION}, {"eval", ROLE_VALIDATION},
    {"val", ROLE_VALIDATION},    {"dev", ROLE_VALIDATION},        {"testing", ROLE_TESTING},
    {"test", ROLE_TESTING},      {"tst", ROLE_TESTING},           {"holdout", ROLE_TESTING},
    {"heldout", ROLE_TESTING},
};

/* What a name says. The stem is the rest of the word that says it, as in "mnisttrain" or "latest".
 */
struct naming {
    enum role role;
    const char *stem;
    size_t stem_length;
};

static bool is_word(const char *text, size_t length, const char *word)
{
    return strlen(word) == length && strncasecmp(text, word, length) == 0;
}

static struct naming read_word(const char *text, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        const size_t own = strlen(words[i].word);
        const size_t rest = length - own;

        if (own <= length && is_word(text, own, words[i].word)) {
            const bool says_no_more =
                is_word(text + own, rest, "set") || is_word(text + own, rest, "data");

            return (struct naming){words[i].role, text + own, says_no_more ? 0 : rest};
        }
        if (own <= length && is_word(text + rest, own, words[i].word))
            return (struct naming){words[i].role, text, rest};
    }
    return (struct naming){ROLE_UNSAID, text, length};
}

/* A word ends at what is no letter, or as in myTest. */
static size_t word_length(const char *text)
{
    size_t length = 0;

    while (isalpha((unsigned char)text[length]) &&
           !(length > 0 && isupper((unsigned char)text[length]) &&
             islower((unsigned char)text[length - 1])))
        length++;
    return length;
}

/* A whole word says more than a part of one. */
static int vagueness(struct naming naming)
{
    return (int)naming.role +
           (naming.stem_length > 0 || naming.role == ROLE_UNSAID ? ROLE_UNSAID : 0);
}

/* A name that begins with "data", and says no more, is of the training set: data_batch_1. */
static struct naming read_name(const char *name)
{
    struct naming best = {ROLE_UNSAID, name, 0};

    for (const char *word = name; *word; word += MAX_OF(word_length(word), 1)) {
        const struct naming own = read_word(word, word_length(word));

        if (vagueness(own) < vagueness(best))
            best = own;
    }
    if (best.role == ROLE_UNSAID && is_word(name, word_length(name), "data"))
        best.role = ROLE_TRAINING;
    return best;
}

static bool are_at_odds(struct naming first, struct naming second)
{
    return first.role != second.role && first.stem_length == second.stem_length &&
           strncasecmp(first.stem, second.stem, first.stem_length) == 0;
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
int scan_check_roles(const struct listing *listing, const struct set_options *options,
                     struct error *error)
{
    const size_t start = shared_start(listing->paths[0], listing->paths[listing->count - 1]);
    const char *paths[ROLE_UNSAID] = {NULL}; /* the plainest so far of each role */
    struct naming namings[ROLE_UNSAID] = {{0}};

    if ((options->no_targets && options->context == 0) ||
        (strchr(options->path, '{') && !file_exists(options->path)))
        return 0;

    for (size_t i = 0; i < listing->count; i++) {
        const char *path = listing->paths[i];
        const struct naming own = read_name(path + strnlen(path, start));

        if (own.role == ROLE_UNSAID)
            continue;
        for (int role = 0; role < ROLE_UNSAID; role++) {
            if (paths[role] && are_at_odds(namings[role], own))
                return error_input(
                    error,
                    "%s takes in both %s and %s, which seem to be different sets; set "
                    "%s.path to one set's file, or to a glob such as 'FOLDER/train*'. To "
                    "join them, name them in braces, as in 'FOLDER/{train,val}.h5'",
                    options->path, paths[role], path, options->key);
        }
        if (!paths[own.role] || vagueness(own) < vagueness(namings[own.role])) {
            paths[own.role] = path;
            namings[own.role] = own;
        }
    }
    return 0;
}
