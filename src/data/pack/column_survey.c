#include "data/pack/column_survey.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "cluster/watchdog.h"
#include "data/pack/source_open.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_CATEGORIES = 10000,
    MAX_CATEGORY_BYTES = 1000,
    FEW_VALUES = 20,
    ROWS_FOR_EACH = 5 /* of a few values, for numbers among them to be categories */
};

/* Of one column. */
struct census {
    int64_t missing;
    int64_t numbers;
    int64_t dates;
    int64_t texts;
    int64_t quantities; /* texts such as 12 kg */
    bool has_fraction;

    /* The first date that can be read in only that order, or under UNKNOWN, in either. */
    struct phrase examples[DATE_MONTH_FIRST + 1];
    int64_t positions[DATE_MONTH_FIRST + 1];

    bool is_settled; /* its kind is not for its cells to say */
    bool collects;
    bool is_free_text;
    int64_t distinct_texts;
};

struct survey {
    struct source *source;
    struct column_types *types;
    struct census *columns;
};

typedef int cell_visitor(struct survey *survey, size_t column, const char *cell, int64_t position,
                         struct error *error);

static int visit_cells(struct survey *survey, cell_visitor *visit, struct error *error)
{
    struct source_options options = *survey->source->options;
    struct source_sample sample;

    options.quiet = true;

    struct source *source = source_open(survey->source->path.text, SOURCE_INPUTS, &options, error);
    int result = source ? 1 : -1;

    if (source && (size_t)source->extents[0] != survey->types->count)
        result = error_input(error, "%s changed while it was being read", source->path.text);
    if (source)
        source->gives_cells = true;

    for (int64_t rows = 0; result > 0 && (result = source_next(source, &sample, error)) > 0;) {
        for (size_t column = 0; result > 0 && column < survey->types->count; column++) {
            if (visit(survey, column, sample.cells[column], source->position, error) < 0)
                result = source_locate(source, source->position, error);
        }
        if (rows++ % 1024 == 0)
            watchdog_progress();
    }
    source_close(source);
    return result;
}

/* One number with a unit or a currency, such as 12 kg, 45% or $1,200. */
static bool is_quantity(const char *cell)
{
    static const char *const currencies[] = {"$", "\u20ac", "\u00a3", "\u00a5"};

    cell += strspn(cell, "-+<>~ ");
    for (size_t i = 0; i < COUNT_OF(currencies); i++)
        cell += text_starts_with(cell, currencies[i]) ? strlen(currencies[i]) : 0;
    cell += strspn(cell, "- ");

    const char *unit = cell + strspn(cell, "0123456789.,' ");
    return isdigit((unsigned char)*cell) && strlen(unit) <= strlen("minutes") &&
           !strpbrk(unit, "0123456789 ");
}

static bool count_date(struct census *census, const char *cell, int64_t position)
{
    double by_day;
    double by_month;
    const bool day_first = date_read(cell, DATE_DAY_FIRST, &by_day);
    const bool month_first = date_read(cell, DATE_MONTH_FIRST, &by_month);
    const enum date_order order = day_first == month_first ? DATE_ORDER_UNKNOWN
                                  : day_first              ? DATE_DAY_FIRST
                                                           : DATE_MONTH_FIRST;

    if (!day_first && !month_first)
        return false;

    census->dates++;
    if (!census->examples[order].text[0] && (order != DATE_ORDER_UNKNOWN || by_day != by_month)) {
        snprintf(census->examples[order].text, sizeof(struct phrase), "%s", cell);
        census->positions[order] = position;
    }
    return true;
}

/* A number with the wrong decimal mark counts as one, so that it is refused as one. */
static bool is_number(const struct survey *survey, const char *cell, double *value)
{
    const enum cell_kind kind = cell_read(cell, survey->source->decimal, value);

    return kind == CELL_TEXT ? cell_read(cell, DECIMAL_UNKNOWN, value) != CELL_TEXT
                             : kind != CELL_MISSING;
}

static int count_cell(struct survey *survey, size_t column, const char *cell, int64_t position,
                      struct error *error)
{
    struct census *census = &survey->columns[column];
    double value;

    (void)error;
    if (is_number(survey, cell, &value)) {
        census->numbers++;
        census->has_fraction |= value != floor(value);
    } else if (cell_is_blank(cell)) {
        census->missing++;
    } else if (!count_date(census, cell, position)) {
        census->texts++;
        census->quantities += is_quantity(cell);
    }
    return 0;
}

static int collect_cell(struct survey *survey, size_t column, const char *cell, int64_t position,
                        struct error *error)
{
    struct name_list *categories = &survey->types->items[column].categories;
    struct census *census = &survey->columns[column];
    struct phrase room;
    double value;

    (void)position;
    if (!census->collects || census->is_free_text || cell_is_missing(cell))
        return 0;

    const char *name = cell_category(cell, survey->source->decimal, &room);
    if (names_find(categories, name) >= 0)
        return 0;
    if (!name_is_utf8(name))
        return error_input(error, "column '%.60s' is not UTF-8; save the table as CSV UTF-8",
                           column_types_name(survey->types, column, &room));

    census->is_free_text = categories->count == MAX_CATEGORIES || strlen(name) > MAX_CATEGORY_BYTES;
    census->distinct_texts += !is_number(survey, cell, &value) &&
                              !date_read(cell, DATE_DAY_FIRST, &value) &&
                              !date_read(cell, DATE_MONTH_FIRST, &value);
    return census->is_free_text ? 0 : names_add_normalized(categories, name, error);
}

/* Otherwise the text is a fault among numbers or dates, which the table refuses by its line. */
static bool holds_categories(const struct census *census, int64_t distinct)
{
    const int64_t others = census->numbers + census->dates;
    const int64_t cells = others + census->texts;
    const int64_t distinct_others = distinct - census->distinct_texts;

    if (10 * (census->quantities + census->numbers) >= 9 * cells && census->quantities > 0 &&
        (distinct > FEW_VALUES || 2 * distinct > cells))
        return false;
    if (census->texts > others && distinct_others <= census->distinct_texts)
        return true;
    if (census->has_fraction || census->dates > census->numbers)
        return false;
    return distinct <= FEW_VALUES
               ? cells >= ROWS_FOR_EACH * distinct && census->texts >= 2 * census->distinct_texts &&
                     100 * census->texts >= cells
               : census->distinct_texts > FEW_VALUES &&
                     ROWS_FOR_EACH * census->distinct_texts >= distinct;
}

static int settle_order(const struct survey *survey, size_t column, struct error *error)
{
    const struct census *census = &survey->columns[column];
    const enum source_choice given = survey->source->options->day_first;
    const bool day_first = census->examples[DATE_DAY_FIRST].text[0];
    const bool month_first = census->examples[DATE_MONTH_FIRST].text[0];
    struct column_type *type = &survey->types->items[column];
    struct phrase room;

    if (given != CHOICE_OPEN)
        type->order = given == CHOICE_YES ? DATE_DAY_FIRST : DATE_MONTH_FIRST;
    else if (day_first || month_first)
        type->order = day_first ? DATE_DAY_FIRST : DATE_MONTH_FIRST;

    error_describe(error, STINT_BAD_INPUT, "column '%.60s' has ",
                   column_types_name(survey->types, column, &room));
    if (day_first && month_first) {
        error_append(error, "'%s', with the day first, but also '%s'; write all dates one way",
                     census->examples[DATE_DAY_FIRST].text,
                     census->examples[DATE_MONTH_FIRST].text);
        return source_locate(survey->source, census->positions[DATE_DAY_FIRST], error);
    }
    if (type->order != DATE_ORDER_UNKNOWN || !census->examples[DATE_ORDER_UNKNOWN].text[0])
        return 0;
    error_append(error,
                 "'%s', and no date in it tells the day from the month; say which comes first "
                 "with --dates day-first or --dates month-first",
                 census->examples[DATE_ORDER_UNKNOWN].text);
    return source_locate(survey->source, census->positions[DATE_ORDER_UNKNOWN], error);
}

static int settle_column(const struct survey *survey, size_t column, struct error *error)
{
    const struct census *census = &survey->columns[column];
    struct column_type *type = &survey->types->items[column];
    struct source *source = survey->source;
    struct phrase room;
    const char *name = column_types_name(survey->types, column, &room);

    if (!census->is_settled && census->collects &&
        holds_categories(census, (int64_t)type->categories.count))
        type->kind = COLUMN_CATEGORY;
    else if (!census->is_settled && census->numbers + census->dates + census->texts == 0)
        type->kind = COLUMN_UNUSED;
    else if (!census->is_settled && census->dates > census->numbers)
        type->kind = COLUMN_DATE;

    if (type->kind == COLUMN_CATEGORY && census->is_free_text && census->is_settled)
        return error_input(error,
                           "%s: the column '%s' is past the limit of %s categories, of %d bytes "
                           "each; leave it out with --drop",
                           source->path.text, name, text_count(MAX_CATEGORIES).text,
                           MAX_CATEGORY_BYTES);
    if (type->kind == COLUMN_CATEGORY && census->is_free_text) {
        log_note("%s: leaving out the column '%s', whose texts are too many or too long to be "
                 "categories",
                 source->path.text, name);
        source->unwanted[column] = true;
        type->kind = COLUMN_UNUSED;
    }

    type->has_missing = census->missing > 0;
    if (type->kind == COLUMN_CATEGORY)
        names_sort(&type->categories);
    else
        names_clear(&type->categories);
    return type->kind == COLUMN_DATE ? settle_order(survey, column, error) : 0;
}

static void take_known(const struct survey *survey, size_t column, struct column_types *known)
{
    const struct source *source = survey->source;
    const bool by_name = known->names.count > 0 && source->columns.count > 0;
    const int64_t place = by_name ? names_find(&known->names, source->columns.items[column])
                          : known->count == survey->types->count ? (int64_t)column
                                                                 : -1;
    struct column_type *type = &survey->types->items[column];

    source->unwanted[column] = by_name && place < 0;
    survey->columns[column].is_settled = by_name || place >= 0 || source->are_categories[column];
    if (source->unwanted[column])
        type->kind = COLUMN_UNUSED;
    else if (place >= 0)
        *type = (struct column_type){known->items[place].kind, known->items[place].order};
    else if (source->are_categories[column])
        type->kind = COLUMN_CATEGORY;
}

static int begin(struct survey *survey, struct source *source, bool follows_model,
                 struct error *error)
{
    *survey = (struct survey){source, &source->types, NULL};
    source->follows_model = follows_model;
    survey->columns = memory_allocate((size_t)source->extents[0], sizeof *survey->columns, error);
    return survey->columns ? 0 : -1;
}

int column_survey(struct source *source, struct column_types *known, struct error *error)
{
    const size_t count = (size_t)source->extents[0];
    struct survey survey;
    bool collects = false;
    int result = begin(&survey, source, known->count > 0, error);

    if (result == 0 && (!(source->unwanted = memory_allocate(count, sizeof(bool), error)) ||
                        column_types_begin(&source->types, count, &source->columns, error) < 0 ||
                        visit_cells(&survey, count_cell, error) < 0))
        result = -1;

    for (size_t column = 0; result == 0 && column < count; column++) {
        struct census *census = &survey.columns[column];

        take_known(&survey, column, known);
        census->collects = census->is_settled ? source->types.items[column].kind == COLUMN_CATEGORY
                                              : census->texts > 0;
        collects |= census->collects;
    }
    if (result == 0 && collects)
        result = visit_cells(&survey, collect_cell, error);
    for (size_t column = 0; result == 0 && column < count; column++)
        result = settle_column(&survey, column, error);
    free(survey.columns);
    return result;
}

int column_survey_follow(struct source *source, const struct column_types *rules,
                         struct error *error)
{
    struct survey survey;
    bool has_dates = false;

    for (size_t column = 0; column < rules->count; column++)
        has_dates |= rules->items[column].kind == COLUMN_DATE;
    if (column_types_copy(&source->types, rules, error) < 0 ||
        begin(&survey, source, true, error) < 0)
        return -1;

    int result = has_dates ? visit_cells(&survey, count_cell, error) : 0;
    for (size_t column = 0; result == 0 && column < rules->count; column++) {
        if (rules->items[column].kind == COLUMN_DATE)
            result = settle_order(&survey, column, error);
    }
    free(survey.columns);
    return result;
}
