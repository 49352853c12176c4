#include "cli/terminal.h"

#include "base/log.h"
#include "base/memory.h"
#include "cli/command.h"

#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

/* Names are UTF-8, whatever a job's environment says. */
static locale_t unicode;

/* Replaces in place what cannot be printed, and returns how many columns the text takes. */
static int make_printable(char *text)
{
    locale_t before = uselocale(unicode);
    char *kept = text;
    int width = 0;

    while (*text) {
        wchar_t letter;
        const int length = (int)mbrtowc(&letter, text, MB_CUR_MAX, &(mbstate_t){0});
        const int columns = length > 0 ? wcwidth(letter) : -1;

        if (columns < 0)
            *kept++ = '?';
        else
            kept = (char *)memmove(kept, text, (size_t)length) + length;
        text += MAX_OF(length, 1);
        width += columns < 0 ? 1 : columns;
    }
    *kept = '\0';
    uselocale(before);
    return width;
}

static void log_printable(const char *line)
{
    struct error copy;

    error_describe(&copy, STINT_OK, "%s", line);
    terminal_fail(&copy);
}

void terminal_prepare(void)
{
    if (!unicode)
        unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    log_set_sink(log_printable);
}

int terminal_fail(struct error *error)
{
    make_printable(error->message);
    return command_fail(error);
}

void table_row(json_t *table)
{
    json_array_append_new(table, json_array());
}

static json_t *cell_of(char *text)
{
    const int width = make_printable(text);

    return json_pack("[s, i]", text, width);
}

void table_cell(json_t *table, const char *format, ...)
{
    char text[TABLE_CELL_BYTES];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    json_array_append_new(json_array_get(table, json_array_size(table) - 1), cell_of(text));
}

int terminal_columns(const char *text, size_t bytes)
{
    char copy[TABLE_CELL_BYTES];

    snprintf(copy, sizeof copy, "%.*s", (int)bytes, text);
    return make_printable(copy);
}

void table_replace(json_t *table, size_t row, size_t column, const char *text)
{
    char copy[TABLE_CELL_BYTES];

    snprintf(copy, sizeof copy, "%s", text);
    json_array_set_new(json_array_get(table, row), column, cell_of(copy));
}

/* The row has one more cell than the others, which marks it. */
void table_add_heading_row(json_t *table)
{
    json_t *row = json_array();

    while (json_array_size(row) <= json_array_size(json_array_get(table, 0)))
        json_array_append_new(row, cell_of((char[]){""}));
    json_array_insert_new(table, 0, row);
}

static size_t count_columns(const json_t *table)
{
    return json_array_size(json_array_get(table, json_array_size(table) - 1));
}

struct cell {
    const char *text;
    int width;
};

static struct cell cell_at(const json_t *table, size_t row, size_t column)
{
    struct cell cell = {"", 0};

    json_unpack(json_array_get(json_array_get(table, row), column), "[s, i]", &cell.text,
                &cell.width);
    return cell;
}

/* Positive for flush right and negative for flush left, as in printf. */
static int column_width(const json_t *table, size_t column)
{
    const size_t headings = 1 + (json_array_size(json_array_get(table, 0)) > count_columns(table));
    bool numbers = count_columns(table) > 2;
    int width = 0;

    for (size_t row = 0; row < json_array_size(table); row++) {
        const struct cell cell = cell_at(table, row, column);

        width = MAX_OF(width, cell.width);
        numbers &= row < headings || cell.text[strspn(cell.text, "0123456789.,%e+-")] == '\0';
    }
    return numbers ? width : -width;
}

const char *table_text(const json_t *table, size_t row, size_t column)
{
    return cell_at(table, row, column).text;
}

int table_column_width(const json_t *table, size_t column)
{
    return abs(column_width(table, column));
}

int table_width(const json_t *table)
{
    int width = -TABLE_GAP;

    for (size_t column = 0; column < count_columns(table); column++)
        width += TABLE_GAP + table_column_width(table, column);
    return width;
}

void table_print(json_t *table, FILE *output)
{
    const size_t columns = count_columns(table);
    struct error ignored;
    int *widths = memory_allocate(columns, sizeof *widths, &ignored);

    for (size_t column = 0; widths && column < columns; column++)
        widths[column] = column_width(table, column);

    for (size_t row = 0; widths && row < json_array_size(table); row++) {
        int blanks = 0;

        for (size_t column = 0; column < columns; column++) {
            const struct cell cell = cell_at(table, row, column);
            const int padding = abs(widths[column]) - cell.width;

            blanks += widths[column] > 0 ? padding : 0;
            if (cell.text[0]) {
                fprintf(output, "%*s%s", blanks, "", cell.text);
                blanks = 0;
            }
            blanks += TABLE_GAP + (widths[column] > 0 ? 0 : padding);
        }
        fputc('\n', output);
    }
    free(widths);
    json_decref(table);
}
