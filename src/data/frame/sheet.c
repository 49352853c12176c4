#include "data/frame/sheet.h"

#include "base/memory.h"
#include "data/pack/rows.h"
#include "data/read/array.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    BLOCK_BYTES = 1 << 18,
    MAX_BLOCK_BYTES = 1 << 26, /* so as to take in a whole chunk */
    MAX_DEPTH = 16             /* of types within types */
};

/* A value within a block's row. */
struct field_place {
    size_t offset;
    const char *name;
    int depth;
};

static void clear_column(struct sheet_column *column)
{
    if (column->storage == STORED_ENUM)
        h5_close(column->type);
    names_clear(&column->texts);
}

void sheet_clear(struct sheet *sheet)
{
    for (size_t i = 0; i < sheet->count; i++)
        clear_column(&sheet->columns[i]);
    for (size_t i = 0; i < sheet->block_count; i++) {
        sheet_block_forget(&sheet->blocks[i]);
        h5_close(sheet->blocks[i].type);
        h5_close(sheet->blocks[i].dataset);
        free(sheet->blocks[i].bytes);
    }
    names_clear(&sheet->names);
    names_clear(&sheet->passed_over);
    pickles_clear(&sheet->pickles);
    free(sheet->columns);
    free(sheet->blocks);
    free(sheet->cell);
    *sheet = (struct sheet){0};
}

static int add_column(struct sheet *sheet, struct sheet_column column, const char *name,
                      struct error *error)
{
    int result = 0;

    if (sheet->count == ROWS_MAX_CELLS)
        result = error_input(error, "has more columns than the limit of %s",
                             text_count(ROWS_MAX_CELLS).text);
    else if (!name_is_utf8(name))
        result = error_input(error, "has a column whose name is not UTF-8; rename it");
    else if (memory_reserve(&sheet->columns, &sheet->capacity, sheet->count + 1, sizeof column,
                            error) < 0 ||
             names_add_normalized(&sheet->names, name, error) < 0)
        result = -1;

    if (result < 0)
        clear_column(&column);
    else
        sheet->columns[sheet->count++] = column;
    return result;
}

static int add_values(struct sheet *sheet, hid_t type, struct field_place place,
                      struct error *error);

static int add_elements(struct sheet *sheet, hid_t type, size_t count, struct field_place place,
                        struct error *error)
{
    char name[SHEET_MAX_NAME];
    int result = 0;

    for (size_t i = 0; result == 0 && i < count; i++) {
        const struct field_place element = {place.offset + i * H5Tget_size(type), name,
                                            place.depth + 1};

        snprintf(name, sizeof name, "%.400s_%zu", place.name, i);
        result = add_values(sheet, type, element, error);
    }
    return result;
}

static int add_fields(struct sheet *sheet, hid_t type, struct field_place place,
                      struct error *error)
{
    char name[SHEET_MAX_NAME];
    int result = 0;

    for (int i = 0; result == 0 && i < H5Tget_nmembers(type); i++) {
        const hid_t member = H5Tget_member_type(type, (unsigned)i);
        const struct field_place field = {place.offset + H5Tget_member_offset(type, (unsigned)i),
                                          name, place.depth + 1};
        char *own = H5Tget_member_name(type, (unsigned)i);

        snprintf(name, sizeof name, "%.250s%s%.250s", place.name, place.name[0] ? "." : "",
                 own ? own : "");
        result = add_values(sheet, member, field, error);
        H5free_memory(own);
        h5_close(member);
    }
    return result;
}

static int add_values(struct sheet *sheet, hid_t type, struct field_place place,
                      struct error *error)
{
    const H5T_class_t kind = H5Tget_class(type);
    struct sheet_column column = {
        .block = sheet->block_count - 1, .offset = place.offset, .size = H5Tget_size(type)};

    if (place.depth > MAX_DEPTH || column.size == 0 ||
        place.offset + column.size > sheet->blocks[column.block].row_bytes)
        return sheet_damaged(error);
    if (kind == H5T_COMPOUND)
        return add_fields(sheet, type, place, error);
    if (kind == H5T_ARRAY) {
        const hid_t element = H5Tget_super(type);
        const int result = add_elements(
            sheet, element, column.size / MAX_OF(H5Tget_size(element), 1), place, error);

        h5_close(element);
        return result;
    }

    if (kind == H5T_STRING) {
        column.storage = H5Tis_variable_str(type) > 0 ? STORED_VARYING_TEXT : STORED_FIXED_TEXT;
    } else if (kind == H5T_BITFIELD && column.size == 1) {
        column.storage = STORED_TRUTH; /* as PyTables has booleans */
    } else if (kind == H5T_ENUM) {
        column.storage = STORED_ENUM;
        column.type = H5Tcopy(type);
    } else if ((kind != H5T_INTEGER && kind != H5T_FLOAT) ||
               !array_describe_number(&column.format, type)) {
        return names_add(&sheet->passed_over, place.name, error);
    }
    return add_column(sheet, column, place.name, error);
}

static int set_rows(struct sheet *sheet, hsize_t rows, struct error *error)
{
    if (rows > (hsize_t)1 << 40 || (sheet->rows >= 0 && (hsize_t)sheet->rows != rows))
        return sheet_damaged(error);
    sheet->rows = (int64_t)rows;
    return 0;
}

/* Returns the dataset's rank. */
static int describe_block(struct sheet *sheet, struct sheet_block *block, struct error *error)
{
    const hid_t space = H5Dget_space(block->dataset);
    const hid_t creation = H5Dget_create_plist(block->dataset);
    hsize_t extents[H5S_MAX_RANK] = {0, 1};
    hsize_t chunk[H5S_MAX_RANK] = {0};
    const int rank = H5Sget_simple_extent_dims(space, extents, NULL);

    H5Pget_chunk(creation, H5S_MAX_RANK, chunk);
    h5_close(creation);
    h5_close(space);

    block->type = H5Dget_type(block->dataset);
    if (rank < 1 || rank > 2 || extents[1] == 0 || H5Tget_size(block->type) == 0)
        return sheet_damaged(error);
    if ((double)extents[1] * (double)H5Tget_size(block->type) > ROWS_MAX_BYTES)
        return error_input(error, "has longer rows than the limit of %s",
                           text_bytes(ROWS_MAX_BYTES).text);

    block->row_values = extents[1];
    block->row_bytes = extents[1] * H5Tget_size(block->type);
    block->room = (int64_t)MAX_OF(DIVIDE_UP(BLOCK_BYTES, block->row_bytes),
                                  MIN_OF(chunk[0], MAX_BLOCK_BYTES / block->row_bytes));
    return set_rows(sheet, extents[0], error) < 0 ? -1 : rank;
}

int sheet_add_dataset(struct sheet *sheet, const char *name, struct error *error)
{
    if (memory_reserve(&sheet->blocks, &sheet->block_capacity, sheet->block_count + 1,
                       sizeof *sheet->blocks, error) < 0)
        return -1;

    struct sheet_block *block = &sheet->blocks[sheet->block_count++];
    *block = (struct sheet_block){H5Dopen2(sheet->file, name, H5P_DEFAULT), .type = -1};

    const struct field_place start = {.name = ""};
    const int rank = describe_block(sheet, block, error);
    if (rank < 0)
        return -1;
    return rank == 1 ? add_values(sheet, block->type, start, error)
                     : add_elements(sheet, block->type, block->row_values, start, error);
}

int sheet_add_objects(struct sheet *sheet, const struct pickle_value *list, size_t columns,
                      struct error *error)
{
    if (columns == 0 || list->count % columns != 0)
        return sheet_damaged(error);

    int result = set_rows(sheet, list->count / columns, error);
    for (size_t i = 0; result == 0 && i < columns; i++) {
        const struct sheet_column column = {STORED_OBJECT, .offset = i, .size = columns,
                                            .objects = list};

        result = add_column(sheet, column, "", error);
    }
    return result;
}

int sheet_arrange(struct sheet *sheet, const size_t *places, const struct name_list *names,
                  struct error *error)
{
    struct sheet_column *columns = memory_allocate(names->count, sizeof *columns, error);

    if (!columns)
        return -1;

    for (size_t i = 0; i < names->count; i++) {
        columns[i] = sheet->columns[places[i]];
        sheet->columns[places[i]] = (struct sheet_column){0};
    }
    for (size_t i = 0; i < sheet->count; i++)
        clear_column(&sheet->columns[i]);
    free(sheet->columns);
    sheet->columns = columns;
    sheet->count = sheet->capacity = names->count;

    names_clear(&sheet->names);
    return names_add_all(&sheet->names, names, error);
}
