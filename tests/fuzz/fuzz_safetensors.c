/* Files of weights. */
#include "support.h"

#include "store/weights/safetensors.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct state_dict dict = {0};
    struct error error = {0};
    size_t taken = 0;

    if (safetensors_read(&dict, fuzz_file(bytes, size), &error) < 0) {
        fuzz_check_refusal(&error);
        fuzz_require(dict.count == 0);
    }

    for (size_t i = 0; i < dict.count; i++) {
        const struct array_form *form = &dict.arrays[i].form;
        size_t count = 1;

        for (int axis = 0; axis < form->rank; axis++)
            count *= (size_t)form->extents[axis];
        fuzz_require(count == form->count);
        taken += array_form_bytes(form);
        fuzz_require(taken <= 8 * size);

        void *values = malloc(array_form_bytes(form) + 1);
        fuzz_require(values && named_array_read(&dict.arrays[i], 0, count, values, &error) == 0);
        free(values);
    }

    state_dict_clear(&dict);
    return 0;
}
