#include "data/frame/frame.h"

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/frame/pandas.h"
#include "data/read/filter.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_TABLES = 1000
};

struct frame {
    const char *path;
    hid_t file;
    struct sheet sheet;
    int64_t next;

    char *text; /* of a row: its cells end to end, each with a NUL */
    size_t text_capacity;
    char **cells;
};

struct search {
    struct name_list *tables;
    struct error *error;
};

static bool holds_records(hid_t file, const char *name)
{
    const hid_t dataset = H5Dopen2(file, name, H5P_DEFAULT);
    const hid_t type = H5Dget_type(dataset);
    const bool is_complex = H5Tget_nmembers(type) == 2 && H5Tget_member_index(type, "r") == 0;
    const bool found = H5Tget_class(type) == H5T_COMPOUND && !is_complex;

    h5_close(type);
    h5_close(dataset);
    return found;
}

static herr_t note_table(hid_t file, const char *name, const H5L_info_t *link, void *context)
{
    const struct search *search = context;
    struct path whole;

    (void)link;
    if (path_format(&whole, search->error, "/%s", name) < 0 || pandas_is_part(file, whole.text) ||
        !(pandas_is_frame(file, whole.text) || holds_records(file, whole.text)))
        return 0;
    return names_add(search->tables, whole.text, search->error) < 0 ||
           search->tables->count == MAX_TABLES;
}

static void list_tables(hid_t file, struct name_list *tables)
{
    struct error ignored;

    H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, note_table, &(struct search){tables, &ignored});
}

bool frame_is_in(const char *path)
{
    struct name_list tables = {0};
    struct error ignored;

    h5_lock();
    const hid_t file = h5_open(path, &ignored);
    if (file >= 0 && H5Aexists(file, "shards") <= 0)
        list_tables(file, &tables);
    h5_close(file);
    h5_unlock();

    const bool found = tables.count > 0;
    names_clear(&tables);
    return found;
}

static int lay_out(struct frame *frame, const char *name, bool quiet, struct error *error)
{
    struct sheet *sheet = &frame->sheet;

    sheet_clear(sheet);
    *sheet = (struct sheet){.file = frame->file, .rows = -1};

    int result = pandas_is_frame(frame->file, name) ? pandas_lay_out(sheet, name, error)
                                                    : sheet_add_dataset(sheet, name, error);
    if (result == 0 && sheet->count == 0)
        result = error_input(error, "has no column of numbers or text");
    if (result < 0)
        error_prepend(error, "%s: %s ", frame->path, name);
    for (size_t i = 0; result == 0 && !quiet && i < sheet->passed_over.count; i++)
        log_note("%s: leaving out the column '%s', which holds neither numbers nor text",
                 frame->path, sheet->passed_over.items[i]);
    return result;
}

/* A wanted name may be a list, with commas. */
static bool has_columns(struct name_list *names, const struct name_list *wanted)
{
    for (size_t i = 0; i < wanted->count; i++) {
        char first[SHEET_MAX_NAME];

        snprintf(first, sizeof first, "%.*s", (int)strcspn(wanted->items[i], ","),
                 wanted->items[i]);
        if (names_find(names, wanted->items[i]) < 0 && names_find(names, first) < 0)
            return false;
    }
    return true;
}

static const char *choose_table(struct frame *frame, const struct name_list *tables,
                                const struct name_list *wanted)
{
    const char *chosen = NULL;
    struct error ignored;

    if (tables->count == 1)
        return tables->items[0];

    for (size_t i = 0; wanted->count > 0 && i < tables->count; i++) {
        if (lay_out(frame, tables->items[i], true, &ignored) < 0 ||
            !has_columns(&frame->sheet.names, wanted))
            continue;
        if (chosen)
            return NULL;
        chosen = tables->items[i];
    }
    return chosen;
}

static int refuse_choice(const struct frame_request *request, const struct name_list *tables,
                         struct error *error)
{
    if (tables->count == 0)
        return error_input(error,
                           "%s is an HDF5 file without records or a data frame, and its arrays "
                           "need no packing: give it as data.train.path",
                           request->path);
    if (request->name)
        error_describe(error, STINT_BAD_INPUT, "%s has no table '%s' for --input; its tables are ",
                       request->path, request->name);
    else
        error_describe(error, STINT_BAD_INPUT,
                       "%s holds several tables; name one with --input: ", request->path);
    names_append_to_error(tables, error);
    return -1;
}

static int find_table(struct frame *frame, const struct frame_request *request, struct error *error)
{
    struct name_list tables = {0};
    struct path given;
    const char *name = given.text;

    if (request->name &&
        path_format(&given, error, "/%s", request->name + (request->name[0] == '/')) < 0)
        return -1;

    list_tables(frame->file, &tables);
    if (!request->name)
        name = choose_table(frame, &tables, request->wanted);
    else if (!pandas_is_frame(frame->file, name) && names_find(&tables, name) < 0)
        name = NULL;

    const int result =
        name ? lay_out(frame, name, request->quiet, error) : refuse_choice(request, &tables, error);
    if (result == 0 && !request->name && tables.count > 1 && !request->quiet)
        log_note("%s: taking the table %s", request->path, name);
    names_clear(&tables);
    return result;
}

struct frame *frame_open(const struct frame_request *request, struct name_list *names,
                         struct error *error)
{
    struct frame *frame = memory_allocate(1, sizeof *frame, error);

    if (!frame)
        return NULL;

    h5_lock();
    filter_register();
    frame->path = request->path;
    frame->file = h5_open(request->path, error);
    const bool is_found = frame->file >= 0 && find_table(frame, request, error) == 0;
    h5_unlock();

    if (is_found && (frame->cells = memory_allocate(frame->sheet.count, sizeof(char *), error)) &&
        names_add_all(names, &frame->sheet.names, error) == 0)
        return frame;
    frame_close(frame);
    return NULL;
}

void frame_close(struct frame *frame)
{
    if (!frame)
        return;

    h5_lock();
    sheet_clear(&frame->sheet);
    h5_close(frame->file);
    h5_unlock();
    free(frame->text);
    free(frame->cells);
    free(frame);
}

static int read_cells(struct frame *frame, struct error *error)
{
    size_t used = 0;

    for (size_t column = 0; column < frame->sheet.count; column++) {
        const char *cell = sheet_cell(&frame->sheet, column, frame->next, error);
        const size_t size = cell ? strlen(cell) + 1 : 0;

        if (!cell || memory_reserve(&frame->text, &frame->text_capacity, used + size, 1, error) < 0)
            return -1;
        memcpy(frame->text + used, cell, size);
        used += size;
    }

    char *cell = frame->text;
    for (size_t column = 0; column < frame->sheet.count; column++, cell += strlen(cell) + 1)
        frame->cells[column] = cell;
    return 0;
}

int frame_next(struct frame *frame, struct row *row, struct error *error)
{
    if (frame->next == frame->sheet.rows)
        return 0;

    h5_lock();
    const int result = read_cells(frame, error);
    h5_unlock();
    if (result < 0) {
        error_prepend(error, "%s: the table ", frame->path);
        return -1;
    }
    *row = (struct row){frame->cells, frame->sheet.count, frame->sheet.count, frame->next++};
    return 1;
}
