#include "store/checkpoint/stored.h"

#include <stdio.h>
#include <string.h>

/* What is not in the state_dict goes into the group `apart`. If that is NULL, only the trained
 * tensors are listed. */
static int list_vector(struct stored_list *list, const char *group, const char *apart,
                       const struct checkpoint_arrays *arrays, int vector, float *values,
                       struct error *error)
{
    const bool is_listed = values || arrays->elsewhere & 1U << MIN_OF(vector, CHECKPOINT_MOMENTS);

    for (int i = 0; is_listed && i < arrays->model->tensor_count; i++) {
        const struct tensor *tensor = &arrays->model->tensors[i];

        if (!apart && tensor->kind != TENSOR_TRAINED)
            continue;
        if (memory_reserve(&list->items, &list->capacity, list->count + 1, sizeof *list->items,
                           error) < 0)
            return -1;

        struct stored_tensor *stored = &list->items[list->count++];
        *stored = (struct stored_tensor){.shape = {H5_KIND_FLOAT, .rank = tensor->shape.rank},
                                         .tensor = tensor,
                                         .vector = vector};
        stored->values = values ? values + tensor->offset : NULL;
        snprintf(stored->name, sizeof stored->name, "%s/%s",
                 apart && tensor->source && !tensor->source->in_state_dict ? apart : group,
                 tensor->name);
        for (int axis = 0; axis < tensor->shape.rank; axis++)
            stored->shape.extents[axis] = (uint64_t)tensor->shape.extents[axis];
    }
    return 0;
}

int stored_list(struct stored_list *list, const struct checkpoint_arrays *arrays,
                struct error *error)
{
    *list = (struct stored_list){0};
    if (list_vector(list, "model", "constants", arrays, CHECKPOINT_STATE, arrays->state, error) <
            0 ||
        list_vector(list, "ema", "ema_constants", arrays, CHECKPOINT_AVERAGE, arrays->average,
                    error) < 0)
        return -1;

    for (int i = 0; arrays->moment_names && arrays->moment_names[i]; i++) {
        float *values =
            arrays->moments ? arrays->moments + (size_t)i * arrays->model->trained_end : NULL;
        char group[48];

        snprintf(group, sizeof group, "optimizer/%s", arrays->moment_names[i]);
        if (list_vector(list, group, NULL, arrays, CHECKPOINT_MOMENTS + i, values, error) < 0)
            return -1;
    }
    return 0;
}

size_t stored_largest_tensor(const struct model *model)
{
    size_t largest = 0;

    for (int i = 0; i < model->tensor_count; i++)
        largest = MAX_OF(largest, model->tensors[i].count);
    return largest;
}

static void reorder(const struct tensor *tensor, float *values, size_t count, float *filter,
                    void (*copy)(const struct tensor *, const float *from, float *to))
{
    const struct tensor one = {.channels = tensor->channels,
                               .places = tensor->places,
                               .count = stored_filter_floats(tensor)};

    for (size_t done = 0; one.count > 0 && done < count; done += one.count)
        copy(&one, memcpy(filter, values + done, one.count * sizeof *filter), values + done);
}

void stored_to_pytorch(const struct tensor *tensor, float *values, size_t count, float *filter)
{
    reorder(tensor, values, count, filter, tensor_export);
}

void stored_to_state(const struct tensor *tensor, float *values, size_t count, float *filter)
{
    reorder(tensor, values, count, filter, tensor_import);
}
