/* Tables as a source, with a sample in each row: CSV and TSV files, lists of labels, and the
 * records and data frames of HDF5 files. */
#include "data/pack/columns.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/frame/frame.h"
#include "data/pack/rows.h"

#include <ctype.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct table {
    struct dialect dialect;
    struct row_reader *rows; /* or else the frame */
    struct frame *frame;
    struct column_use *uses;
    const char **cells; /* of the inputs, and then of the labels */
    size_t input_count;
    void *inputs; /* floats or doubles */
    double *labels;
    int64_t totals;     /* rows that begin as a spreadsheet's sums do */
    int64_t total_line; /* of the latest */
    int64_t first_unlabelled;
    int64_t na_line; /* of the latest label NA that was taken for a missing one */
    bool has_codes;  /* some label is two capitals, as EU is */
};

static bool recognise(const char *start, size_t size)
{
    return size > 0 && strlen(start) == size;
}

static int skip_head(const struct source *source, struct error *error)
{
    const struct table *table = source->state;
    const size_t titles = table->dialect.title_rows;
    struct row row;

    for (size_t i = 0; i < titles + (table->dialect.names.count > 0); i++) {
        const int found = rows_next(table->rows, &row, error);

        if (found <= 0)
            return found;
        if (i < titles && !source->options->quiet)
            log_note("%s: passing over line %lld, '%.40s', as a title", source->path.text,
                     (long long)row.line, row.cells[0]);
    }
    return 0;
}

static int assign_columns(struct source *source, struct error *error)
{
    struct table *table = source->state;

    table->uses = memory_allocate(table->dialect.columns, sizeof *table->uses, error);
    if (!table->uses || columns_assign(source, &table->dialect, table->uses, error) < 0)
        return -1;

    table->cells = memory_allocate(table->dialect.columns, sizeof *table->cells, error);
    table->inputs = memory_allocate(source->extents[0], sizeof(double), error);
    table->labels = memory_allocate(source->label_width, sizeof *table->labels, error);
    table->input_count = (size_t)source->extents[0];
    return table->cells && table->inputs && table->labels ? 0 : -1;
}

static int open_table(struct source *source, struct error *error)
{
    struct table *table = memory_allocate(1, sizeof *table, error);

    source->state = table;
    if (!table || dialect_find(&table->dialect, source->path.text, source->options, error) < 0 ||
        assign_columns(source, error) < 0)
        return -1;

    table->rows = rows_open(source->path.text, table->dialect.delimiter, error);
    return table->rows ? skip_head(source, error) : -1;
}

static bool recognise_frame(const char *start, size_t size)
{
    (void)size;
    return text_starts_with(start, "\x89HDF");
}

static int open_frame(struct source *source, struct error *error)
{
    const struct source_options *options = source->options;
    const struct frame_request request = {
        source->path.text, options->member,
        options->inputs.count > 0 ? &options->inputs : &options->targets, options->quiet};
    struct table *table = memory_allocate(1, sizeof *table, error);

    source->state = table;
    if (!table || !(table->frame = frame_open(&request, &table->dialect.names, error)))
        return -1;

    table->dialect.decimal = DECIMAL_POINT;
    table->dialect.columns = table->dialect.names.count;
    return assign_columns(source, error);
}

static void close_table(struct source *source)
{
    struct table *table = source->state;

    names_clear(&table->dialect.names);
    rows_close(table->rows);
    frame_close(table->frame);
    free(table->cells);
    free(table->uses);
    free(table->inputs);
    free(table->labels);
    free(table);
}

static int refuse_text(const struct source *source, const struct row *row, size_t column,
                       const char *fault, struct error *error)
{
    const struct table *table = source->state;

    error_describe(error, STINT_BAD_INPUT, "column ");
    columns_append_to_error(&table->dialect, column, error);
    error_append(error, " %s: it has '%.60s'; correct that, or empty the cell", fault,
                 row->cells[column]);

    if (!source->follows_model && table->uses[column].role == COLUMN_INPUT) {
        error_append(error, ", or add --categories ");
        columns_append_to_error(&table->dialect, column, error);
        error_append(error, " or --drop ");
        columns_append_to_error(&table->dialect, column, error);
    }
    return source_locate(source, row->line, error);
}

static int refuse_cell(const struct source *source, const struct row *row, size_t column,
                       enum cell_kind kind, struct error *error)
{
    const struct table *table = source->state;
    const char *cell = row->cells[column];
    double value;

    error_describe(error, STINT_BAD_INPUT, "column ");
    columns_append_to_error(&table->dialect, column, error);

    if (kind == CELL_MISSING)
        error_append(error, " has a missing value, '%s'; fill it in, or remove the row", cell);
    else if (kind == CELL_AMBIGUOUS)
        error_append(error,
                     " has '%.60s', whose mark may be decimal or group thousands; say which "
                     "is decimal with --decimal point or --decimal comma",
                     cell);
    else if (kind == CELL_NUMBER)
        error_append(error, " has '%.60s', which is too large for float32; scale the column", cell);
    else if (cell_read(cell, DECIMAL_UNKNOWN, &value) == CELL_NUMBER)
        error_append(error, " has '%.60s', but the table's decimal mark is a %s; use one mark",
                     cell, table->dialect.decimal == DECIMAL_COMMA ? "comma" : "point");
    else
        return refuse_text(source, row, column, "is not numeric", error);
    return source_locate(source, row->line, error);
}

static int read_input(struct source *source, const struct row *row, size_t column, double *value,
                      struct error *error)
{
    const struct table *table = source->state;
    const bool has_types = source->types.count > 0;
    struct column_type *type = has_types ? &source->types.items[table->uses[column].place]
                                         : &(struct column_type){.kind = COLUMN_NUMBER};
    const char *cell = row->cells[column];
    enum cell_kind kind = CELL_TEXT;
    struct phrase room;

    if (type->kind == COLUMN_NUMBER) {
        kind = cell_read(cell, table->dialect.decimal, value);
        if ((kind == CELL_NUMBER || kind == CELL_TRUTH) && fabs(*value) <= FLT_MAX)
            return 0;
    }
    if (type->kind == COLUMN_DATE && date_read(cell, type->order, value))
        return 0;
    if (type->kind == COLUMN_CATEGORY && !cell_is_missing(cell)) {
        *value = (double)column_type_find(type, cell_category(cell, table->dialect.decimal, &room));
        if (*value != COLUMN_UNLISTED || name_is_utf8(cell))
            return 0;
        error_describe(error, STINT_BAD_INPUT, "a cell is not UTF-8; save the table as CSV UTF-8");
        return source_locate(source, row->line, error);
    }

    *value = NAN;
    if (type->kind == COLUMN_UNUSED || (has_types && cell_is_blank(cell)))
        return 0;
    return type->kind == COLUMN_DATE ? refuse_text(source, row, column, "is not all dates", error)
                                     : refuse_cell(source, row, column, kind, error);
}

static int read_label(const struct source *source, const struct row *row, size_t column,
                      struct source_sample *sample, struct error *error)
{
    const struct table *table = source->state;
    const char *cell = row->cells[column];
    double *value = &table->labels[table->uses[column].place];
    const enum cell_kind kind = cell_read(cell, table->dialect.decimal, value);

    if (source->label_width == 1 && cell[0] && kind != CELL_NUMBER && kind != CELL_AMBIGUOUS)
        sample->label.text = cell;
    else if ((kind != CELL_NUMBER && kind != CELL_TRUTH) || fabs(*value) > FLT_MAX)
        return refuse_cell(source, row, column, kind, error);
    else
        sample->label.values = table->labels;
    return 0;
}

static int read_cells(struct source *source, const struct row *row, struct source_sample *sample,
                      struct error *error)
{
    const struct table *table = source->state;
    const bool reads_inputs = source->parts & SOURCE_INPUTS && !source->gives_cells;

    for (size_t column = 0; column < table->dialect.columns; column++) {
        const struct column_use *use = &table->uses[column];
        double value;

        if (use->role == COLUMN_TARGET && source->parts & SOURCE_LABELS &&
            read_label(source, row, column, sample, error) < 0)
            return -1;
        if (use->role != COLUMN_INPUT || !reads_inputs)
            continue;

        if (read_input(source, row, column, &value, error) < 0)
            return -1;
        if (source->encoding == INPUT_DOUBLES)
            ((double *)table->inputs)[use->place] = value;
        else
            ((float *)table->inputs)[use->place] = (float)value;
    }

    sample->input = table->inputs;
    sample->size = (size_t)source->extents[0] * source_value_bytes(source);
    sample->cells = table->cells;
    sample->label_cells = table->cells + table->input_count;
    return 0;
}

static int read_tags(const struct source *source, const struct row *row,
                     struct source_sample *sample, struct error *error)
{
    const struct table *table = source->state;

    for (size_t i = 0; i < table->dialect.columns * TAG_COUNT; i++) {
        const size_t column = i / TAG_COUNT;
        const size_t tag = i % TAG_COUNT;
        const char *cell = row->cells[column];

        if (!table->uses[column].tags[tag])
            continue;
        if (!name_is_utf8(cell) || (tag == TAG_GROUP && !cell[0])) {
            error_describe(error, STINT_BAD_INPUT, "the cell for %s is %s", source_tag_options[tag],
                           cell[0] ? "not UTF-8; save the table as CSV UTF-8"
                                   : "empty; fill it in");
            return source_locate(source, row->line, error);
        }
        sample->tags[tag] = cell;
    }
    return 0;
}

static void note_total(struct table *table, const struct row *row)
{
    static const char *const words[] = {"total", "totals", "grand total", "sum", "average", "mean"};
    size_t first = 0;

    while (!row->cells[first][0])
        first++;

    const char *cell = row->cells[first];
    const size_t length = strcspn(cell, ":");
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (length == strlen(words[i]) && strncasecmp(cell, words[i], length) == 0) {
            table->totals++;
            table->total_line = row->line;
        }
    }
}

/* If earlier rows begin alike, the word is a value like any other. */
static int check_last_row(const struct source *source, struct error *error)
{
    const struct table *table = source->state;

    if (table->totals != 1 || table->total_line != source->position)
        return 0;

    error_describe(error, STINT_BAD_INPUT,
                   "the last row sums up the others, and is no sample; remove it or, if it is one, "
                   "move it up");
    return source_locate(source, source->position, error);
}

static int check_unlabelled(const struct source *source, struct error *error)
{
    const struct table *table = source->state;

    if (table->na_line > 0 && table->has_codes) {
        error_describe(error, STINT_BAD_INPUT,
                       "the label 'NA' may be a missing value, or a code as the other labels are; "
                       "empty those cells, or take it as a class name with --target-kind class");
        return source_locate(source, table->na_line, error);
    }
    if (source->skipped > 0 && !source->options->quiet)
        log_warning("%s: leaving out %s row%s whose target is missing, from %s %lld on",
                    source->path.text, text_count(source->skipped).text,
                    text_plural(source->skipped), source->type->unit,
                    (long long)table->first_unlabelled);
    return 0;
}

static bool skips_row(struct source *source)
{
    struct table *table = source->state;
    const struct source_options *options = source->options;

    if (!options->skips_unlabelled || !(source->parts & SOURCE_LABELS))
        return false;

    for (int i = 0; i < source->label_width; i++) {
        const char *cell = table->cells[table->input_count + (size_t)i];

        if (!cell[0] ||
            ((!options->trusts_labels || source->label_width > 1) && cell_is_missing(cell))) {
            table->na_line = strcmp(cell, "NA") == 0 ? source->position : table->na_line;
            if (source->skipped++ == 0)
                table->first_unlabelled = source->position;
            return true;
        }
        table->has_codes |=
            isupper((unsigned char)cell[0]) && isupper((unsigned char)cell[1]) && !cell[2];
    }
    return false;
}

static int take_row(struct source *source, struct row *row, struct error *error)
{
    struct table *table = source->state;
    const size_t columns = table->dialect.columns;
    const int found =
        table->frame ? frame_next(table->frame, row, error) : rows_next(table->rows, row, error);

    if (found <= 0)
        return found < 0 || check_last_row(source, error) < 0 ? -1
                                                              : check_unlabelled(source, error);

    source->position = row->line;
    if (!table->frame)
        note_total(table, row);
    if (row->count < columns || row->filled > columns) {
        const size_t cells = row->count < columns ? row->count : row->filled;

        error_describe(error, STINT_BAD_INPUT,
                       "the row that begins '%.40s' has %zu column%s, but the table has %zu; "
                       "correct it, or remove it",
                       row->cells[0], cells, text_plural((int64_t)cells), columns);
        return source_locate(source, row->line, error);
    }

    for (size_t column = 0; column < columns; column++) {
        const struct column_use *use = &table->uses[column];

        if (use->role != COLUMN_DROPPED)
            table->cells[use->place + (use->role == COLUMN_TARGET ? table->input_count : 0)] =
                row->cells[column];
    }
    return 1;
}

static int next_row(struct source *source, struct source_sample *sample, struct error *error)
{
    struct row row;
    int found;

    do
        found = take_row(source, &row, error);
    while (found > 0 && skips_row(source));

    if (found <= 0)
        return found;
    if (read_tags(source, &row, sample, error) < 0)
        return -1;
    return read_cells(source, &row, sample, error) < 0 ? -1 : 1;
}

const struct source_type table_source = {
    .name = "a table",
    .unit = "line",
    .feature = FEATURE_COLUMNS,
    .recognise = recognise,
    .open = open_table,
    .next = next_row,
    .close = close_table,
};

const struct source_type frame_source = {
    .name = "an HDF5 file",
    .unit = "row",
    .feature = FEATURE_COLUMNS,
    .has_members = true,
    .recognise = recognise_frame,
    .open = open_frame,
    .next = next_row,
    .close = close_table,
};
