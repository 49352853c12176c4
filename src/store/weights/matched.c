#include "store/weights/matched.h"

#include "store/checkpoint/stored.h"

#include <stdlib.h>

void matched_weights_destroy(struct matched_weights *weights)
{
    if (!weights)
        return;

    state_dict_clear(&weights->dict);
    free(weights->arrays);
    free(weights);
}

static int read_integers(const struct named_array *array, float *values, struct error *error)
{
    int64_t *integers = memory_allocate(array->form.count, sizeof *integers, error);
    const int result =
        integers ? named_array_read(array, 0, array->form.count, integers, error) : -1;

    for (size_t i = 0; result == 0 && i < array->form.count; i++)
        values[i] = (float)integers[i];
    free(integers);
    return result;
}

static int read_reals(const struct named_array *array, const struct tensor *tensor, float *values,
                      struct error *error)
{
    float *filter = memory_allocate(stored_filter_floats(tensor), sizeof *filter, error);
    const int result = filter ? named_array_read(array, 0, tensor->count, values, error) : -1;

    if (result == 0)
        stored_to_state(tensor, values, tensor->count, filter);
    free(filter);
    return result;
}

int matched_weights_read(const struct matched_weights *weights, const struct model *model,
                         int index, float *values, struct error *error)
{
    const struct named_array *array = weights ? &weights->arrays[index] : NULL;

    if (!array || !array->file)
        return 0;

    const int result = array->form.is_integer
                           ? read_integers(array, values, error)
                           : read_reals(array, &model->tensors[index], values, error);
    return result < 0 ? -1 : 1;
}
