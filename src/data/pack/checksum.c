#include "data/pack/checksum.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#define CHECKSUM_ATTRIBUTE "xxh3"

enum {
    BLOCK_BYTES = 1 << 20
};

static void add_strings(XXH3_state_t *state, char **strings, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *string = strings[i] ? strings[i] : "";

        XXH3_64bits_update(state, string, strlen(string) + 1);
        H5free_memory(strings[i]);
    }
}

/* 1 unless it is stored in chunks. */
static size_t rows_in_chunk(hid_t dataset)
{
    const hid_t creation = H5Dget_create_plist(dataset);
    hsize_t rows = 1;

    if (H5Pget_layout(creation) == H5D_CHUNKED)
        H5Pget_chunk(creation, 1, &rows);
    h5_close(creation);
    return MAX_OF(rows, 1);
}

/* Reads whole rows, a block at a time. */
static bool add_dataset(XXH3_state_t *state, hid_t dataset, hid_t type, hid_t space)
{
    hsize_t extents[H5S_MAX_RANK] = {0};
    hsize_t start[H5S_MAX_RANK] = {0};
    const int rank = H5Sget_simple_extent_dims(space, extents, NULL);
    const hsize_t rows = extents[0];

    if (rank < 1 || rows == 0)
        return rank >= 1;

    const size_t row_bytes = H5Sget_simple_extent_npoints(space) / rows * H5Tget_size(type);
    const size_t unit = rows_in_chunk(dataset);
    const size_t block_rows = MAX_OF(BLOCK_BYTES / MAX_OF(row_bytes * unit, 1), 1) * unit;
    void *block = calloc(block_rows, MAX_OF(row_bytes, 1));
    bool read = block != NULL;

    for (; read && start[0] < rows; start[0] += block_rows) {
        extents[0] = MIN_OF(block_rows, rows - start[0]);

        const hid_t memory = H5Screate_simple(rank, extents, NULL);
        read = H5Sselect_hyperslab(space, H5S_SELECT_SET, start, NULL, extents, NULL) >= 0 &&
               H5Dread(dataset, type, memory, space, H5P_DEFAULT, block) >= 0;
        h5_close(memory);

        if (read && H5Tis_variable_str(type) > 0)
            add_strings(state, block, extents[0] * row_bytes / sizeof(char *));
        else if (read)
            XXH3_64bits_update(state, block, extents[0] * row_bytes);
    }
    free(block);
    return read;
}

static bool compute(hid_t dataset, int64_t *checksum)
{
    XXH3_state_t *state = XXH3_createState();
    const hid_t type = H5Dget_type(dataset);
    const hid_t space = H5Dget_space(dataset);
    const bool read = state && type >= 0 && space >= 0 && XXH3_64bits_reset(state) == XXH_OK &&
                      add_dataset(state, dataset, type, space);

    if (read)
        *checksum = (int64_t)XXH3_64bits_digest(state);
    h5_close(space);
    h5_close(type);
    XXH3_freeState(state);
    return read;
}

int checksum_attach(hid_t file, const char *name, struct error *error)
{
    const hid_t dataset = H5Dopen2(file, name, H5P_DEFAULT);
    int64_t checksum;
    const int result = compute(dataset, &checksum)
                           ? h5_set_integer(dataset, CHECKSUM_ATTRIBUTE, checksum, error)
                           : error_failure(error, "out of memory while building a shard");

    h5_close(dataset);
    return result;
}

int checksum_verify(hid_t file, const char *name, struct error *error)
{
    const hid_t dataset = H5Dopen2(file, name, H5P_DEFAULT);
    int64_t stored;
    int64_t found;
    int result = 0;

    if (dataset < 0 || !compute(dataset, &found))
        result = error_input(error, "/%s cannot be read", name);
    else if (h5_get_integer(dataset, CHECKSUM_ATTRIBUTE, &stored, error) < 0)
        result = error_input(error, "/%s has no checksum", name);
    else if (found != stored)
        result = error_input(error, "/%s does not match its checksum", name);

    h5_close(dataset);
    return result;
}
