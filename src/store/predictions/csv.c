/* Predictions as CSV, which a spreadsheet may open: users' text never becomes a formula. */
#include "store/predictions/format.h"

#include "base/text.h"

#include <csv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_COLUMNS "name,predicted"

struct table {
    FILE *file;
    const struct legend *legend;
};

static bool recognise(const char *path)
{
    char start[sizeof FIRST_COLUMNS] = "";
    FILE *file = fopen(path, "rbe");
    const bool read = file && fgets(start, sizeof start, file);

    if (file)
        fclose(file);
    return read && strcmp(start, FIRST_COLUMNS) == 0;
}

/* A class that is called -1 stays that number. */
static bool is_number(const char *text)
{
    char *end;

    strtod(text, &end);
    return !*end && !text[strspn(text, "+-.0123456789eE")];
}

/* Text that has apostrophes in front already counts, so that the one added can be told apart. */
static bool passes_for_formula(const char *text)
{
    const char first = text[strspn(text, "' ")];

    return first && strchr("=+-@\t\r", first) && !is_number(text);
}

/* Spreadsheets in some languages split at semicolons, so those are quoted too. */
static bool put_text(FILE *file, const char *before, const char *text)
{
    struct error ignored;
    char *cell =
        text_format(&ignored, "%s%s", !before[0] && passes_for_formula(text) ? "'" : before, text);

    if (!cell)
        return false;

    if (strpbrk(cell, ",;\"\t\r\n") || cell[0] == ' ' || text_ends_with(cell, " "))
        csv_fwrite(file, cell, strlen(cell));
    else
        fputs(cell, file);
    free(cell);
    return true;
}

static bool put_header(FILE *file, const struct legend *legend)
{
    const bool real = legend->target == TARGET_REAL;
    bool written = true;

    fputs(real && legend->outputs > 1 ? "name" : FIRST_COLUMNS, file);
    if (legend->target == TARGET_CLASS)
        fputs(",probability", file);

    for (int i = 0; written && i < legend->outputs && !(real && legend->outputs == 1); i++) {
        fputc(',', file);
        written = put_text(file, real ? "predicted_" : "p_", legend->names.items[i]);
    }
    fputc('\n', file);
    return written;
}

static bool close_table(void *writer)
{
    struct table *table = writer;
    const bool closed = table->file && fclose(table->file) == 0;

    free(table);
    return closed;
}

static void *open_table(const char *path, const struct legend *legend)
{
    struct table *table = malloc(sizeof *table);

    if (!table)
        return NULL;

    *table = (struct table){fopen(path, "we"), legend};
    if (!table->file || !put_header(table->file, legend)) {
        close_table(table);
        return NULL;
    }
    return table;
}

static bool put_decision(FILE *file, const struct legend *legend, const double *values)
{
    struct error ignored;
    char *text = legend_text(legend, values, &ignored);

    fputc(',', file);
    const bool written = text && put_text(file, "", text);
    if (legend->target == TARGET_CLASS)
        fprintf(file, ",%.9g", values[legend_class(legend, values)]);
    free(text);
    return written;
}

static bool add_row(void *writer, const char *name, const double *values)
{
    const struct table *table = writer;
    const struct legend *legend = table->legend;

    if (!put_text(table->file, "", name) ||
        (legend->target != TARGET_REAL && !put_decision(table->file, legend, values)))
        return false;

    for (int i = 0; i < legend->outputs; i++)
        fprintf(table->file, ",%.9g", values[i]);
    fputc('\n', table->file);
    return !ferror(table->file);
}

const struct prediction_format csv_predictions = {recognise, open_table, add_row, close_table};
