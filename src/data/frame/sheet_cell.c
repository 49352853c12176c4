/* Reads a sheet's cells, and writes each as text that gives its value back. */
#include "data/frame/sheet.h"

#include "base/memory.h"

#include <byteswap.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum {
    MIN_CELL_BYTES = 1024 /* for a number, a date or the name in an enumeration */
};

void sheet_block_forget(struct sheet_block *block)
{
    const hsize_t values = (hsize_t)block->held * block->row_values;

    if (block->held == 0)
        return;

    const hid_t space = H5Screate_simple(1, &values, NULL);
    H5Dvlen_reclaim(block->type, space, H5P_DEFAULT, block->bytes);
    h5_close(space);
    block->held = 0;
}

static int read_rows(const struct sheet *sheet, struct sheet_block *block, int64_t first,
                     struct error *error)
{
    const size_t room = (size_t)MIN_OF(block->room, sheet->rows);
    const hsize_t extents[] = {(hsize_t)MIN_OF(block->room, sheet->rows - first),
                               block->row_values};

    if (!block->bytes && !(block->bytes = memory_allocate(room, block->row_bytes, error)))
        return -1;
    sheet_block_forget(block);

    const hid_t space = H5Dget_space(block->dataset);
    const hid_t memory = H5Screate_simple(2, extents, NULL);
    const bool read =
        H5Sselect_hyperslab(space, H5S_SELECT_SET, (hsize_t[]){(hsize_t)first, 0}, NULL, extents,
                            NULL) >= 0 &&
        H5Dread(block->dataset, block->type, memory, space, H5P_DEFAULT, block->bytes) >= 0;

    h5_close(memory);
    h5_close(space);
    block->first = first;
    block->held = read ? (int64_t)extents[0] : 0;
    return read ? 0
                : error_input(error, "is damaged, or compressed in a way that stint lacks; copy it "
                                     "again, or save it with zlib, Blosc or no compression");
}

/* text_real() would take many times as long. */
static const char *write_real(double value, char *text, size_t size)
{
    if (isnan(value))
        return "";
    if (fabs(value) < 0x1p53 && value == floor(value) && !(value == 0 && signbit(value)))
        snprintf(text, size, "%" PRId64, (int64_t)value);
    else
        snprintf(text, size, "%.17g", value);
    return text;
}

const char *sheet_object_text(const struct pickle_value *value, struct phrase *room)
{
    switch (value->kind) {
    case PICKLE_TEXT:
        return value->text;
    case PICKLE_INTEGER:
        snprintf(room->text, sizeof room->text, "%" PRId64, value->integer);
        return room->text;
    case PICKLE_REAL:
        return write_real(value->real, room->text, sizeof room->text);
    case PICKLE_GLOBAL:
        return text_ends_with(value->text, ".NA") ? "" : NULL;
    default:
        return value->kind == PICKLE_NONE ? "" : NULL;
    }
}

static const char *write_time(const struct sheet_column *column, int64_t ticks, char *text)
{
    const int64_t in_second = (int64_t)column->ticks_in_second;
    const int64_t rest = (ticks % in_second + in_second) % in_second;
    const time_t seconds = ticks / in_second - (ticks % in_second < 0);
    struct tm date;

    /* That is NumPy's NaT. */
    if (ticks == INT64_MIN)
        return "";
    if (!column->is_date)
        return write_real((double)ticks / column->ticks_in_second, text, MIN_CELL_BYTES);
    if (!gmtime_r(&seconds, &date))
        return "a date out of range";

    const size_t length = strftime(text, MIN_CELL_BYTES, "%Y-%m-%d %H:%M:%S", &date);
    if (rest > 0)
        snprintf(text + length, MIN_CELL_BYTES - length, ".%09" PRId64,
                 rest * (1000000000 / in_second));
    return text;
}

/* Identifiers and times of 64 bits have digits that a double lacks. */
static const char *write_number(const struct sheet_column *column, const char *stored, char *text)
{
    const enum number_type type = column->format.type;
    uint64_t bits;
    double value;

    number_convert(&column->format, stored, 1, NUMBER_F64, &value);
    if (column->is_coded)
        return value >= 0 && value < (double)column->texts.count
                   ? column->texts.items[(size_t)value]
                   : "";
    if (type != NUMBER_I64 && type != NUMBER_U64)
        return write_real(value, text, MIN_CELL_BYTES);

    memcpy(&bits, stored, sizeof bits);
    bits = column->format.swapped ? bswap_64(bits) : bits;
    if (column->ticks_in_second > 0)
        return write_time(column, (int64_t)bits, text);
    if (type == NUMBER_I64)
        snprintf(text, MIN_CELL_BYTES, "%" PRId64, (int64_t)bits);
    else
        snprintf(text, MIN_CELL_BYTES, "%" PRIu64, bits);
    return text;
}

/* It is padded with zeros or spaces. */
static const char *write_text(const struct sheet_column *column, const char *stored, char *text)
{
    size_t length = strnlen(stored, column->size);

    while (length > 0 && stored[length - 1] == ' ')
        length--;
    *(char *)mempcpy(text, stored, length) = '\0';
    return column->texts.count > 0 && strcmp(text, column->texts.items[0]) == 0 ? "" : text;
}

static const char *write_object(const struct sheet *sheet, size_t place, int64_t row,
                                struct error *error)
{
    const struct sheet_column *column = &sheet->columns[place];
    const char *text =
        sheet_object_text(pickle_item(column->objects, (size_t)row * column->size + column->offset),
                          (struct phrase *)sheet->cell);

    if (!text)
        error_describe(error, STINT_BAD_INPUT,
                       "has in row %" PRId64 " of its column '%s' a Python object that is neither "
                       "a number nor a text of up to %d bytes; write it to CSV, and pack that",
                       row, sheet->names.items[place], PICKLE_MAX_TEXT);
    return text;
}

const char *sheet_cell(struct sheet *sheet, size_t place, int64_t row, struct error *error)
{
    const struct sheet_column *column = &sheet->columns[place];
    const char *text;

    if (memory_reserve(&sheet->cell, &sheet->cell_capacity,
                       MAX_OF(column->size + 1, MIN_CELL_BYTES), 1, error) < 0)
        return NULL;
    if (column->storage == STORED_OBJECT)
        return write_object(sheet, place, row, error);

    struct sheet_block *block = &sheet->blocks[column->block];
    if ((row < block->first || row >= block->first + block->held) &&
        read_rows(sheet, block, row, error) < 0)
        return NULL;

    const char *stored =
        block->bytes + (size_t)(row - block->first) * block->row_bytes + column->offset;
    switch (column->storage) {
    case STORED_TRUTH:
        return *stored ? "True" : "False";
    case STORED_ENUM:
        return H5Tenum_nameof(column->type, stored, sheet->cell, MIN_CELL_BYTES) < 0 ? ""
                                                                                     : sheet->cell;
    case STORED_FIXED_TEXT:
        return write_text(column, stored, sheet->cell);
    case STORED_VARYING_TEXT:
        memcpy(&text, stored, sizeof text);
        return text ? text : "";
    default:
        return write_number(column, stored, sheet->cell);
    }
}
