#include "store/weights/torch/contents.h"

#include "base/sizes.h"
#include "base/text.h"

#include <string.h>

#define REBUILD "torch._utils._rebuild_"
#define SAVE_ALONE "torch.save(model.state_dict(), 'model.pth')"

enum {
    MAX_NESTING = 4,   /* of dicts around the state dict, and of wrappers around a tensor */
    ENTRIES_SEEN = 64, /* to tell whether a dict is a state dict */
    MAX_NAMED = 8      /* of the state dicts that a message lists */
};

/* Where training scripts keep the weights, the likeliest first. */
static const char *const usual_keys[] = {
    "state_dict", "model_state_dict", "model_state", "model", "module", "net", "network", "state"};

static bool calls(const struct pickle_value *value, const char *name)
{
    return value->kind == PICKLE_CALL && strcmp(value->callable->text, name) == 0;
}

/* Python 2 gave an OrderedDict its entries as a list of pairs. */
static const struct pickle_value *pairs_of(const struct pickle_value *dict)
{
    return pickle_item(dict->arguments, 0);
}

size_t contents_count(const struct pickle_value *dict)
{
    if (calls(dict, "collections.OrderedDict") && dict->count == 0)
        return pairs_of(dict)->count;
    return dict->kind == PICKLE_DICT || dict->kind == PICKLE_CALL ? dict->count / 2 : 0;
}

struct contents_entry contents_entry(const struct pickle_value *dict, size_t index)
{
    const struct pickle_value *pair = pickle_item(pairs_of(dict), index);

    if (dict->count == 0)
        return (struct contents_entry){pickle_item(pair, 0), pickle_item(pair, 1)};
    return (struct contents_entry){pickle_item(dict, 2 * index), pickle_item(dict, 2 * index + 1)};
}

/* The tensor in a parameter, or in a tensor with attributes. Early releases had it in the state. */
static const struct pickle_value *unwrap(const struct pickle_value *value)
{
    for (int i = 0; i < MAX_NESTING; i++) {
        if (calls(value, REBUILD "parameter") || calls(value, REBUILD "parameter_with_state") ||
            calls(value, "torch.nn.parameter.Parameter") ||
            calls(value, "torch.autograd.variable.Variable"))
            value = pickle_item(value->arguments->count > 0 ? value->arguments : value->state, 0);
    }
    return value;
}

static bool has_attributes(const struct pickle_value *value)
{
    return calls(value, "torch._tensor._rebuild_from_type_v2") ||
           calls(value, "torch._tensor._rebuild_from_type");
}

static int64_t view_in_tar(const struct container *container, const struct pickle_value *value)
{
    return value->kind == PICKLE_PERSISTENT && container->view_count > 0
               ? container_find(container->view_keys, value->arguments)
               : -1;
}

static bool is_tensor(const struct container *container, const struct pickle_value *value)
{
    value = unwrap(value);
    return view_in_tar(container, value) >= 0 || has_attributes(value) ||
           (value->kind == PICKLE_CALL && text_starts_with(value->callable->text, REBUILD));
}

static size_t count_tensors(const struct container *container, const struct pickle_value *dict)
{
    size_t count = 0;

    for (size_t i = 0; i < MIN_OF(contents_count(dict), ENTRIES_SEEN); i++) {
        const struct contents_entry entry = contents_entry(dict, i);

        count += entry.key->kind == PICKLE_TEXT && is_tensor(container, entry.value);
    }
    return count;
}

static const struct pickle_value *value_at(const struct pickle_value *dict, const char *key)
{
    for (size_t i = 0; i < contents_count(dict); i++) {
        if (strcmp(contents_entry(dict, i).key->text, key) == 0)
            return contents_entry(dict, i).value;
    }
    return pickle_item(dict, SIZE_MAX);
}

static bool is_module(const struct pickle_value *value)
{
    return contents_count(value->state) > 0 && value_at(value->state, "_modules")->kind;
}

static const char *usual_key_in(const struct pickle_value *dict)
{
    for (size_t i = 0; i < COUNT_OF(usual_keys); i++) {
        const struct pickle_value *value = value_at(dict, usual_keys[i]);

        if (contents_count(value) > 0 || is_module(value))
            return usual_keys[i];
    }
    return NULL;
}

/* Finds the entries that hold more tensors than the dict itself, which may have a loss or the
 * state of a random generator. Lists them in the error, and leaves the last in `found`. */
static int find_inner(const struct container *container, const struct pickle_value *dict,
                      struct contents_entry *found, struct error *error)
{
    const size_t own = count_tensors(container, dict);
    int count = 0;

    error_describe(error, STINT_BAD_INPUT, "holds several state dicts:");
    for (size_t i = 0; i < contents_count(dict); i++) {
        const struct contents_entry entry = contents_entry(dict, i);

        if (count_tensors(container, entry.value) <= own)
            continue;
        *found = entry;
        if (++count <= MAX_NAMED)
            error_append(error, "%s '%.60s'", count > 1 ? "," : "", entry.key->text);
    }
    return count;
}

static void descend(char *place, size_t place_bytes, const char *key)
{
    const size_t used = strlen(place);

    snprintf(place + used, place_bytes - used, "['%s']", key);
}

static const struct pickle_value *search(const struct container *container,
                                         const struct pickle_value *dict, char *place,
                                         size_t place_bytes, struct error *error)
{
    struct contents_entry inner = {dict, dict};

    if (is_module(dict)) {
        error_describe(error, STINT_BAD_INPUT,
                       "holds a whole pickled %s, which only Python can load; there, write its "
                       "weights with " SAVE_ALONE,
                       dict->callable->text[0] ? dict->callable->text : "module");
        return NULL;
    }

    const int count = find_inner(container, dict, &inner, error);
    if (count > 1) {
        error_append(error,
                     "; save the one that you mean by itself, as in "
                     "torch.save(torch.load(path)%s['%.60s'], 'model.pth')",
                     place, inner.key->text);
        return NULL;
    }
    if (count == 1) {
        descend(place, place_bytes, inner.key->text);
        return inner.value;
    }
    if (count_tensors(container, dict) > 0)
        return dict;

    error_describe(error, STINT_BAD_INPUT, "holds no state dict; write one with " SAVE_ALONE);
    return NULL;
}

const struct pickle_value *contents_state_dict(const struct container *container, char *place,
                                               size_t place_bytes, struct error *error)
{
    const struct pickle_value *dict = container->root;
    const char *key;

    place[0] = '\0';
    for (int depth = 0; depth < MAX_NESTING && (key = usual_key_in(dict)); depth++) {
        const struct pickle_value *inner = value_at(dict, key);

        /* "model" may hold the model's settings, and the weights lie under another key. */
        if (count_tensors(container, inner) == 0 && !usual_key_in(inner) && !is_module(inner))
            break;
        descend(place, place_bytes, key);
        dict = inner;
    }
    return search(container, dict, place, place_bytes, error);
}

static bool read_axes(const struct pickle_value *list, int64_t rank, int64_t *values)
{
    if (list->kind == PICKLE_CALL) /* a torch.Size */
        list = pickle_item(list->arguments, 0);

    bool is_sound = list->kind == PICKLE_LIST && list->count == (size_t)rank;
    for (int64_t axis = 0; is_sound && axis < rank; axis++) {
        is_sound = list->items[axis]->kind == PICKLE_INTEGER;
        values[axis] = list->items[axis]->integer;
    }
    return is_sound;
}

/* The arguments are a storage, an offset, extents and strides; then whether it has a gradient, its
 * hooks, in version 3 its dtype, and flags. A storage's id is "storage", its class, its key, its
 * device and its size; and in old files, for a part of a storage, (key, offset, size). */
static int read_view(const struct container *container, const struct pickle_value *arguments,
                     bool has_dtype, struct storage_view *view, struct error *error)
{
    const struct pickle_value *id = pickle_item(arguments, 0)->arguments;
    const int64_t storage = container_find(container->storage_keys, pickle_item(id, 2));

    *view = (struct storage_view){.storage = (size_t)storage,
                                  .rank = (int64_t)pickle_item(arguments, 3)->count};
    view->type = has_dtype ? container_type(NAMING_DTYPE, pickle_item(arguments, 6), error)
                           : container_type(NAMING_STORAGE, pickle_item(id, 1), error);
    if (!view->type)
        return -1;
    if (storage < 0)
        return pickle_damaged(error, "it lacks a tensor's storage");
    if (contents_count(pickle_item(arguments, 6 + has_dtype)) > 0)
        return error_input(error, "has a negated view of a tensor; clone() it before saving");
    if (view->rank > STATE_DICT_MAX_RANK)
        return error_input(error, "has a tensor with more than the limit of 8 axes");
    if (!read_axes(pickle_item(arguments, 2), view->rank, view->extents) ||
        !read_axes(pickle_item(arguments, 3), view->rank, view->strides) ||
        __builtin_add_overflow(pickle_item(arguments, 1)->integer,
                               pickle_item(pickle_item(id, 5), 1)->integer, &view->offset))
        return pickle_damaged(error, "a tensor has no shape");
    return 1;
}

int contents_tensor(const struct container *container, const struct pickle_value *value,
                    struct storage_view *view, struct error *error)
{
    if (!is_tensor(container, value))
        return 0;

    value = unwrap(value);
    if (value->kind == PICKLE_PERSISTENT) {
        *view = container->views[view_in_tar(container, value)];
        return 1;
    }

    const bool is_wrapped = has_attributes(value);
    const char *maker = (is_wrapped ? pickle_item(value->arguments, 0) : value->callable)->text;
    const bool has_dtype = strcmp(maker, REBUILD "tensor_v3") == 0;

    if (!has_dtype && strcmp(maker, REBUILD "tensor_v2") != 0 &&
        strcmp(maker, REBUILD "tensor") != 0)
        return error_input(error,
                           "has a tensor that is sparse, quantized, sharded or without values "
                           "(%.128s); save the weights as plain tensors",
                           maker);
    return read_view(container, is_wrapped ? pickle_item(value->arguments, 2) : value->arguments,
                     has_dtype, view, error);
}
