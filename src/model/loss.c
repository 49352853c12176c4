#include "model/loss.h"

#include "base/text.h"

static const char *const losses[] = {
    [LOSS_CROSS_ENTROPY] = "cross_entropy",
    [LOSS_BINARY_CROSS_ENTROPY] = "binary_cross_entropy",
    [LOSS_MSE] = "mse",
    [LOSS_L1] = "l1",
    [LOSS_HUBER] = "huber",
};

static const struct {
    enum op_loss loss;
    const char *description;
} targets[] = {
    [TARGET_CLASS] = {LOSS_CROSS_ENTROPY, "classes"},
    [TARGET_SOFT] = {LOSS_CROSS_ENTROPY, "class probabilities"},
    [TARGET_MULTI_LABEL] = {LOSS_BINARY_CROSS_ENTROPY, "sets of labels"},
    [TARGET_REAL] = {LOSS_MSE, "real values"},
};

const struct config_key loss_keys[] = {
    {.name = "loss.name",
     .type = CONFIG_CHOICE,
     .traits = CONFIG_AUTO,
     .fallback = "auto",
     .choices = CONFIG_CHOICES(losses),
     .aliases = "criterion",
     .help = "The loss; auto takes the one that suits the targets."},
    {.name = "loss.label_smoothing",
     .type = CONFIG_REAL,
     .fallback = "0",
     .most = 1,
     .only_with = "loss.name=cross_entropy|auto",
     .aliases = "smoothing",
     .help = "The share of each target that is spread evenly over all classes."},
    {.name = "loss.class_weights",
     .type = CONFIG_REALS,
     .most = 1e9,
     .only_with = "loss.name=cross_entropy|auto",
     .aliases = "weight weights class_weight",
     .help = "A weight for each class, in the classes' order."},
    {.name = "loss.delta",
     .type = CONFIG_REAL,
     .fallback = "1",
     .least = 1e-30,
     .most = 1e38,
     .only_with = "loss.name=huber",
     .aliases = "huber_delta beta",
     .help = "The miss, in standardised targets, at which the loss turns from square to linear."},
    {0},
};

bool loss_is_chosen(const struct config *config, enum op_loss *loss)
{
    *loss = (enum op_loss)config_choice(config, "loss.name");
    return config_has(config, "loss.name");
}

bool loss_is_for_values(enum op_loss loss)
{
    return loss == LOSS_MSE || loss == LOSS_L1 || loss == LOSS_HUBER;
}

static int check_class_weights(const struct config *config, int classes, struct error *error)
{
    const double *weights;
    const size_t count = config_list(config, "loss.class_weights", &weights);
    bool any = false;

    if (count > 0 && count != (size_t)classes)
        return error_input(error,
                           "loss.class_weights has %zu weight%s, but the data has %d classes; give "
                           "one for each",
                           count, text_plural((int64_t)count), classes);

    for (size_t i = 0; i < count; i++)
        any |= weights[i] > 0;
    if (count > 0 && !any)
        return error_input(error, "loss.class_weights are all 0; give some class a weight");
    return 0;
}

/* While loss.name is auto, the schema lets these keys through. */
static const char *key_for_classes(const struct config *config)
{
    if (config_real(config, "loss.label_smoothing") > 0)
        return "loss.label_smoothing";
    return config_has(config, "loss.class_weights") ? "loss.class_weights" : NULL;
}

int loss_resolve(struct config *config, const struct sample_form *form, struct error *error)
{
    const char *description = targets[form->target].description;
    const enum op_loss suited = targets[form->target].loss;
    const char *key = key_for_classes(config);
    enum op_loss loss;

    if (!loss_is_chosen(config, &loss))
        loss = suited;

    if (loss != suited && !(loss_is_for_values(loss) && loss_is_for_values(suited)))
        return error_input(error, "loss.name is %s, but the targets are %s; use loss.name=%s",
                           losses[loss], description, losses[suited]);
    if (key && loss != LOSS_CROSS_ENTROPY)
        return error_input(error, "%s is for classes, but the targets are %s; remove it", key,
                           description);
    if (check_class_weights(config, form->outputs, error) < 0)
        return -1;
    return config_set(config, "loss.name", losses[loss], error);
}

void loss_complete(const struct config *config, struct op *op)
{
    const double *weights;

    op->smoothing = (float)config_real(config, "loss.label_smoothing");
    op->delta = (float)config_real(config, "loss.delta");
    if (config_list(config, "loss.class_weights", &weights) == 0)
        return;

    op->operands[ROLE_CLASS_WEIGHTS].space = SPACE_CLASS_WEIGHTS;
    op->sums_weights = op->source == ELEMENT_I32;
}
