#include "data/pack/preview.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

enum {
    PREVIEW_BYTES = 4000000, /* after which the fewest rows will do */
    FEWEST_ROWS = 3
};

/* The earlier wins a tie: rows with semicolons may well have decimal commas too. */
static const char DELIMITERS[] = "\t;|, ";

void preview_clear(struct preview *preview)
{
    for (size_t i = 0; i < preview->count; i++)
        free(preview->rows[i].cells);
    preview->count = 0;
}

/* The copy's cells and their text are one allocation. Returns its size, or -1. */
static int64_t keep_row(struct preview *preview, const struct row *row, struct error *error)
{
    const char *last = row->cells[row->count - 1];
    const size_t text_size = (size_t)(last - row->cells[0]) + strlen(last) + 1;
    const size_t size = row->count * sizeof(char *) + text_size;
    char **cells = memory_allocate(size, 1, error);

    if (!cells)
        return -1;

    char *text = memcpy(cells + row->count, row->cells[0], text_size);
    for (size_t i = 0; i < row->count; i++)
        cells[i] = text + (row->cells[i] - row->cells[0]);

    preview->rows[preview->count] = *row;
    preview->rows[preview->count++].cells = cells;
    return (int64_t)size;
}

static size_t rows_with(const struct preview *preview, size_t cells)
{
    size_t count = 0;

    for (size_t i = 0; i < preview->count; i++)
        count += preview->rows[i].count == cells;
    return count;
}

/* On failure, the rows before the fault remain. */
static int read_rows(struct preview *preview, const char *path, char delimiter, struct error *error)
{
    struct row_reader *rows = rows_open(path, delimiter, error);
    int result = rows ? 1 : -1;
    int64_t bytes = 0;
    struct row row;

    preview_clear(preview);
    while (result > 0 && preview->count < PREVIEW_ROWS &&
           (bytes < PREVIEW_BYTES || preview->count < FEWEST_ROWS)) {
        result = rows_next(rows, &row, error);

        const int64_t size = result > 0 ? keep_row(preview, &row, error) : 0;
        result = size < 0 ? -1 : result;
        bytes += size;
    }
    rows_close(rows);

    preview->delimiter = delimiter;
    preview->cells = 0;
    for (size_t i = 0; i < preview->count; i++) {
        if (rows_with(preview, preview->rows[i].count) >= rows_with(preview, preview->cells))
            preview->cells = preview->rows[i].count;
    }
    return result < 0 ? -1 : 0;
}

/* Spaces separate numbers, as numpy.savetxt() writes them, but not the words of a class name. */
static bool ends_in_numbers(const struct preview *preview)
{
    const struct row *last = &preview->rows[preview->count - 1];
    size_t texts = 0;
    double value;

    for (size_t i = 0; i < last->count; i++)
        texts += cell_read(last->cells[i], DECIMAL_UNKNOWN, &value) == CELL_TEXT;
    return 2 * texts < last->count;
}

/* What part of the rows have the usual number of cells, or 0 if that is not several. */
static double agreement(const struct preview *preview)
{
    if (preview->cells < 2 || (preview->delimiter == ' ' && !ends_in_numbers(preview)))
        return 0;
    return (double)rows_with(preview, preview->cells) / (double)preview->count;
}

static char choose_delimiter(struct preview *preview, const char *path, bool decimal_comma)
{
    char best = '\0';
    double best_agreement = 0;
    bool one_column = false;
    struct error ignored;

    for (const char *delimiter = DELIMITERS; *delimiter; delimiter++) {
        const bool whole = read_rows(preview, path, *delimiter, &ignored) == 0;
        const double found = agreement(preview);

        /* 1,5 is one number where the user says so; and spaces are the last resort. */
        if (*delimiter == DELIMITERS[0])
            one_column = whole && preview->cells == 1;
        if ((*delimiter == ',' && decimal_comma && one_column && preview->cells == 2) ||
            (*delimiter == ' ' && best))
            continue;

        /* A quoted cell is a fault under any delimiter but the right one. */
        const double weighted = whole ? found : found / 2;
        if (weighted > best_agreement) {
            best = *delimiter;
            best_agreement = weighted;
        }
    }
    return best ? best : one_column ? DELIMITERS[0] : ',';
}

static enum decimal_mark choose_decimal(const struct preview *preview)
{
    bool point = false;
    bool comma = false;
    double value;

    for (size_t i = 0; i < preview->count; i++) {
        for (size_t j = 0; j < preview->rows[i].filled; j++) {
            const char *cell = preview->rows[i].cells[j];
            const bool by_point = cell_read(cell, DECIMAL_POINT, &value) == CELL_NUMBER;
            const bool by_comma = cell_read(cell, DECIMAL_COMMA, &value) == CELL_NUMBER;

            point |= by_point && !by_comma;
            comma |= by_comma && !by_point;
        }
    }

    if (point != comma)
        return point ? DECIMAL_POINT : DECIMAL_COMMA;
    /* Spreadsheets write semicolons where a point groups thousands. */
    return comma || preview->delimiter == ';' ? DECIMAL_UNKNOWN : DECIMAL_LIKELY_POINT;
}

int preview_read(struct preview *preview, const char *path, enum source_choice decimal_comma,
                 struct error *error)
{
    preview->count = 0;

    const char delimiter = choose_delimiter(preview, path, decimal_comma == CHOICE_YES);
    if (read_rows(preview, path, delimiter, error) < 0)
        return -1;
    if (preview->count == 0)
        return error_input(error, "%s holds no samples", path);

    if (decimal_comma == CHOICE_OPEN)
        preview->decimal = choose_decimal(preview);
    else
        preview->decimal = decimal_comma == CHOICE_YES ? DECIMAL_COMMA : DECIMAL_POINT;
    return 0;
}
