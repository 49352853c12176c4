/* An array: what there is to know about one HDF5 dataset to read rows of it, mostly without HDF5.
 * A row is all that belongs to one sample. The struct is plain data, to be sent between ranks. */
#ifndef STINT_DATA_READ_ARRAY_H
#define STINT_DATA_READ_ARRAY_H

#include "data/read/files.h"
#include "data/read/filter.h"
#include "data/read/number.h"

#include <jansson.h>

enum {
    ARRAY_MAX_RANK = 6
};

/* How the bytes are got at. Only the last keeps other threads waiting while it unpacks. */
enum array_route {
    ROUTE_CONTIGUOUS,  /* read from `address` */
    ROUTE_LOCATED,     /* HDF5 says where a chunk is */
    ROUTE_RAW_CHUNKS,  /* HDF5 reads a chunk, and stint unpacks it */
    ROUTE_THROUGH_HDF5 /* HDF5 does it all */
};

struct array {
    int rank;
    int row_axis; /* the first, unless the caller makes it the last */
    int64_t extents[ARRAY_MAX_RANK];
    int64_t chunk[ARRAY_MAX_RANK]; /* zeros unless it is chunked */
    bool text;
    bool widened; /* of a rare type, which HDF5 turns into doubles */
    struct number_format format;
    struct filters filters;
    enum array_route route;
    int64_t address;
    bool elsewhere; /* some of it lies in other files */
};

/* A dataset in an open file. */
struct array_source {
    const struct array *array;
    const char *name;
    struct open_file *file;
    int which; /* for file_dataset() */
};

/* For a name that does not open as a dataset: if it is neither absent nor a group, says why and
 * returns true. Hold HDF5's lock. */
bool array_explain_unopened(hid_t file, const char *path, const char *name, struct error *error);

/* Refuses what is neither numbers nor text, or cannot be read. The format is that of the numbers as
 * they are stored, until conventions_read() has seen it. Hold HDF5's lock. */
int array_describe(struct array *array, hid_t file, const char *path, const char *name,
                   struct error *error);

/* The same, but a single value is taken for a list of one. */
int array_describe_any(struct array *array, hid_t file, const char *path, const char *name,
                       struct error *error);

/* False for a type that is none of the usual ones in either byte order. Hold HDF5's lock. */
bool array_describe_number(struct number_format *format, hid_t stored);

/* 0 unless it is chunked. */
int64_t array_chunks(const struct array *array);

/* Takes the route on which a small box costs the same, however many chunks there are. */
void array_prepare_for_boxes(struct array *array);

static inline int64_t array_rows(const struct array *array)
{
    return array->extents[array->row_axis];
}

int64_t array_row_values(const struct array *array);

/* How many rows cost little more to read than one of them does. */
int64_t array_grain(const struct array *array);

/* Reads rows as `type`, which is as for number_convert(). The axes keep their stored order. */
int array_read(const struct array_source *source, int64_t first, int64_t rows,
               enum number_type type, void *values, struct error *error);

struct array_box;

int array_read_box(const struct array_source *source, const struct array_box *box,
                   enum number_type type, void *values, struct error *error);

/* Reads rows of text as a JSON array, which the caller releases. Hold HDF5's lock. */
json_t *array_read_text(const struct array *array, hid_t dataset, int64_t first, int64_t rows,
                        struct error *error);

#endif
