/* A sheet: named columns that lie in the rows of some HDF5 datasets, and their cells as text. Hold
 * HDF5's lock. A message goes on from the table's name. */
#ifndef STINT_DATA_FRAME_SHEET_H
#define STINT_DATA_FRAME_SHEET_H

#include "base/h5.h"
#include "base/pickle.h"
#include "base/text.h"
#include "data/names.h"
#include "data/read/number.h"

enum {
    SHEET_MAX_NAME = 512
};

enum sheet_storage {
    STORED_NUMBER,
    STORED_TRUTH,
    STORED_ENUM,
    STORED_FIXED_TEXT,
    STORED_VARYING_TEXT,
    STORED_OBJECT /* in a pickle */
};

struct sheet_column {
    enum sheet_storage storage;
    size_t block;
    size_t offset; /* in bytes within the block's row; of an object, its place in the row */
    size_t size;   /* in bytes; of an object, how many a row has */
    hid_t type;    /* of an enumeration */
    struct number_format format;
    const struct pickle_value *objects;

    /* What pandas says of it. */
    double ticks_in_second; /* of a date or a duration, else 0 */
    bool is_date;
    bool is_coded;          /* its numbers are places among `texts` */
    struct name_list texts; /* otherwise: any that stands for a missing value */
};

/* A dataset, of which some rows are in memory. */
struct sheet_block {
    hid_t dataset;
    hid_t type;
    size_t row_values;
    size_t row_bytes;
    int64_t room; /* for rows */
    int64_t first;
    int64_t held;
    char *bytes;
};

/* Starts as zeros, but for its file and `rows`, which is -1 until a column tells. */
struct sheet {
    hid_t file;
    int64_t rows;
    struct name_list names;
    struct name_list passed_over; /* columns of other types */
    struct sheet_column *columns;
    size_t count;
    size_t capacity;
    struct sheet_block *blocks;
    size_t block_count;
    size_t block_capacity;
    struct pickles pickles;
    char *cell;
    size_t cell_capacity;
};

void sheet_clear(struct sheet *sheet);

/* Adds a column for each value in a row of the dataset. A record's field has its own name, or
 * `outer.inner` within another, and the values of an array are `name_0`, `name_1` and so on. */
int sheet_add_dataset(struct sheet *sheet, const char *name, struct error *error);

/* Adds so many columns from a list that has their cells row by row, and that is in its pickles. */
int sheet_add_objects(struct sheet *sheet, const struct pickle_value *list, size_t columns,
                      struct error *error);

/* Keeps the columns at those places, each at most once, in that order and under those names. */
int sheet_arrange(struct sheet *sheet, const size_t *places, const struct name_list *names,
                  struct error *error);

/* Valid until the next call. Reading is quick if the rows come in order. */
const char *sheet_cell(struct sheet *sheet, size_t place, int64_t row, struct error *error);

/* Frees the texts of varying length that its rows point to. */
void sheet_block_forget(struct sheet_block *block);

/* Of a string, a number or a boolean; "" for None; NULL for any other object. */
const char *sheet_object_text(const struct pickle_value *value, struct phrase *room);

#define sheet_damaged(error)                                                                       \
    error_input(error, "is damaged, or laid out in a way that stint does not know; write it to "   \
                       "CSV, and pack that")

#endif
