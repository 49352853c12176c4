#include "store/checksum.h"

#include "base/memory.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

struct hashing {
    XXH128_hash_t whole;
    XXH128_hash_t model;
    struct checksums *checksums;
    hsize_t file_bytes;
    char *bytes;
    size_t capacity;
    struct error *error;
};

static XXH128_hash_t chain(XXH128_hash_t before, XXH128_hash_t next)
{
    const uint64_t words[] = {before.low64, before.high64, next.low64, next.high64};

    return XXH3_128bits(words, sizeof words);
}

static int hash_dataset(struct hashing *hashing, hid_t dataset, const char *name)
{
    hsize_t extents[H5S_MAX_RANK];
    const hid_t type = H5Dget_type(dataset);
    const hid_t space = H5Dget_space(dataset);
    const int rank = H5Sget_simple_extent_dims(space, extents, NULL);
    const hssize_t count = H5Sget_simple_extent_npoints(space);
    const size_t size = (size_t)count * H5Tget_size(type);
    const bool read =
        rank >= 0 && size <= hashing->file_bytes &&
        memory_reserve(&hashing->bytes, &hashing->capacity, size + 1, 1, hashing->error) == 0 &&
        H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, hashing->bytes) >= 0;

    h5_close(space);
    h5_close(type);
    if (!read)
        return -1;

    XXH128_hash_t hash = XXH3_128bits(name, strlen(name));
    hash = chain(hash, XXH3_128bits(extents, (size_t)rank * sizeof *extents));
    hash = chain(hash, XXH3_128bits(hashing->bytes, size));

    hashing->whole = chain(hashing->whole, hash);
    if (text_starts_with(name, "model/")) {
        hashing->model = chain(hashing->model, hash);
        hashing->checksums->model_tensors++;
        hashing->checksums->model_values += count;
    }
    return 0;
}

static herr_t visit(hid_t file, const char *name, const H5L_info_t *link, void *context)
{
    const hid_t object = H5Oopen(file, name, H5P_DEFAULT);
    int result = object < 0 ? -1 : 0;

    (void)link;
    if (result == 0 && H5Iget_type(object) == H5I_DATASET)
        result = hash_dataset(context, object, name);
    h5_close(object);
    return result;
}

static void spell(char text[33], XXH128_hash_t hash)
{
    snprintf(text, 33, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
}

int checksums_compute(hid_t file, struct checksums *checksums, struct error *error)
{
    struct hashing hashing = {.checksums = checksums, .error = error};

    *checksums = (struct checksums){0};
    error_describe(error, STINT_BAD_INPUT, "its datasets cannot be read");
    H5Fget_filesize(file, &hashing.file_bytes);

    const herr_t result = H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, visit, &hashing);
    free(hashing.bytes);
    spell(checksums->whole, hashing.whole);
    spell(checksums->model, hashing.model);
    return result < 0 ? -1 : 0;
}
