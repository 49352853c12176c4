#include "model/pattern.h"

#include "base/text.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

/* A tensor's name, or that of a module that it lies in. */
struct module {
    char name[TENSOR_NAME_BYTES];
};

static struct module module_of(const char *name)
{
    struct module module;

    snprintf(module.name, sizeof module.name, "%s", name);
    return module;
}

/* From layer1.0.bn1 to layer1.0; false at the top. */
static bool step_out(struct module *module)
{
    char *dot = strrchr(module->name, '.');

    if (dot)
        *dot = '\0';
    return dot != NULL;
}

static bool matches(const char *pattern, const char *name, int prefix_length)
{
    struct module module = module_of(name);

    do {
        const bool has_plain_name = (int)strlen(module.name) > prefix_length;

        if (fnmatch(pattern, module.name, 0) == 0 ||
            (has_plain_name && fnmatch(pattern, module.name + prefix_length, 0) == 0))
            return true;
    } while (step_out(&module));
    return false;
}

bool pattern_matches(const char *pattern, const struct tensor *tensor)
{
    for (int i = 0; tensor->source && i < tensor->source->alias_count; i++) {
        if (matches(pattern, tensor->source->aliases[i], 0))
            return true;
    }
    return matches(pattern, tensor->name, tensor->prefix_length);
}

static int refuse_pattern(const struct model *model, const char *pattern, const char *key,
                          struct error *error)
{
    struct module nearest = {""};
    int least = INT_MAX;

    if (model->decoder && matches(pattern, "lm_head.weight", 0))
        return error_input(
            error,
            "%s has '%.160s', but lm_head is tied to the table of tokens, and has no "
            "weight of its own; name %s for both",
            key, pattern, model->layers[1].name);

    for (int i = 0; i < model->tensor_count; i++) {
        struct module module = module_of(model->tensors[i].name);

        do {
            const int edits = text_distance(pattern, module.name);

            if (edits < least && tensor_is_parameter(&model->tensors[i])) {
                least = edits;
                nearest = module;
            }
        } while (step_out(&module));
    }
    return error_input(error,
                       "%s has '%.160s', which matches no parameter; did you mean '%s'? "
                       "stint check lists the layers",
                       key, pattern, nearest.name);
}

int pattern_check(const char *pattern, const struct model *model, const char *key,
                  struct error *error)
{
    for (int i = 0; i < model->tensor_count; i++) {
        if (tensor_is_parameter(&model->tensors[i]) && pattern_matches(pattern, &model->tensors[i]))
            return 0;
    }
    return refuse_pattern(model, pattern, key, error);
}
