/* Files from torch.save(), in each of their containers. */
#include "support.h"

#include "base/sizes.h"
#include "store/weights/torch/torch_file.h"

#include <stdlib.h>
#include <string.h>

enum {
    VALUES_READ = 256, /* at either end of a tensor */
    CENTRAL_CHECKSUM_AT = 16
};

/* Else next to no change would get past a zip archive's checksums. */
static void remove_checksums(uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i + CENTRAL_CHECKSUM_AT + 4 <= size; i++) {
        if (memcmp(bytes + i, "PK\1\2", 4) == 0)
            memset(bytes + i + CENTRAL_CHECKSUM_AT, 0, 4);
    }
}

static void read_array(const struct named_array *array)
{
    const size_t taken = MIN_OF(array->form.count, VALUES_READ);
    int64_t values[VALUES_READ];
    struct error error = {0};
    size_t count = 1;

    for (int axis = 0; axis < array->form.rank; axis++)
        count *= (size_t)array->form.extents[axis];
    fuzz_require(count == array->form.count);
    if (named_array_read(array, 0, taken, values, &error) < 0 ||
        named_array_read(array, count - taken, taken, values, &error) < 0)
        fuzz_check_refusal(&error);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    uint8_t *copy = malloc(size + 1);
    struct state_dict dict = {0};
    struct error error = {0};

    fuzz_require(copy);
    memcpy(copy, bytes, size);
    if (size % 8 != 0)
        remove_checksums(copy, size);

    const char *path = fuzz_file(copy, size);
    if (torch_file_is_one(path) && torch_file_read(&dict, path, &error) < 0)
        fuzz_check_refusal(&error);
    for (size_t i = 0; i < dict.count; i++) {
        fuzz_require(dict.arrays[i].form.count <= TORCH_FILE_MAX_EXPANDED);
        read_array(&dict.arrays[i]);
    }

    state_dict_clear(&dict);
    free(copy);
    return 0;
}
