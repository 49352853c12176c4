#include "cli/terminal.h"

#include "base/log.h"
#include "base/memory.h"
#include "cli/command.h"

#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#define GAP 2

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

void table_cell(json_t *table, const char *format, ...)
{
    char text[4096];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    const int width = make_printable(text);
    json_array_append_new(json_array_get(table, json_array_size(table) - 1),
                          json_pack("[s, i]", text, width));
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
    bool numbers = json_array_size(json_array_get(table, 0)) > 2;
    int width = 0;

    for (size_t row = 0; row < json_array_size(table); row++) {
        const struct cell cell = cell_at(table, row, column);

        width = MAX_OF(width, cell.width);
        numbers &= row == 0 || cell.text[strspn(cell.text, "0123456789.,%e+-")] == '\0';
    }
    return numbers ? width : -width;
}

void table_print(json_t *table, FILE *output)
{
    const size_t columns = json_array_size(json_array_get(table, 0));
    struct error ignored;
    int *widths = memory_allocate(columns, sizeof *widths, &ignored);

    for (size_t column = 0; widths && column < columns; column++)
        widths[column] = column_width(table, column);

    for (size_t row = 0; widths && row < json_array_size(table); row++) {
        int blanks = 0;

        for (size_t column = 0; column < columns; column++) {
            const struct cell cell = cell_at(table, row, column);
            const int padding = abs(widths[column]) - cell.width;

            fprintf(output, "%*s%s", blanks + (widths[column] > 0 ? padding : 0), "", cell.text);
            blanks = GAP + (widths[column] > 0 ? 0 : padding);
        }
        fputc('\n', output);
    }
    free(widths);
    json_decref(table);
}
