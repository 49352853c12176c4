#include "model/freeze.h"

#include "base/text.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>

/* A tensor's name, or that of a module that it lies in. */
struct module {
    char name[sizeof((struct tensor *)0)->name];
};

static struct module module_of(const struct tensor *tensor)
{
    struct module module;

    memcpy(module.name, tensor->name, sizeof module.name);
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

static bool matches(const char *pattern, const struct tensor *tensor)
{
    struct module module = module_of(tensor);

    do {
        if (fnmatch(pattern, module.name, 0) == 0)
            return true;
    } while (step_out(&module));
    return false;
}

static int refuse_pattern(const struct model *model, const char *pattern, struct error *error)
{
    struct module nearest = {""};
    int least = INT_MAX;

    for (int i = 0; i < model->tensor_count; i++) {
        struct module module = module_of(&model->tensors[i]);

        do {
            const int edits = text_distance(pattern, module.name);

            if (edits < least && tensor_is_parameter(&model->tensors[i])) {
                least = edits;
                nearest = module;
            }
        } while (step_out(&module));
    }
    return error_input(error,
                       "model.freeze has '%.160s', which matches no parameter; did you mean '%s'? "
                       "stint check lists the layers",
                       pattern, nearest.name);
}

static int freeze_matches(struct model *model, const char *pattern, struct error *error)
{
    int count = 0;

    for (struct tensor *tensor = model->tensors; tensor < model->tensors + model->tensor_count;
         tensor++) {
        if (tensor_is_parameter(tensor) && matches(pattern, tensor)) {
            tensor->kind = TENSOR_FROZEN;
            count++;
        }
    }
    return count > 0 ? 0 : refuse_pattern(model, pattern, error);
}

static void freeze_statistics(struct tensor *tensors, const struct layer *norm)
{
    if (tensors[norm->tensors[LAYER_WEIGHT]].kind == TENSOR_FROZEN &&
        tensors[norm->tensors[LAYER_BIAS]].kind == TENSOR_FROZEN) {
        tensors[norm->tensors[LAYER_MEAN]].kind = TENSOR_FROZEN_RUNNING;
        tensors[norm->tensors[LAYER_VARIANCE]].kind = TENSOR_FROZEN_RUNNING;
    }
}

int freeze_apply(struct model *model, const struct config *config, struct error *error)
{
    const char *const *patterns;
    const size_t count = config_words(config, "model.freeze", &patterns);

    if (model->tensor_count == 0)
        return error_input(error, "the model has no parameters to train; add a linear layer");

    for (size_t i = 0; i < count; i++) {
        if (freeze_matches(model, patterns[i], error) < 0)
            return -1;
    }
    if (model_trained_parameters(model) == 0)
        return error_input(error, "model.freeze matches every parameter, which leaves nothing to "
                                  "train; leave out the head, at least");

    for (int i = 0; i < model->layer_count; i++) {
        if (model->layers[i].kind == LAYER_BATCH_NORM)
            freeze_statistics(model->tensors, &model->layers[i]);
    }
    return 0;
}
