#include "data/pack/columns.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct assignment {
    const struct source *source;
    struct dialect *dialect;
    struct column_use *uses;
    enum column_role role; /* that is being given out; COLUMN_INPUT marks categories */
    const char *option;    /* that asked for it */
};

void columns_append_to_error(const struct dialect *dialect, size_t column, struct error *error)
{
    if (dialect->names.count > 0 && dialect->names.items[column][0])
        error_append(error, "'%.60s'", dialect->names.items[column]);
    else
        error_append(error, "%zu", column + 1);
}

static int list_columns(const struct dialect *dialect, struct error *error)
{
    if (dialect->names.count > 0) {
        error_append(error, "; its columns are ");
        names_append_to_error(&dialect->names, error);
    } else {
        error_append(error, "; it has no header, and its columns are numbered 1 to %zu",
                     dialect->columns);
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
    if (assignment->uses[column].role == COLUMN_TARGET && assignment->role == COLUMN_DROPPED) {
        error_describe(error, STINT_BAD_INPUT, "--target and --drop both name the column ");
        columns_append_to_error(assignment->dialect, column, error);
        return -1;
    }
    if (assignment->role == COLUMN_INPUT)
        assignment->uses[column].is_category = true;
    else
        assignment->uses[column].role = assignment->role;
    return 0;
}

static int assign_named(const struct assignment *assignment, size_t column, struct error *error)
{
    const struct name_list *names = &assignment->dialect->names;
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
    if (!assignment->source->options->quiet && read_range(name, names->count, &first, &last))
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
    struct dialect *dialect = assignment->dialect;
    const int64_t named = find_column(&dialect->names, word);
    size_t first;
    size_t last;

    if (named >= 0)
        return assign_named(assignment, (size_t)named, error);

    if (!read_range(word, dialect->columns, &first, &last)) {
        error_describe(error, STINT_BAD_INPUT, "%s has no column '%s' for %s",
                       assignment->source->path.text, word, assignment->option);
        return list_columns(dialect, error);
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
    if (find_column(&assignment->dialect->names, list) >= 0)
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
static void drop_index(const struct source *source, const struct dialect *dialect,
                       struct column_use *uses)
{
    for (size_t column = 0; column < dialect->names.count; column++) {
        const char *name = dialect->names.items[column];

        if ((column > 0 || name[0]) && !text_starts_with(name, "Unnamed: 0"))
            return;
        if (uses[column].role != COLUMN_INPUT)
            continue;

        uses[column].role = COLUMN_DROPPED;
        if (!source->options->quiet)
            log_note("%s: leaving out column %zu, which has no name, as an index",
                     source->path.text, column + 1);
    }
}

/* A file of labels with one column needs no --target. */
static int choose_only_column(const struct source *source, const struct dialect *dialect,
                              struct column_use *uses, struct error *error)
{
    size_t count = 0;

    for (size_t column = 0; column < dialect->columns; column++) {
        if (uses[column].role == COLUMN_INPUT) {
            uses[column].role = COLUMN_TARGET;
            count++;
        }
    }
    if (count == 1 && source->parts == SOURCE_LABELS)
        return 0;

    error_describe(error, STINT_BAD_INPUT, "%s: name the column of labels with --target%s",
                   source->path.text,
                   source->parts == SOURCE_LABELS ? "" : ", or their file with --labels");
    return list_columns(dialect, error);
}

static int choose_tag(const struct source *source, struct dialect *dialect, int tag,
                      struct column_use *uses, struct error *error)
{
    const char *word = source->options->tag_columns[tag];
    const int64_t named = find_column(&dialect->names, word);
    size_t first = (size_t)named + 1;
    size_t last = first;

    if (named < 0 && (!read_range(word, dialect->columns, &first, &last) || first != last)) {
        error_describe(error, STINT_BAD_INPUT, "%s has no column '%s' for %s", source->path.text,
                       word, source_tag_options[tag]);
        return list_columns(dialect, error);
    }
    uses[first - 1].role = COLUMN_DROPPED;
    uses[first - 1].tags[tag] = true;
    return 0;
}

/* The next column of that name that is not yet an input, or -1. */
static int64_t find_unused(struct dialect *dialect, const struct column_use *uses, const char *name)
{
    const int64_t first = find_column(&dialect->names, name);

    for (size_t column = (size_t)first; first >= 0 && column < dialect->columns; column++) {
        if (uses[column].role != COLUMN_INPUT &&
            strcmp(dialect->names.items[column], dialect->names.items[first]) == 0)
            return (int64_t)column;
    }
    return -1;
}

static int refuse_twins(const struct source *source, struct dialect *dialect,
                        const struct column_use *uses, struct error *error)
{
    for (size_t column = 0; column < dialect->columns; column++) {
        const char *name = dialect->names.items[column];
        const size_t first = (size_t)names_find(&dialect->names, name);

        if (uses[column].role != COLUMN_INPUT && uses[first].role == COLUMN_INPUT)
            return error_input(error, "%s: columns %zu and %zu are both named '%s'; remove one",
                               source->path.text, first + 1, column + 1, name);
    }
    return 0;
}

/* Columns that share a name are taken in their order. */
static int choose_inputs(const struct source *source, struct dialect *dialect,
                         struct column_use *uses, struct error *error)
{
    const struct name_list *wanted = &source->options->inputs;
    struct name_list missing = {0};
    int result = 0;

    if (source->options->dropped.count > 0)
        return error_input(error, "%s: the model's columns are taken by name; leave out --drop",
                           source->path.text);

    for (size_t column = 0; column < dialect->columns; column++)
        uses[column].role = COLUMN_DROPPED;
    for (size_t place = 0; place < wanted->count && result == 0; place++) {
        const int64_t column = find_unused(dialect, uses, wanted->items[place]);

        if (column < 0) {
            result = names_add(&missing, wanted->items[place], error);
        } else {
            uses[column].role = COLUMN_INPUT;
            uses[column].place = place;
        }
    }

    if (result == 0 && missing.count > 0) {
        error_describe(error, STINT_BAD_INPUT, "%s lacks the column%s ", source->path.text,
                       text_plural((int64_t)missing.count));
        names_append_to_error(&missing, error);
        error_append(error, ", which the model was trained on");
        result = list_columns(dialect, error);
    }
    names_clear(&missing);
    return result < 0 ? -1 : refuse_twins(source, dialect, uses, error);
}

static void place_in_order(const struct dialect *dialect, struct column_use *uses,
                           enum column_role role)
{
    size_t place = 0;

    for (size_t column = 0; column < dialect->columns; column++) {
        if (uses[column].role == role)
            uses[column].place = place++;
    }
}

/* The columns that the model's targets came from, if the table has them all beside its inputs. */
static void choose_usual_targets(const struct name_list *names, struct dialect *dialect,
                                 struct column_use *uses)
{
    for (size_t i = 0; i < names->count; i++) {
        const int64_t column = find_column(&dialect->names, names->items[i]);

        if (column < 0 || uses[column].role == COLUMN_INPUT)
            return;
    }
    for (size_t i = 0; i < names->count; i++) {
        struct column_use *use = &uses[find_column(&dialect->names, names->items[i])];

        /* Two names may find one column. */
        if (use->role == COLUMN_TARGET)
            break;
        use->role = COLUMN_TARGET;
        use->place = i;
    }
}

static int describe(struct source *source, const struct dialect *dialect,
                    const struct column_use *uses, struct error *error)
{
    source->encoding = INPUT_FLOATS;
    source->has_doubles = true;
    source->rank = 1;

    for (size_t column = 0; column < dialect->columns; column++) {
        struct name_list *names =
            uses[column].role == COLUMN_INPUT ? &source->columns : &source->label_names;

        source->extents[0] += uses[column].role == COLUMN_INPUT;
        source->label_width += uses[column].role == COLUMN_TARGET;
        if (uses[column].role != COLUMN_DROPPED && dialect->names.count > 0 &&
            names_add(names, dialect->names.items[column], error) < 0)
            return -1;
    }

    source->decimal = dialect->decimal;
    source->are_categories = memory_allocate((size_t)source->extents[0], sizeof(bool), error);
    if (!source->are_categories)
        return -1;
    for (size_t column = 0; column < dialect->columns; column++) {
        if (uses[column].role == COLUMN_INPUT)
            source->are_categories[uses[column].place] = uses[column].is_category;
    }

    if (source->extents[0] == 0 && source->parts != SOURCE_LABELS) {
        error_describe(error, STINT_BAD_INPUT, "%s has no column left for the inputs",
                       source->path.text);
        return list_columns(dialect, error);
    }
    return 0;
}

static int assign_for_model(const struct source *source, struct assignment targets,
                            struct error *error)
{
    const struct source_options *options = source->options;
    size_t inputs = 0;

    if (choose_inputs(source, targets.dialect, targets.uses, error) < 0 ||
        assign_option(targets, &options->targets, error) < 0)
        return -1;

    place_in_order(targets.dialect, targets.uses, COLUMN_TARGET);
    if (options->targets.count == 0)
        choose_usual_targets(&options->usual_targets, targets.dialect, targets.uses);

    for (size_t column = 0; column < targets.dialect->columns; column++)
        inputs += targets.uses[column].role == COLUMN_INPUT;
    if (inputs < options->inputs.count)
        return error_input(error, "%s: --target names one of the model's inputs; leave it out",
                           source->path.text);
    return 0;
}

int columns_assign(struct source *source, struct dialect *dialect, struct column_use *uses,
                   struct error *error)
{
    const struct source_options *options = source->options;
    const struct assignment targets = {source, dialect, uses, COLUMN_TARGET, "--target"};
    const struct assignment dropped = {source, dialect, uses, COLUMN_DROPPED, "--drop"};
    const struct assignment categories = {source, dialect, uses, COLUMN_INPUT, "--categories"};

    for (int tag = 0; tag < TAG_COUNT; tag++) {
        if (options->tag_columns[tag] && choose_tag(source, dialect, tag, uses, error) < 0)
            return -1;
    }
    if (options->inputs.count > 0 && dialect->names.count > 0)
        return assign_for_model(source, targets, error) < 0
                   ? -1
                   : describe(source, dialect, uses, error);

    if (assign_option(targets, &options->targets, error) < 0 ||
        assign_option(dropped, &options->dropped, error) < 0 ||
        assign_option(categories, &options->categories, error) < 0)
        return -1;

    drop_index(source, dialect, uses);
    if (source->parts != SOURCE_INPUTS && options->targets.count == 0 &&
        choose_only_column(source, dialect, uses, error) < 0)
        return -1;

    place_in_order(dialect, uses, COLUMN_INPUT);
    place_in_order(dialect, uses, COLUMN_TARGET);
    return describe(source, dialect, uses, error);
}
