/* Predictions as CSV, which a spreadsheet may open: users' text never becomes a formula. */
#include "store/predictions/format.h"

#include "base/text.h"

#include <csv.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MIN_COLUMNS_OF_CLASSES = 5 /* name, predicted, probability, and one for each of two */
};

struct table {
    FILE *file;
    const struct label_names *label_names;
};

/* Of an existing file, its header and its first row. */
struct recognition {
    size_t row;
    size_t column;
    size_t columns;
    bool of_values;    /* the header names several real values */
    bool of_classes;   /* it has `probability` */
    bool has_features; /* which a user may have added */
    size_t first_true; /* the columns of the truth, whose cells may be anything */
    size_t end_true;
    bool ends_in_number;
    bool foreign;
};

static bool heads_truth(const char *text)
{
    return strcmp(text, "true") == 0 || text_starts_with(text, "true_");
}

static bool is_own_heading(const struct recognition *seen, const char *text)
{
    if (seen->column == 0)
        return strcmp(text, "name") == 0;
    if (text_starts_with(text, "feature_") || (seen->column > 1 && heads_truth(text)))
        return true;
    if (seen->of_values)
        return text_starts_with(text, "predicted_");
    if (seen->column == 1)
        return strcmp(text, "predicted") == 0;
    return text_starts_with(text, "p_") || (seen->column == 2 && strcmp(text, "probability") == 0);
}

static void see_cell(void *cell, size_t length, void *context)
{
    struct recognition *seen = context;
    const char *text = length > 0 ? cell : "";
    char *end;

    if (seen->row == 0) {
        seen->of_values |= seen->column == 1 && text_starts_with(text, "predicted_");
        seen->of_classes |= strcmp(text, "probability") == 0;
        seen->has_features |= text_starts_with(text, "feature_");
        seen->foreign |= !is_own_heading(seen, text);
        seen->columns++;
        if (heads_truth(text)) {
            seen->first_true = seen->end_true > 0 ? seen->first_true : seen->column;
            seen->end_true = seen->column + 1;
        }
    }
    strtod(text, &end);
    if (seen->column < seen->first_true || seen->column >= seen->end_true)
        seen->ends_in_number = end > text && !*end;
    seen->column++;
}

/* Spreadsheets and Python's csv module end a row with a carriage return. */
static void see_row(int ending, void *context)
{
    struct recognition *seen = context;

    seen->foreign |= ending != '\n' || seen->columns < 2 || seen->column != seen->columns ||
                     (seen->row > 0 && !seen->ends_in_number);
    seen->row++;
    seen->column = 0;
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

static int true_values(const struct label_names *label_names)
{
    return label_names->has_truth && label_names->target != TARGET_CLASS ? label_names->outputs : 0;
}

static bool put_header(FILE *file, const struct label_names *label_names)
{
    const bool real = label_names->target == TARGET_REAL;
    bool written = true;

    fputs(real && label_names->outputs != 1 ? "name" : "name,predicted", file);
    if (label_names->target == TARGET_CLASS)
        fputs(",probability", file);

    for (int i = 0; written && i < label_names->outputs && !(real && label_names->outputs == 1);
         i++) {
        fputc(',', file);
        written = put_text(file, real ? "predicted_" : "p_", label_names->names.items[i]);
    }
    if (label_names->has_truth && true_values(label_names) <= 1)
        fputs(",true", file);
    for (int i = 0; written && true_values(label_names) > 1 && i < label_names->outputs; i++) {
        fputc(',', file);
        written = put_text(file, "true_", label_names->names.items[i]);
    }
    for (size_t i = 0; i < label_names_features(label_names); i++)
        fprintf(file, ",feature_%zu", i);
    fputc('\n', file);
    return written;
}

/* Earlier predictions may have been of another input, with or without the truth. */
static bool has_header(FILE *file, struct label_names label_names, bool has_truth)
{
    label_names.has_truth = has_truth;

    char *header = NULL;
    size_t size = 0;
    FILE *memory = open_memstream(&header, &size);
    bool same = memory && put_header(memory, &label_names);

    same &= memory && fclose(memory) == 0;
    rewind(file);
    for (size_t i = 0; same && i < size; i++)
        same = fgetc(file) == (unsigned char)header[i];
    free(header);
    return same;
}

/* Anyone may head a table with name,predicted or name,predicted,p_value. */
static bool recognise(const char *path, const struct label_names *label_names)
{
    struct recognition seen = {0};
    struct csv_parser parser;
    FILE *file = fopen(path, "rbe");
    char letter;

    csv_init(&parser, CSV_APPEND_NULL);
    while (file && seen.row < 2 && !seen.foreign && fread(&letter, 1, 1, file) == 1) {
        if (csv_parse(&parser, &letter, 1, see_cell, see_row, &seen) != 1)
            break;
    }
    csv_free(&parser);

    const bool unmistakable =
        seen.of_classes && !seen.has_features &&
        seen.columns - (seen.end_true - seen.first_true) >= MIN_COLUMNS_OF_CLASSES &&
        seen.end_true - seen.first_true <= 1;
    const bool own =
        file && seen.row == 2 && !seen.foreign &&
        (unmistakable || !label_names || has_header(file, *label_names, seen.end_true > 0));
    if (file)
        fclose(file);
    return own;
}

static bool close_table(void *writer)
{
    struct table *table = writer;
    const bool closed = table->file && fclose(table->file) == 0;

    free(table);
    return closed;
}

static void *open_table(const char *path, const struct label_names *label_names)
{
    struct table *table = malloc(sizeof *table);

    if (!table)
        return NULL;

    *table = (struct table){fopen(path, "we"), label_names};
    if (!table->file || !put_header(table->file, label_names)) {
        close_table(table);
        return NULL;
    }
    return table;
}

static bool put_decision(FILE *file, const struct label_names *label_names, const double *values)
{
    /* An empty cell would say that the sample has none of the labels. */
    if (isnan(values[0]))
        return fputs(label_names->target == TARGET_CLASS ? ",,nan" : ",nan", file) >= 0;

    struct error ignored;
    char *text = label_names_text(label_names, values, &ignored);

    fputc(',', file);
    const bool written = text && put_text(file, "", text);
    if (label_names->target == TARGET_CLASS)
        fprintf(file, ",%.9g", values[label_names_class(label_names, values)]);
    free(text);
    return written;
}

static bool put_truth(FILE *file, const struct label_names *label_names, struct truth truth)
{
    for (int i = 0; i < true_values(label_names); i++)
        fprintf(file, ",%s", isnan(truth.values[i]) ? "" : text_real(truth.values[i]).text);
    return !truth.class_name || (fputc(',', file) != EOF && put_text(file, "", truth.class_name));
}

static bool add_row(void *writer, const char *name, const double *values,
                    const struct true_target *truth)
{
    const struct table *table = writer;
    const struct label_names *label_names = table->label_names;

    if (!put_text(table->file, "", name) ||
        (label_names->target != TARGET_REAL && !put_decision(table->file, label_names, values)))
        return false;

    for (int i = 0; i < label_names->outputs; i++)
        fprintf(table->file, ",%.*g", label_names->statistics->target_origin[i] != 0 ? 17 : 9,
                values[i]);
    if (!put_truth(table->file, label_names, truth->given))
        return false;
    for (size_t i = 0; i < label_names_features(label_names); i++)
        fprintf(table->file, ",%.9g", values[(size_t)label_names->outputs + i]);
    fputc('\n', table->file);
    return !ferror(table->file);
}

const struct prediction_format csv_predictions = {recognise, open_table, add_row, close_table};
