#include "data/table/rules.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/moments.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* These are part of every run's result. */
enum {
    MIN_CATEGORY_ROWS = 2, /* a category of one row only names that row */
    MAX_CATEGORIES = 1000,
    DAYS_FOR_WEEKS = 14,
    DAYS_FOR_YEARS = 360
};

struct tally {
    struct moments moments;
    int64_t missing;
    int64_t *counts;   /* for each stored category */
    bool times_differ; /* of day */
};

struct rule_learner {
    const struct column_types *stored;
    struct tally *tallies;
};

struct ranked {
    const char *name;
    int64_t count;
};

struct rule_learner *rule_learner_create(const struct column_types *stored, struct error *error)
{
    struct rule_learner *learner = memory_allocate(1, sizeof *learner, error);

    if (!learner)
        return NULL;

    learner->stored = stored;
    learner->tallies = memory_allocate(stored->count, sizeof *learner->tallies, error);
    bool is_whole = learner->tallies != NULL;

    for (size_t i = 0; is_whole && i < stored->count; i++) {
        const size_t count = stored->items[i].categories.count;

        is_whole = count == 0 ||
                   (learner->tallies[i].counts = memory_allocate(count, sizeof(int64_t), error));
    }
    if (is_whole)
        return learner;
    rule_learner_destroy(learner);
    return NULL;
}

void rule_learner_destroy(struct rule_learner *learner)
{
    if (!learner)
        return;

    for (size_t i = 0; learner->tallies && i < learner->stored->count; i++)
        free(learner->tallies[i].counts);
    free(learner->tallies);
    free(learner);
}

void rule_learner_add(struct rule_learner *learner, const double *row)
{
    const double second = 1.0 / 86400;

    for (size_t i = 0; i < learner->stored->count; i++) {
        const struct column_type *type = &learner->stored->items[i];
        struct tally *tally = &learner->tallies[i];

        if (!isfinite(row[i])) {
            tally->missing++;
        } else if (type->kind != COLUMN_CATEGORY) {
            moments_add_one(&tally->moments, row[i]);
            tally->times_differ |= type->kind == COLUMN_DATE &&
                                   fabs(remainder(row[i] - tally->moments.origin, 1)) > second / 2;
        } else if (row[i] >= 0 && row[i] < (double)type->categories.count) {
            tally->counts[(size_t)row[i]]++;
        }
    }
}

static int commonest_first(const void *first, const void *second)
{
    const struct ranked *left = first;
    const struct ranked *right = second;

    if (left->count != right->count)
        return left->count > right->count ? -1 : 1;
    return strcmp(left->name, right->name);
}

static int choose_categories(struct column_type *rule, const struct name_list *stored,
                             const int64_t *counts, struct error *error)
{
    struct ranked *ranking = memory_allocate(stored->count, sizeof *ranking, error);
    int result = ranking ? 0 : -1;

    for (size_t i = 0; ranking && i < stored->count; i++)
        ranking[i] = (struct ranked){stored->items[i], counts[i]};
    if (ranking)
        qsort(ranking, stored->count, sizeof *ranking, commonest_first);

    for (size_t i = 0; result == 0 && i < stored->count; i++) {
        if (i < MAX_CATEGORIES && ranking[i].count >= MIN_CATEGORY_ROWS)
            result = names_add(&rule->categories, ranking[i].name, error);
        else
            rule->has_other |= ranking[i].count > 0;
    }
    names_sort(&rule->categories);
    free(ranking);
    return result;
}

static int learn_column(struct column_type *rule, const struct column_type *stored,
                        const struct tally *tally, struct error *error)
{
    const double span = tally->moments.highest - tally->moments.lowest;

    *rule = (struct column_type){stored->kind, stored->order, .has_missing = tally->missing > 0};
    if (rule->kind == COLUMN_CATEGORY &&
        choose_categories(rule, &stored->categories, tally->counts, error) < 0)
        return -1;

    if (rule->categories.count == 0 && tally->moments.count == 0)
        *rule = (struct column_type){.kind = COLUMN_UNUSED};
    else if (rule->kind != COLUMN_CATEGORY)
        rule->fill = moments_mean(&tally->moments);

    if (rule->kind == COLUMN_DATE) {
        rule->cycles[CYCLE_DAY] = tally->times_differ;
        rule->cycles[CYCLE_WEEK] = span >= DAYS_FOR_WEEKS;
        rule->cycles[CYCLE_YEAR] = span >= DAYS_FOR_YEARS;
    }
    return 0;
}

int rule_learner_finish(const struct rule_learner *learner, const char *origin,
                        struct column_types *rules, struct error *error)
{
    const struct column_types *stored = learner->stored;
    const bool has_names = stored->names.count > 0;
    size_t used = 0;

    rules->items = memory_allocate(stored->count, sizeof *rules->items, error);
    if (!rules->items)
        return -1;

    for (size_t i = 0; i < stored->count; i++) {
        struct column_type *rule = &rules->items[rules->count++];
        struct phrase room;
        const char *name = column_types_name(stored, i, &room);

        if (learn_column(rule, &stored->items[i], &learner->tallies[i], error) < 0)
            return -1;

        used += rule->kind != COLUMN_UNUSED;
        if (rule->kind == COLUMN_UNUSED)
            log_note("%s: leaving out the column '%s', %s", origin, name,
                     stored->items[i].kind == COLUMN_CATEGORY
                         ? "in which no text occurs twice in the training rows"
                         : "which is empty in the training rows");

        /* Columns without names are known by their places, so each must keep its own. */
        if (has_names && rule->kind == COLUMN_UNUSED)
            rules->count--;
        else if (has_names && names_add(&rules->names, name, error) < 0)
            return -1;
    }
    if (used == 0)
        return error_input(error,
                           "%s has no column to learn from: each is empty, or has another text in "
                           "every row; add columns of numbers, dates or categories",
                           origin);
    return 0;
}
