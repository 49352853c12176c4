#include "store/weights/imported_dict.h"

#include <string.h>

static struct array_form form_of(const struct exported_tensor *tensor)
{
    struct array_form form = {.rank = tensor->shape.rank, .count = 1};

    form.integer_type = integer_type_named(tensor->dtype);
    form.is_integer = form.integer_type != NULL;
    for (int axis = 0; axis < form.rank; axis++) {
        form.extents[axis] = tensor->shape.extents[axis];
        form.count *= (size_t)form.extents[axis];
    }
    return form;
}

static int add_tensor(struct state_dict *dict, const struct state_dict *stored,
                      const struct exported_tensor *tensor, struct error *error)
{
    const struct array_form form = form_of(tensor);
    struct named_array own = {0};

    for (size_t i = 0; i < stored->count && !own.file; i++) {
        const struct named_array *array = &stored->arrays[i];

        if (strcmp(array->name, tensor->name) == 0 && array->form.count == form.count &&
            !array->form.is_integer)
            own = *array;
    }
    if (!own.file && form.count > 0)
        return error_input(error, "the tensor %s is missing, or has another size or type",
                           tensor->name);

    own.form = form;
    own.is_rounded = form.is_integer;

    int result = 0;
    for (int i = -1; result == 0 && i < tensor->alias_count; i++) {
        own.name = (char *)(i < 0 ? tensor->name : tensor->aliases[i]);
        result = state_dict_add(dict, &own, error);
    }
    return result;
}

int imported_dict_restore(struct state_dict *dict, const struct exported *exported,
                          struct error *error)
{
    struct state_dict stored = *dict;
    int result = 0;

    *dict = (struct state_dict){.metadata = json_incref(stored.metadata), .files = stored.files};
    stored.files = NULL;
    for (int i = 0; result == 0 && i < exported->tensor_count; i++) {
        if (exported->tensors[i].in_state_dict)
            result = add_tensor(dict, &stored, &exported->tensors[i], error);
    }
    state_dict_clear(&stored);
    return result;
}
