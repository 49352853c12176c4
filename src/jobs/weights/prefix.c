#include "jobs/weights/prefix.h"

#include "model/trunk.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NO_LENGTH SIZE_MAX

bool name_is_counter(const char *name)
{
    return text_ends_with(name, "num_batches_tracked");
}

bool tensor_is_optional(const struct tensor *tensor)
{
    return name_is_counter(tensor->name) || (tensor->source && !tensor->source->in_state_dict);
}

static int by_name(const void *left, const void *right)
{
    return strcmp(((const struct named_array *)left)->name,
                  ((const struct named_array *)right)->name);
}

const struct named_array *prefixes_find(const struct state_dict *dict, const char *name)
{
    const struct named_array wanted = {.name = (char *)name};

    return bsearch(&wanted, dict->arrays, dict->count, sizeof wanted, by_name);
}

static bool all_begin_with(const struct state_dict *dict, const char *prefix, size_t length)
{
    for (size_t i = 0; i < dict->count; i++) {
        if (strncmp(dict->arrays[i].name, prefix, length) != 0)
            return false;
    }
    return true;
}

static bool has_ending(const struct state_dict *dict, size_t skipped, const char *ending)
{
    for (size_t i = 0; i < dict->count; i++) {
        if (strcmp(dict->arrays[i].name + skipped, ending) == 0)
            return true;
    }
    return false;
}

/* Wrappers such as DistributedDataParallel and torch.compile put their own name before each.
 * NO_LENGTH if the model's first tensor is under no prefix that all names have. */
static size_t wrapper_length(const struct state_dict *dict, const struct tensor *first)
{
    const char *sample = dict->arrays[0].name;
    size_t length = 0;

    while (length < NAME_BYTES && all_begin_with(dict, sample, length)) {
        const char *dot = strchr(sample + length, '.');

        if (has_ending(dict, length, first->name) ||
            has_ending(dict, length, tensor_plain_name(first)))
            return length;
        if (!dot || text_starts_with(sample + length, TASK_PREFIX))
            break;
        length = (size_t)(dot + 1 - sample);
    }
    return NO_LENGTH;
}

/* Whether the dict has, after `prefix`, all the tensors of the model that begin with `part` and are
 * not its head's, each without that part. */
static bool has_under(const struct state_dict *dict, const char *prefix, const struct model *model,
                      const char *part)
{
    char name[2 * TENSOR_NAME_BYTES];
    int count = 0;

    for (int i = 0; i < model->tensor_count; i++) {
        const struct tensor *tensor = &model->tensors[i];

        if (!trunk_uses(model, tensor) || tensor->in_head || tensor_is_optional(tensor) ||
            !text_starts_with(tensor_plain_name(tensor), part))
            continue;
        snprintf(name, sizeof name, "%s%s", prefix, tensor_plain_name(tensor) + strlen(part));
        if (!prefixes_find(dict, name))
            return false;
        count++;
    }
    return count > 0;
}

static size_t count_under(const struct state_dict *dict, const char *prefix)
{
    size_t count = 0;

    for (size_t i = 0; i < dict->count; i++)
        count += text_starts_with(dict->arrays[i].name, prefix);
    return count;
}

/* A training script's module may have the model as one attribute, beside a loss or a head. Returns
 * 1 if the dict has the model's `part` under just one prefix. */
static int find_attribute(struct prefixes *prefixes, const struct state_dict *dict,
                          const struct model *model, const char *first, struct error *error)
{
    const char *ending = first + strlen(prefixes->added);
    char prefix[NAME_BYTES];
    bool found = false;

    for (size_t i = 0; i < dict->count; i++) {
        const char *name = dict->arrays[i].name;
        const size_t length = strlen(name) - strlen(ending);

        if (!text_ends_with(name, ending) || length >= sizeof prefix ||
            (length > 0 && name[length - 1] != '.') || strstr(name, TASK_PREFIX))
            continue;
        snprintf(prefix, sizeof prefix, "%.*s", (int)length, name);
        if (!has_under(dict, prefix, model, prefixes->added))
            continue;
        if (found)
            return error_input(error,
                               "holds the model twice, under '%s' and '%s'; save a state dict with "
                               "only one of them",
                               prefixes->removed, prefix);
        memcpy(prefixes->removed, prefix, sizeof prefix);
        found = true;
    }
    return found;
}

/* An imported model may have the saved one as its backbone, which then comes first. */
static int find_prefixes(struct prefixes *prefixes, const struct state_dict *dict,
                         const struct model *model, struct error *error)
{
    const struct tensor *first = model->tensors;

    while (first + 1 < model->tensors + model->tensor_count && !trunk_uses(model, first))
        first++;

    const size_t length = wrapper_length(dict, first);
    if (length != NO_LENGTH) {
        snprintf(prefixes->removed, sizeof prefixes->removed, "%.*s", (int)length,
                 dict->arrays[0].name);
        return 0;
    }

    /* A wrapper's own buffers come before its modules' weights. */
    while (first + 1 < model->tensors + model->tensor_count &&
           (!trunk_uses(model, first) || !tensor_is_parameter(first) || first->in_head))
        first++;

    const char *name = tensor_plain_name(first);
    for (const char *dot = NULL;;) {
        snprintf(prefixes->added, sizeof prefixes->added, "%.*s", dot ? (int)(dot + 1 - name) : 0,
                 name);

        const int found = find_attribute(prefixes, dict, model, name, error);
        if (found != 0 && !dot)
            return MIN_OF(found, 0);

        /* A few layers that happen to fit are no backbone. */
        if (found > 0 && 2 * count_under(dict, prefixes->removed) > dict->count)
            return 0;
        prefixes->removed[0] = '\0';
        dot = strchr(dot ? dot + 1 : name, '.');
        if (!model->exported || !dot || strcmp(dot, ".weight") == 0)
            break;
    }
    prefixes->added[0] = '\0';
    return 0;
}

static int rename_arrays(struct prefixes *prefixes, struct state_dict *dict, struct error *error)
{
    size_t kept = 0;
    int result = 0;

    for (size_t i = 0; i < dict->count; i++) {
        struct named_array array = dict->arrays[i];

        if (!text_starts_with(array.name, prefixes->removed)) {
            json_array_append_new(prefixes->outside, json_string_nocheck(array.name));
            named_array_release(&array);
            continue;
        }

        char *name =
            text_format(error, "%s%s", prefixes->added, array.name + strlen(prefixes->removed));
        if (name) {
            free(array.name);
            array.name = name;
        }
        result = name ? result : -1;
        dict->arrays[kept++] = array;
    }
    dict->count = kept;
    return result;
}

int prefixes_apply(struct prefixes *prefixes, struct state_dict *dict, const struct model *model,
                   struct error *error)
{
    *prefixes = (struct prefixes){.outside = json_array()};
    if (dict->count == 0)
        return error_input(error, "holds no tensors; name another file");

    qsort(dict->arrays, dict->count, sizeof *dict->arrays, by_name);
    for (size_t i = 1; i < dict->count; i++) {
        if (by_name(&dict->arrays[i - 1], &dict->arrays[i]) == 0)
            return error_input(error, "has two tensors for %.200s; save the weights again",
                               dict->arrays[i].name);
    }
    if (model->tensor_count > 0 && find_prefixes(prefixes, dict, model, error) < 0)
        return -1;
    return rename_arrays(prefixes, dict, error);
}
