#include "data/read/choose.h"

#include "base/file.h"
#include "base/memory.h"
#include "data/read/array.h"
#include "data/read/foreign.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    MAX_CANDIDATES = 1000,
    MAX_LISTED = 30
};

struct candidate {
    char name[SET_MAX_NAME];
    struct array array;
    const struct foreign *foreign; /* or NULL */
    bool named_by_group;
    bool usable;
    bool in_the_running;
};

struct candidates {
    struct candidate *items;
    size_t count;
    size_t capacity;
    bool too_many;
    bool not_strict;
    char unopened[SET_MAX_NAME];   /* one that is there, but cannot be opened; or empty */
    const struct candidate *other; /* the input or the target, once that is known */
    const char *preferred;         /* the training set's choice, or NULL */
};

typedef bool test(const struct candidates *all, const struct candidate *candidate);

static herr_t add_candidate(hid_t file, const char *name, const H5L_info_t *link, void *context)
{
    struct candidates *all = context;
    struct error ignored;

    (void)link;
    /* MATLAB keeps its bookkeeping under names like #refs#. */
    const hid_t dataset = name[0] == '#' ? -1 : H5Dopen2(file, name, H5P_DEFAULT);
    if (dataset < 0 && name[0] != '#' && array_explain_unopened(file, "", name, &ignored))
        snprintf(all->unopened, sizeof all->unopened, "/%s", name);
    if (dataset < 0)
        return 0;

    /* netCDF has a dataset for each axis. */
    const bool is_axis = H5Aexists(dataset, "REFERENCE_LIST") > 0;
    h5_close(dataset);

    all->too_many =
        all->count == MAX_CANDIDATES || memory_reserve(&all->items, &all->capacity, all->count + 1,
                                                       sizeof *all->items, &ignored) < 0;
    if (all->too_many)
        return 1;

    struct candidate *candidate = &all->items[all->count++];
    snprintf(candidate->name, sizeof candidate->name, "/%s", name);
    array_describe(&candidate->array, file, "", name, &ignored);

    const struct foreign *foreign = all->not_strict ? NULL : foreign_find(file, candidate->name);
    candidate->foreign = foreign;
    candidate->named_by_group = foreign && foreign_is_in_frame(file, candidate->name);

    /* One that cannot be read stays in the running, to be refused with the reason. */
    const int rank = candidate->array.rank;
    candidate->usable =
        !is_axis && rank >= 1 && rank <= ARRAY_MAX_RANK &&
        (!foreign || (foreign->is_array && foreign->advice && !foreign->hides_data));
    return 0;
}

static struct candidates find_candidates(hid_t file, bool not_strict)
{
    struct candidates all = {.not_strict = not_strict};

    H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, add_candidate, &all);
    return all;
}

/* Of the first that is most likely to be the data. */
static void explain_foreign(const struct candidates *all, struct error *error)
{
    const struct candidate *found = NULL;

    for (const struct candidate *item = all->items; item < all->items + all->count; item++) {
        if (item->foreign && item->foreign->advice &&
            (!found || (item->foreign->hides_data && !found->foreign->hides_data)))
            found = item;
    }
    if (found)
        error_append(error, ". %s is %s; to use it, %s", found->name, found->foreign->what,
                     found->foreign->advice);
}

void choose_list_datasets(hid_t file, struct error *error)
{
    const struct candidates all = find_candidates(file, false);
    size_t listed = 0;

    explain_foreign(&all, error);
    error_append(error, all.count > 0 ? ". The file's datasets:" : ". The file has no datasets");
    for (const struct candidate *item = all.items; item < all.items + all.count; item++) {
        const struct array *array = &item->array;

        if ((item->foreign && !item->foreign->advice) || listed++ >= MAX_LISTED)
            continue;
        error_append(error, "\n  %s ", item->name);
        for (int axis = 0; axis < array->rank && array->rank <= ARRAY_MAX_RANK; axis++)
            error_append(error, "%s%" PRId64, axis > 0 ? " x " : " ", array->extents[axis]);
        if (array->text || item->foreign)
            error_append(error, " (%s)", item->foreign ? item->foreign->what : "text");
    }
    if (listed > MAX_LISTED)
        error_append(error, "\n  and more");
    free(all.items);
}

/* Whether a word of the name's last part, as in /a/train_labels, is among `words`. */
static bool is_called(const struct candidate *candidate, const char *const *words)
{
    const struct path group = path_folder(candidate->name);
    const char *word = path_name(candidate->named_by_group ? group.text : candidate->name);

    while (*word) {
        const size_t length = strcspn(word, "_- ");

        for (size_t i = 0; words[i]; i++) {
            if (strlen(words[i]) == length && strncasecmp(word, words[i], length) == 0)
                return true;
        }
        word += length + (word[length] != '\0');
    }
    return false;
}

static bool is_called_input(const struct candidates *all, const struct candidate *candidate)
{
    static const char *const words[] = {"x",     "data",   "input",    "inputs",
                                        "image", "images", "features", NULL};

    (void)all;
    return is_called(candidate, words);
}

static bool is_called_target(const struct candidates *all, const struct candidate *candidate)
{
    static const char *const words[] = {"y", "target", "targets", "label", "labels", NULL};

    (void)all;
    return is_called(candidate, words);
}

static bool is_called_mask(const struct candidates *all, const struct candidate *candidate)
{
    static const char *const words[] = {"mask", "masks", "seg", "segmentation", "output", NULL};

    return is_called_target(all, candidate) || is_called(candidate, words);
}

static bool is_not_called_mask(const struct candidates *all, const struct candidate *candidate)
{
    return !is_called_mask(all, candidate);
}

static bool is_not_called_target(const struct candidates *all, const struct candidate *candidate)
{
    return !is_called_target(all, candidate);
}

static bool is_preferred(const struct candidates *all, const struct candidate *candidate)
{
    return all->preferred && strcmp(candidate->name, all->preferred) == 0;
}

static int long_axes(const struct array *array)
{
    int count = 0;

    for (int axis = 0; axis < array->rank; axis++)
        count += array->extents[axis] != 1;
    return count;
}

static bool is_numbers(const struct candidates *all, const struct candidate *candidate)
{
    (void)all;
    return !candidate->array.text;
}

static bool has_rows(const struct candidates *all, const struct candidate *candidate)
{
    (void)all;
    return long_axes(&candidate->array) >= 2;
}

static bool has_pictures(const struct candidates *all, const struct candidate *candidate)
{
    (void)all;
    return long_axes(&candidate->array) >= 3;
}

static bool has_no_pictures(const struct candidates *all, const struct candidate *candidate)
{
    return !has_pictures(all, candidate);
}

static bool is_as_long(const struct candidates *all, const struct candidate *candidate)
{
    return all->other && candidate->array.extents[0] == all->other->array.extents[0] &&
           candidate->array.extents[0] != 1;
}

/* Samples may also run along the last axis. */
static bool may_be_as_long(const struct candidates *all, const struct candidate *candidate)
{
    if (!all->other)
        return false;

    const struct array *one = &candidate->array;
    const struct array *other = &all->other->array;
    const int64_t last = one->extents[one->rank - 1];

    return is_as_long(all, candidate) ||
           (last != 1 && (last == other->extents[0] || last == other->extents[other->rank - 1]));
}

static bool is_beside(const struct candidates *all, const struct candidate *candidate)
{
    const size_t group = (size_t)(strrchr(candidate->name, '/') - candidate->name) + 1;

    return all->other && strncmp(candidate->name, all->other->name, group) == 0 &&
           !strchr(all->other->name + group, '/');
}

/* Each test that some pass narrows the field to those. NULL unless exactly one is left. */
static const struct candidate *narrow(struct candidates *all, test *const *tests)
{
    const struct candidate *left = NULL;
    size_t count = 0;

    for (size_t i = 0; i < all->count; i++)
        all->items[i].in_the_running = all->items[i].usable && &all->items[i] != all->other;

    for (; *tests; tests++) {
        bool some_pass = false;

        for (size_t i = 0; i < all->count; i++)
            some_pass |= all->items[i].in_the_running && (*tests)(all, &all->items[i]);
        for (size_t i = 0; some_pass && i < all->count; i++)
            all->items[i].in_the_running =
                all->items[i].in_the_running && (*tests)(all, &all->items[i]);
    }

    for (size_t i = 0; i < all->count; i++) {
        count += all->items[i].in_the_running;
        left = all->items[i].in_the_running ? &all->items[i] : left;
    }
    return count == 1 && !all->too_many ? left : NULL;
}

static const struct candidate *find_named(const struct candidates *all, const char *name)
{
    for (size_t i = 0; i < all->count; i++) {
        const struct candidate *item = &all->items[i];

        if ((item->usable ||
             (item->foreign && item->array.rank >= 1 && item->array.rank <= ARRAY_MAX_RANK)) &&
            strcmp(item->name, name) == 0)
            return item;
    }
    return NULL;
}

/* Beside what may be the data but cannot be read, a dataset needs more to speak for it than that it
 * is left over. */
static const struct candidate *pick(struct candidates *all, test *const *tests, test *is_called_so)
{
    const struct candidate *chosen = narrow(all, tests);

    if (!chosen || is_called_so(all, chosen) || is_preferred(all, chosen))
        return chosen;

    for (const struct candidate *item = all->items; item < all->items + all->count; item++) {
        if (item->foreign && !item->usable && item != all->other &&
            (item->foreign->hides_data || is_called_so(all, item)))
            return NULL;
    }
    return chosen;
}

/* Fills in whichever of the two names is empty, if it can. */
static int guess(struct set_facts *facts, hid_t file, const char *path,
                 const struct set_facts *guide, const struct set_options *options,
                 struct error *error)
{
    static test *const input_tests[] = {is_numbers,      is_preferred,   is_not_called_target,
                                        is_beside,       may_be_as_long, has_rows,
                                        is_called_input, has_pictures,   NULL};
    static test *const target_tests[] = {
        is_preferred,     has_no_pictures, may_be_as_long, is_beside,
        is_called_target, is_as_long,      is_numbers,     NULL};
    static test *const field_tests[] = {is_numbers, is_not_called_mask, is_beside,
                                        has_rows,   is_called_input,    NULL};
    static test *const mask_tests[] = {is_numbers, is_beside, is_called_mask, NULL};
    const bool no_targets = options->no_targets;
    struct candidates all = find_candidates(file, options->not_strict);
    const struct candidate *chosen;

    all.other = find_named(&all, facts->target);
    all.preferred = guide ? guide->input : NULL;
    if (!facts->input[0] &&
        (chosen = pick(&all, options->axes ? field_tests : input_tests, is_called_input)))
        memcpy(facts->input, chosen->name, SET_MAX_NAME);

    all.other = find_named(&all, facts->input);
    all.preferred = guide ? guide->target : NULL;
    if (!no_targets && !facts->target[0] && all.other &&
        (chosen = pick(&all, options->axes ? mask_tests : target_tests, is_called_target))) {
        memcpy(facts->target, chosen->name, SET_MAX_NAME);
        facts->target_is_guess = !is_called_target(&all, chosen);
    }
    free(all.items);

    /* What cannot be opened might have been the better choice. */
    if (!all.unopened[0] ||
        (strcmp(facts->input, "/x") == 0 && (no_targets || strcmp(facts->target, "/y") == 0)))
        return 0;
    array_explain_unopened(file, path, all.unopened, error);
    error_append(error, ". If it is not needed, name both the input and the target");
    return -1;
}

static int take_name(char *name, const char *given, const char *role, hid_t file, const char *path,
                     const struct set_options *options, struct error *error)
{
    name[0] = '\0';
    if (!given)
        return 0;

    const int length = snprintf(name, SET_MAX_NAME, "%s%s", given[0] == '/' ? "" : "/", given);
    const hid_t dataset = length < SET_MAX_NAME ? H5Dopen2(file, name, H5P_DEFAULT) : -1;

    h5_close(dataset);

    const struct foreign *foreign = h5_exists(file, name) ? foreign_find(file, name) : NULL;
    if (foreign && !foreign->is_array && (dataset < 0 || !options->not_strict))
        return error_input(error, "%s: %s is %s, which stint does not read; %s", path, name,
                           foreign->what, foreign->advice);
    if (dataset >= 0)
        return 0;

    if (array_explain_unopened(file, path, name, error))
        return -1;
    error_describe(error, STINT_BAD_INPUT, "%s has no dataset %s; check %s.%s", path, name,
                   options->key, role);
    choose_list_datasets(file, error);
    return -1;
}

int choose_datasets(struct set_facts *facts, hid_t file, const char *path,
                    const struct set_options *options, const struct set_facts *guide,
                    struct error *error)
{
    const bool has_encoded = h5_exists(file, "/encoded") && h5_exists(file, "/offsets");
    const bool is_packed = H5Aexists(file, "shards") > 0 && h5_exists(file, "/y");

    if (take_name(facts->input, options->input, "input", file, path, options, error) < 0 ||
        take_name(facts->target, options->no_targets ? NULL : options->target, "target", file, path,
                  options, error) < 0)
        return -1;

    if (!facts->input[0] && has_encoded)
        snprintf(facts->input, SET_MAX_NAME, "/encoded");
    facts->encoded = has_encoded && strcmp(facts->input, "/encoded") == 0;
    if (is_packed && !facts->input[0] && h5_exists(file, "/x"))
        snprintf(facts->input, SET_MAX_NAME, "/x");
    if ((facts->encoded || is_packed) && !facts->target[0])
        snprintf(facts->target, SET_MAX_NAME, "/y");
    if (facts->input[0] && (facts->target[0] || options->no_targets))
        return 0;

    if (guess(facts, file, path, guide, options, error) < 0)
        return -1;
    if (!facts->input[0] || (!facts->target[0] && !options->no_targets)) {
        error_describe(error, STINT_BAD_INPUT, "%s: cannot tell which dataset holds the %s", path,
                       facts->input[0] ? "targets" : "inputs");
        error_append(error, "; set %s.input", options->key);
        if (!options->no_targets)
            error_append(error, " and %s.target", options->key);
        choose_list_datasets(file, error);
        return -1;
    }
    return 0;
}
