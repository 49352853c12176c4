#include "cli/table_fit.h"

#include "base/sizes.h"
#include "cli/terminal.h"

#include <limits.h>
#include <stdbool.h>
#include <string.h>

enum {
    FIRST_RUN = 2,   /* its row, below two of headings */
    SHORT_VALUE = 16 /* columns to which a name or a value is cut before a key is given up */
};

#define ELLIPSIS "…"

struct fitting {
    json_t *table;
    json_t *roles;
    json_t *headings; /* in full */
    int width;
    struct error shared; /* what all rows have, as text for the note */
    struct error hidden;
};

static size_t count_of(const struct fitting *fitting)
{
    return json_array_size(fitting->roles);
}

static bool has_role(const struct fitting *fitting, size_t column, enum column_role role)
{
    return json_integer_value(json_array_get(fitting->roles, column)) == role;
}

static const char *heading_of(const struct fitting *fitting, size_t column)
{
    return json_string_value(json_array_get(fitting->headings, column));
}

static int excess(const struct fitting *fitting)
{
    return table_width(fitting->table) - fitting->width;
}

static const char *last_part(const char *key)
{
    return strchr(key, '.') ? strrchr(key, '.') + 1 : key;
}

/* "lr" for optimizer.lr, unless another key ends so too, or that says nothing. */
static const char *short_heading(const struct fitting *fitting, size_t column)
{
    const char *whole = heading_of(fitting, column);
    const char *last = last_part(whole);

    for (size_t other = 0; other < count_of(fitting); other++) {
        if (other != column && strcmp(last_part(heading_of(fitting, other)), last) == 0)
            return whole;
    }
    return has_role(fitting, column, COLUMN_KEY) && strcmp(last, "name") != 0 ? last : whole;
}

/* A heading that is wider than its values breaks over two rows, as near its middle as it can. */
static void set_heading(struct fitting *fitting, size_t column)
{
    const char *heading = short_heading(fitting, column);
    const size_t length = strlen(heading);
    size_t upper = 0;
    char text[256];

    table_replace(fitting->table, 1, column, "");
    for (size_t i = 1; i < length && (int)length > table_column_width(fitting->table, column);
         i++) {
        if (strchr(" ._", heading[i - 1]) && MAX_OF(i, length - i) < MAX_OF(upper, length - upper))
            upper = i;
    }
    snprintf(text, sizeof text, "%.*s", (int)upper - (upper > 0 && heading[upper - 1] == ' '),
             heading);
    table_replace(fitting->table, 0, column, text);
    table_replace(fitting->table, 1, column, heading + upper);
}

static void remove_column(struct fitting *fitting, size_t column)
{
    for (size_t row = 0; row < json_array_size(fitting->table); row++)
        json_array_remove(json_array_get(fitting->table, row), column);
    json_array_remove(fitting->roles, column);
    json_array_remove(fitting->headings, column);
}

static void hide(struct fitting *fitting, size_t column)
{
    error_prepend(&fitting->hidden, "%s%s", heading_of(fitting, column),
                  fitting->hidden.message[0] ? ", " : "");
    remove_column(fitting, column);
}

/* From the right, until the table is at most `slack` too wide, or only `kept` are left. */
static void hide_role(struct fitting *fitting, enum column_role role, int slack, size_t kept)
{
    size_t count = 0;

    for (size_t column = 0; column < count_of(fitting); column++)
        count += has_role(fitting, column, role);
    for (size_t column = count_of(fitting); column-- > 0 && count > kept;) {
        if (has_role(fitting, column, role) && excess(fitting) > slack) {
            hide(fitting, column);
            count--;
        }
    }
}

/* How many bytes all values of the column have in common at their start, or at their end. */
static size_t count_shared(const json_t *table, size_t column, bool at_end)
{
    const char *first = table_text(table, FIRST_RUN, column);
    const size_t whole = strlen(first);
    size_t shared = whole;

    for (size_t row = FIRST_RUN + 1; row < json_array_size(table); row++) {
        const char *text = table_text(table, row, column);
        const size_t length = strlen(text);
        size_t same = 0;

        while (same < MIN_OF(shared, length) &&
               (at_end ? first[whole - 1 - same] == text[length - 1 - same]
                       : first[same] == text[same]))
            same++;
        shared = same;
    }
    return shared;
}

static bool is_uniform(const json_t *table, size_t column)
{
    for (size_t row = FIRST_RUN + 1; row < json_array_size(table); row++) {
        if (strcmp(table_text(table, row, column), table_text(table, FIRST_RUN, column)) != 0)
            return false;
    }
    return true;
}

static void lift_uniform(struct fitting *fitting)
{
    for (size_t column = count_of(fitting); column-- > 0 && excess(fitting) > 0;) {
        const char *value = table_text(fitting->table, FIRST_RUN, column);

        if ((!has_role(fitting, column, COLUMN_STATE) &&
             !has_role(fitting, column, COLUMN_PROGRESS)) ||
            !is_uniform(fitting->table, column))
            continue;
        if (strcmp(value, "-") != 0)
            error_prepend(&fitting->shared, "%s %s%s", heading_of(fitting, column), value,
                          fitting->shared.message[0] ? ", " : "");
        remove_column(fitting, column);
    }
}

/* A sweep names its runs as in lr-0.1_seed-1. */
static bool is_in_names(const struct fitting *fitting, size_t column)
{
    bool is_named = has_role(fitting, 0, COLUMN_NAME) && has_role(fitting, column, COLUMN_KEY);
    char word[256];

    snprintf(word, sizeof word, "%s-", last_part(heading_of(fitting, column)));
    for (size_t row = FIRST_RUN; is_named && row < json_array_size(fitting->table); row++)
        is_named = strstr(table_text(fitting->table, row, 0), word) != NULL;
    return is_named;
}

/* Only if that lets the names stay whole, since commands need them. */
static void leave_keys_to_names(struct fitting *fitting)
{
    int saved = 0;

    for (size_t column = 0; column < count_of(fitting); column++) {
        if (is_in_names(fitting, column) || has_role(fitting, column, COLUMN_PROGRESS))
            saved += TABLE_GAP + table_column_width(fitting->table, column);
    }
    if (excess(fitting) <= 0 || excess(fitting) > saved)
        return;
    for (size_t column = count_of(fitting); column-- > 0;) {
        if (is_in_names(fitting, column))
            hide(fitting, column);
    }
    hide_role(fitting, COLUMN_PROGRESS, 0, 0);
}

static bool continues_letter(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/* Widens a gap in the text, from `from` to `to`, on alternate sides until the rest fits. */
static void cut(char *text, size_t from, size_t to, int width)
{
    const size_t length = strlen(text);

    for (bool left = false;; left = !left) {
        while (from > 0 && continues_letter(text[from]))
            from--;
        while (continues_letter(text[to]))
            to++;
        if (terminal_columns(text, from) + 1 + terminal_columns(text + to, length - to) <= width ||
            (from == 0 && to == length))
            break;
        if (to == length || (left && from > 0))
            from--;
        else
            to++;
    }
    memmove(text + from + strlen(ELLIPSIS), text + to, length - to + 1);
    memcpy(text + from, ELLIPSIS, sizeof ELLIPSIS - 1);
}

/* What all values begin or end with goes first, and then the middle of each. */
static void shorten(json_t *table, size_t column, int width)
{
    const bool is_alone = json_array_size(table) == FIRST_RUN + 1;
    const size_t start = is_alone ? 0 : count_shared(table, column, false);
    const size_t end = is_alone ? 0 : count_shared(table, column, true);
    const size_t over = (size_t)MAX_OF(table_column_width(table, column) - width, 0);

    for (size_t row = FIRST_RUN; over > 0 && row < json_array_size(table); row++) {
        char text[TABLE_CELL_BYTES + 3 * sizeof ELLIPSIS];
        size_t length = (size_t)snprintf(text, sizeof text, "%s", table_text(table, row, column));
        const size_t from_start = start > sizeof ELLIPSIS ? MIN_OF(start, over + 1) : 0;

        if (from_start <= over && end > sizeof ELLIPSIS && length > start + end)
            cut(text, length - MIN_OF(end, over - from_start + 2), length, INT_MAX);
        if (from_start > 0)
            cut(text, 0, from_start, INT_MAX);
        length = strlen(text);
        if (terminal_columns(text, length) > width)
            cut(text, length / 2, length / 2, width);
        table_replace(table, row, column, text);
    }
}

static void fit(struct fitting *fitting)
{
    const int name = has_role(fitting, 0, COLUMN_NAME) ? table_column_width(fitting->table, 0) : 0;
    const int slack = MAX_OF(name - SHORT_VALUE, 0);

    table_add_heading_row(fitting->table);
    for (size_t column = 0; column < count_of(fitting); column++)
        set_heading(fitting, column);

    hide_role(fitting, COLUMN_DETAIL, 0, 0);
    lift_uniform(fitting);
    leave_keys_to_names(fitting);
    for (size_t column = 0; column < count_of(fitting); column++) {
        if (has_role(fitting, column, COLUMN_KEY) && excess(fitting) > 0)
            shorten(
                fitting->table, column,
                MAX_OF(table_column_width(fitting->table, column) - excess(fitting), SHORT_VALUE));
    }
    hide_role(fitting, COLUMN_PROGRESS, slack, 0);
    hide_role(fitting, COLUMN_RESULT, slack, 2);
    hide_role(fitting, COLUMN_KEY, slack, 0);
    hide_role(fitting, COLUMN_RESULT, slack, 1);
    if (name > 0 && excess(fitting) > 0)
        shorten(fitting->table, 0, MAX_OF(name - excess(fitting), SHORT_VALUE / 2));
}

static void print_wrapped(const char *text, int width, FILE *output)
{
    for (int used = 0; *text; text += strspn(text, " ")) {
        const int length = (int)strcspn(text, " ");

        if (used > 0) {
            fputc(used + 1 + length > width ? '\n' : ' ', output);
            used = used + 1 + length > width ? 0 : used + 1;
        }
        used += fprintf(output, "%.*s", length, text);
        text += length;
    }
    fputc('\n', output);
}

void table_print_fitted(json_t *table, json_t *roles, int width, FILE *output)
{
    struct fitting fitting = {table, roles, json_array(), width};
    bool has_upper_heading = true;

    for (size_t column = 0; column < count_of(&fitting); column++)
        json_array_append_new(fitting.headings, json_string(table_text(table, 0, column)));
    if (width > 0 && excess(&fitting) > 0) {
        fit(&fitting);
        has_upper_heading = false;
    }
    for (size_t column = 0; column < count_of(&fitting); column++)
        has_upper_heading |= table_text(table, 0, column)[0] != '\0';
    if (!has_upper_heading)
        json_array_remove(table, 0);
    table_print(table, output);

    if (fitting.shared.message[0]) {
        error_prepend(&fitting.shared, "All runs: ");
        print_wrapped(fitting.shared.message, width, output);
    }
    if (fitting.hidden.message[0]) {
        error_prepend(&fitting.hidden, "No room for ");
        error_append(&fitting.hidden, "; add '| less -S' to see all");
        print_wrapped(fitting.hidden.message, width, output);
    }
    json_decref(fitting.headings);
    json_decref(roles);
}
