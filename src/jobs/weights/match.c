#include "jobs/weights/match.h"

#include "base/log.h"
#include "base/text.h"
#include "jobs/weights/listing.h"
#include "jobs/weights/prefix.h"
#include "model/trunk.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_LISTED = 8 /* names of each kind of difference */
};

enum difference {
    DIFFERENCE_MISSING,
    DIFFERENCE_UNEXPECTED,
    DIFFERENCE_SHAPE,
    DIFFERENCE_KINDS
};

struct matching {
    struct state_dict *dict;
    const struct model *model;
    bool *used; /* for each of the dict's arrays */
    const struct named_array *other_head;

    /* "tasks.NAME." of the dict's first task, if it has any. It lends what the model finds under
     * no name of its own, such as the statistics of a batch norm. */
    char lender[TENSOR_NAME_BYTES];
    bool borrows;
    bool lacks_head;
    struct prefixes prefixes;

    int counts[DIFFERENCE_KINDS];
    struct error lists[DIFFERENCE_KINDS];
};

static void find_lender(struct matching *matching)
{
    for (size_t i = 0; i < matching->dict->count && !matching->lender[0]; i++) {
        const char *name = matching->dict->arrays[i].name;
        const char *dot =
            text_starts_with(name, TASK_PREFIX) ? strchr(name + strlen(TASK_PREFIX), '.') : NULL;

        if (dot)
            snprintf(matching->lender, sizeof matching->lender, "%.*s", (int)(dot + 1 - name),
                     name);
    }
}

static const struct named_array *find(struct matching *matching, const struct tensor *tensor)
{
    const struct named_array *array = prefixes_find(matching->dict, tensor->name);
    char lent[2 * TENSOR_NAME_BYTES];

    if (!array)
        array = prefixes_find(matching->dict, tensor_plain_name(tensor));
    for (int i = 0; !array && tensor->source && i < tensor->source->alias_count; i++)
        array = prefixes_find(matching->dict, tensor->source->aliases[i]);
    if (array || !matching->lender[0])
        return array;

    snprintf(lent, sizeof lent, "%s%s", matching->lender, tensor_plain_name(tensor));
    array = prefixes_find(matching->dict, lent);
    matching->lacks_head |= array && tensor->in_head;
    matching->borrows |= array && !tensor->in_head;
    return array;
}

/* Returns the list, for details, or NULL if it is too long to take the name. */
static struct error *list_name(struct matching *matching, enum difference kind, const char *name)
{
    if (++matching->counts[kind] > MAX_LISTED)
        return NULL;

    error_append(&matching->lists[kind], "%s%.100s", matching->counts[kind] > 1 ? ", " : "", name);
    return &matching->lists[kind];
}

static struct array_form form_of(const struct tensor *tensor)
{
    struct array_form form = {.rank = tensor->shape.rank,
                              .is_integer =
                                  tensor->source && integer_type_named(tensor->source->dtype)};

    for (int axis = 0; axis < tensor->shape.rank; axis++)
        form.extents[axis] = tensor->shape.extents[axis];
    return form;
}

static bool agree_from(const struct array_form *first, const struct array_form *second, int axis)
{
    while (axis < first->rank && first->extents[axis] == second->extents[axis])
        axis++;
    return axis >= first->rank && first->rank == second->rank &&
           first->is_integer == second->is_integer;
}

static void append_form(struct error *list, const char *before, const struct array_form *form)
{
    error_append(list, "%s%s[", before, form->is_integer ? "integers " : "");
    for (int axis = 0; axis < form->rank; axis++)
        error_append(list, "%s%" PRId64, axis > 0 ? ", " : "", form->extents[axis]);
    error_append(list, "]");
}

/* A constant of an imported model is part of its code, and no state dict has it. */
static bool is_constant(const struct tensor *tensor)
{
    return tensor->source && !tensor->source->in_state_dict;
}

static void use_aliases(struct matching *matching, const struct exported_tensor *source)
{
    for (int i = 0; source && i < source->alias_count; i++) {
        const struct named_array *array = prefixes_find(matching->dict, source->aliases[i]);

        if (array)
            matching->used[array - matching->dict->arrays] = true;
    }
}

/* What the model has beside the backbone that the file is of. */
static bool is_beside(const struct matching *matching, const struct tensor *tensor)
{
    return !text_starts_with(tensor_plain_name(tensor), matching->prefixes.added);
}

/* A backbone has none of the head's tensors, and is more than nothing. */
static bool is_backbone(struct matching *matching)
{
    bool has_head = false;
    bool has_more = false;

    for (int i = 0; i < matching->model->tensor_count; i++) {
        const struct tensor *tensor = &matching->model->tensors[i];

        if (!trunk_uses(matching->model, tensor) || tensor_is_optional(tensor))
            continue;
        if (tensor->in_head && find(matching, tensor))
            return false;
        has_head |= tensor->in_head;
        has_more |= !tensor->in_head;
    }
    return has_head && has_more;
}

/* Whether the model has more than a head in the module at the top of that name. */
static bool shares_module(const struct model *model, const char *name)
{
    const size_t length = strcspn(name, ".") + 1;

    for (int i = 0; i < model->tensor_count; i++) {
        if (!model->tensors[i].in_head &&
            strncmp(tensor_plain_name(&model->tensors[i]), name, length) == 0)
            return true;
    }
    return false;
}

/* Modules that only serve another purpose than the model's may stay behind: always those that the
 * head takes nothing from, and heads if the model's is new. Any other could change the features. */
static bool may_be_left_out(const struct matching *matching, const char *name)
{
    static const char *const idle = "?(vit.)?(embeddings.)@(pooler.*|mask_token|score.*)";
    static const char *const heads =
        "@(@(fc|head|heads|head_dist|classifier|pre_logits|lm_head|projector|"
        "projection_head).*|decoder*)";

    if (text_starts_with(name, matching->prefixes.added))
        name += strlen(matching->prefixes.added);
    return strlen(name) < TENSOR_NAME_BYTES &&
           (fnmatch(idle, name, FNM_EXTMATCH) == 0 ||
            ((matching->other_head || matching->lacks_head) &&
             fnmatch(heads, name, FNM_EXTMATCH) == 0 && !shares_module(matching->model, name)));
}

static void compare_tensor(struct matching *matching, const struct tensor *tensor)
{
    const struct named_array *array = find(matching, tensor);
    const struct array_form form = form_of(tensor);

    if (is_constant(tensor) ||
        (!array && (name_is_counter(tensor->name) || is_beside(matching, tensor) ||
                    (tensor->in_head && matching->lacks_head))))
        return;
    if (!array) {
        list_name(matching, DIFFERENCE_MISSING, tensor->name);
        return;
    }

    matching->used[array - matching->dict->arrays] = true;
    use_aliases(matching, tensor->source);
    if (agree_from(&array->form, &form, 0))
        return;
    if (tensor->in_head && agree_from(&array->form, &form, 1)) {
        matching->other_head = array;
        return;
    }

    struct error *list = list_name(matching, DIFFERENCE_SHAPE, tensor->name);
    if (list) {
        append_form(list, " is ", &array->form);
        append_form(list, " but must be ", &form);
    }
}

static int compare(struct matching *matching, const char *source, struct error *error)
{
    static const char *const headings[] = {"missing", "unexpected", "of another shape"};
    const struct state_dict *dict = matching->dict;
    int result = 0;

    if (is_backbone(matching))
        matching->lacks_head = true;
    for (int i = 0; i < matching->model->tensor_count; i++) {
        if (trunk_uses(matching->model, &matching->model->tensors[i]))
            compare_tensor(matching, &matching->model->tensors[i]);
    }
    for (size_t i = 0; i < dict->count; i++) {
        const char *name = dict->arrays[i].name;

        if (!matching->used[i] && !name_is_counter(name) && dict->arrays[i].form.count > 0 &&
            !text_starts_with(name, TASK_PREFIX) && !may_be_left_out(matching, name))
            list_name(matching, DIFFERENCE_UNEXPECTED, name);
    }

    error_describe(error, STINT_BAD_INPUT,
                   "%s does not fit the model, %s; check the keys under model, and the samples' "
                   "size and channels",
                   source, matching->model->name);
    for (int kind = 0; kind < DIFFERENCE_KINDS; kind++) {
        const int count = matching->counts[kind];

        if (count > 0) {
            error_append(error, "\n  %s: %s", headings[kind], matching->lists[kind].message);
            result = -1;
        }
        if (count > MAX_LISTED)
            error_append(error, " and %d more", count - MAX_LISTED);
    }
    return result;
}

/* `block` has room for STATE_DICT_BLOCK values. */
static int check_finite(const struct named_array *array, const struct tensor *tensor,
                        const char *source, float *block, struct error *error)
{
    /* An imported model's buffer may be a mask. */
    const bool may_be_infinite = tensor->source && tensor->kind == TENSOR_FROZEN_RUNNING;
    bool finite = true;

    for (size_t done = 0; finite && done < tensor->count; done += STATE_DICT_BLOCK) {
        const size_t count = MIN_OF(tensor->count - done, STATE_DICT_BLOCK);

        if (named_array_read(array, done, count, block, error) < 0)
            return -1;
        for (size_t i = 0; i < count; i++)
            finite &= may_be_infinite ? !isnan(block[i]) : isfinite(block[i]) != 0;
    }
    return finite ? 0
                  : error_input(error,
                                "%s: %s has values that are not finite; use weights from before "
                                "their training diverged",
                                source, tensor->name);
}

static int note_arrays(struct matching *matching, const char *source, struct named_array *arrays,
                       struct error *error)
{
    float *block = memory_allocate(STATE_DICT_BLOCK, sizeof *block, error);
    int result = block ? 0 : -1;

    for (int i = 0; result == 0 && i < matching->model->tensor_count; i++) {
        const struct tensor *tensor = &matching->model->tensors[i];
        const bool wanted = trunk_uses(matching->model, tensor) && !is_constant(tensor);
        const struct named_array *array = wanted ? find(matching, tensor) : NULL;

        if (array && tensor->in_head && (matching->other_head || matching->lacks_head)) {
            matching->used[array - matching->dict->arrays] = false;
            continue;
        }
        if (!array)
            continue;
        arrays[i] = *array;
        if (!array->form.is_integer)
            result = check_finite(array, tensor, source, block, error);
    }
    free(block);
    return result;
}

static void note_choices(const struct matching *matching, const char *source, const char *task)
{
    if (matching->prefixes.removed[0])
        log_note("%s: ignoring '%s' before the names", source, matching->prefixes.removed);
    if (matching->prefixes.added[0])
        log_note("%s: putting '%s' before the names", source, matching->prefixes.added);

    if (matching->lacks_head)
        log_note("%s has no head for %s, so that is initialised anew", source,
                 task                  ? task
                 : matching->lender[0] ? "a run without tasks"
                                       : "this model");
    else if (matching->other_head)
        log_note("the head of %s has %" PRId64 " outputs and %s has %d, so the head is "
                 "initialised anew",
                 source, matching->other_head->form.extents[0], task ? task : "the data",
                 matching->model->form.outputs);
    if (matching->borrows)
        log_note("%s: %s takes what else each task has for itself from %s*", source,
                 task ? task : "the model", matching->lender);
}

static void add_lists(const struct matching *matching, const struct named_array *arrays,
                      const char *task, json_t *lists)
{
    json_t *loaded = json_array();
    json_t *fresh = json_array();
    json_t *left = matching->prefixes.outside;

    for (int i = 0; i < matching->model->tensor_count; i++) {
        const struct tensor *tensor = &matching->model->tensors[i];

        if (trunk_uses(matching->model, tensor) && !tensor_is_optional(tensor))
            json_array_append_new(arrays[i].file ? loaded : fresh, json_string(tensor->name));
    }
    for (size_t i = 0; i < matching->dict->count; i++) {
        const char *name = matching->dict->arrays[i].name;

        if (!matching->used[i] && !name_is_counter(name) &&
            matching->dict->arrays[i].form.count > 0)
            json_array_append_new(left, json_string_nocheck(name));
    }

    json_array_append_new(lists, listing_line(task, "loaded", loaded));
    json_array_append_new(lists, listing_line(task, "left out", left));
    json_array_append_new(lists, listing_line(task, "newly initialised", fresh));
    json_decref(loaded);
    json_decref(fresh);
}

int match_weights(struct matched_weights *weights, const char *source, const struct model *model,
                  const char *task, bool *new_head, json_t *lists, struct error *error)
{
    struct state_dict *dict = &weights->dict;
    struct matching matching = {.dict = dict, .model = model};
    int result = prefixes_apply(&matching.prefixes, dict, model, error);

    if (result < 0)
        error_prepend(error, "%s ", source);
    find_lender(&matching);

    if (result < 0 || !(matching.used = memory_allocate(dict->count, sizeof(bool), error)) ||
        compare(&matching, source, error) < 0 ||
        note_arrays(&matching, source, weights->arrays, error) < 0)
        result = -1;

    *new_head = matching.other_head || matching.lacks_head;
    if (result == 0 && lists) {
        note_choices(&matching, source, task);
        add_lists(&matching, weights->arrays, task, lists);
    }
    free(matching.used);
    json_decref(matching.prefixes.outside);
    return result;
}
