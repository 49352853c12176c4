#include "data/pack/columns.h"

#include "base/log.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct assignment {
    const struct source *source;
    struct outline *outline;
    enum column_role *roles;
    enum column_role role; /* that is being given out */
    const char *option;    /* that asked for it */
};

void columns_append_to_error(const struct outline *outline, size_t column, struct error *error)
{
    if (outline->names.count > 0 && outline->names.items[column][0])
        error_append(error, "'%.60s'", outline->names.items[column]);
    else
        error_append(error, "%zu", column + 1);
}

static int list_columns(const struct outline *outline, struct error *error)
{
    if (outline->names.count > 0) {
        error_append(error, "; its columns are ");
        names_append_to_error(&outline->names, error);
    } else {
        error_append(error, "; it has no header, and its columns are numbered 1 to %zu",
                     outline->columns);
    }
    return -1;
}

/* Reads "3" or "3-10". */
static bool read_range(const char *word, size_t columns, size_t *first, size_t *last)
{
    char *end;

    if (!isdigit((unsigned char)word[0]))
        return false;

    *first = strtoul(word, &end, 10);
    *last = end[0] == '-' && isdigit((unsigned char)end[1]) ? strtoul(end + 1, &end, 10) : *first;
    return !*end && *first >= 1 && *first <= *last && *last <= columns;
}

static int assign_column(const struct assignment *assignment, size_t column, struct error *error)
{
    if (assignment->roles[column] == COLUMN_TARGET && assignment->role == COLUMN_DROPPED) {
        error_describe(error, STINT_BAD_INPUT, "--target and --drop both name the column ");
        columns_append_to_error(assignment->outline, column, error);
        return -1;
    }
    assignment->roles[column] = assignment->role;
    return 0;
}

static int assign_named(const struct assignment *assignment, size_t column, struct error *error)
{
    const struct name_list *names = &assignment->outline->names;
    const char *name = names->items[column];
    size_t first;
    size_t last;

    for (size_t other = column + 1; other < names->count; other++) {
        if (strcmp(names->items[other], name) == 0)
            return error_input(error,
                               "%s: columns %zu and %zu are both named '%s'; give %s a "
                               "number",
                               assignment->source->path.text, column + 1, other + 1, name,
                               assignment->option);
    }
    if (assignment->source->parts != SOURCE_LABELS && read_range(name, names->count, &first, &last))
        log_note("%s %s: taking the column of that name, which is number %zu", assignment->option,
                 name, column + 1);
    return assign_column(assignment, column, error);
}

/* A name in other capitals will do, if only one column has it. */
static int64_t find_column(struct name_list *names, const char *name)
{
    int64_t found = names_find(names, name);

    if (found >= 0)
        return found;

    for (size_t column = 0; column < names->count; column++) {
        if (strcasecmp(names->items[column], name) != 0)
            continue;
        if (found >= 0)
            return -1;
        found = (int64_t)column;
    }
    return found;
}

static int assign_word(const struct assignment *assignment, const char *word, struct error *error)
{
    struct outline *outline = assignment->outline;
    const int64_t named = find_column(&outline->names, word);
    size_t first;
    size_t last;

    if (named >= 0)
        return assign_named(assignment, (size_t)named, error);

    if (!read_range(word, outline->columns, &first, &last)) {
        error_describe(error, STINT_BAD_INPUT, "%s has no column '%s' for %s",
                       assignment->source->path.text, word, assignment->option);
        return list_columns(outline, error);
    }
    for (size_t number = first; number <= last; number++) {
        if (assign_column(assignment, number - 1, error) < 0)
            return -1;
    }
    return 0;
}

/* A name may have a comma in it, so the whole is tried first. */
static int assign_list(const struct assignment *assignment, const char *list, struct error *error)
{
    if (find_column(&assignment->outline->names, list) >= 0)
        return assign_word(assignment, list, error);

    char *words = text_format(error, "%s", list);
    int result = words ? 0 : -1;

    for (char *rest = words; rest && result == 0;) {
        const char *word = strsep(&rest, ",");

        result = assign_word(assignment, word + strspn(word, " "), error);
    }
    free(words);
    return result;
}

static int assign_option(struct assignment assignment, const struct name_list *lists,
                         struct error *error)
{
    for (size_t i = 0; i < lists->count; i++) {
        if (assign_list(&assignment, lists->items[i], error) < 0)
            return -1;
    }
    return 0;
}

/* pandas and R write row numbers in a first column without a name. As an input it would give away
 * the classes of a sorted table. */
static void drop_index(const struct source *source, const struct outline *outline,
                       enum column_role *roles)
{
    for (size_t column = 0; column < outline->names.count; column++) {
        const char *name = outline->names.items[column];

        if ((column > 0 || name[0]) && !text_starts_with(name, "Unnamed: 0"))
            return;
        if (roles[column] != COLUMN_INPUT)
            continue;

        roles[column] = COLUMN_DROPPED;
        if (source->parts != SOURCE_LABELS)
            log_note("%s: leaving out column %zu, which has no name, as an index",
                     source->path.text, column + 1);
    }
}

/* A file of labels with one column needs no --target. */
static int choose_only_column(const struct source *source, const struct outline *outline,
                              enum column_role *roles, struct error *error)
{
    size_t count = 0;

    for (size_t column = 0; column < outline->columns; column++) {
        if (roles[column] == COLUMN_INPUT) {
            roles[column] = COLUMN_TARGET;
            count++;
        }
    }
    if (count == 1 && source->parts == SOURCE_LABELS)
        return 0;

    error_describe(error, STINT_BAD_INPUT, "%s: name the column of labels with --target%s",
                   source->path.text,
                   source->parts == SOURCE_LABELS ? "" : ", or their file with --labels");
    return list_columns(outline, error);
}

static int describe(struct source *source, const struct outline *outline,
                    const enum column_role *roles, struct error *error)
{
    source->encoding = INPUT_FLOATS;
    source->rank = 1;

    for (size_t column = 0; column < outline->columns; column++) {
        struct name_list *names =
            roles[column] == COLUMN_INPUT ? &source->columns : &source->label_names;

        source->extents[0] += roles[column] == COLUMN_INPUT;
        source->label_width += roles[column] == COLUMN_TARGET;
        if (roles[column] != COLUMN_DROPPED && outline->names.count > 0 &&
            names_add(names, outline->names.items[column], error) < 0)
            return -1;
    }

    if (source->extents[0] == 0 && source->parts != SOURCE_LABELS) {
        error_describe(error, STINT_BAD_INPUT, "%s has no column left for the inputs",
                       source->path.text);
        return list_columns(outline, error);
    }
    return 0;
}

int columns_assign(struct source *source, struct outline *outline, enum column_role *roles,
                   struct error *error)
{
    const struct source_options *options = source->options;
    const struct assignment targets = {source, outline, roles, COLUMN_TARGET, "--target"};
    const struct assignment dropped = {source, outline, roles, COLUMN_DROPPED, "--drop"};

    if (assign_option(targets, &options->targets, error) < 0 ||
        assign_option(dropped, &options->dropped, error) < 0)
        return -1;

    drop_index(source, outline, roles);
    if (source->parts != SOURCE_INPUTS && options->targets.count == 0 &&
        choose_only_column(source, outline, roles, error) < 0)
        return -1;
    return describe(source, outline, roles, error);
}
