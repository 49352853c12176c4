#include "model/loss.h"

static const char *const losses[] = {
    [LOSS_CROSS_ENTROPY] = "cross_entropy",
    [LOSS_BINARY_CROSS_ENTROPY] = "binary_cross_entropy",
    [LOSS_MSE] = "mse",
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
    {0},
};

bool loss_is_chosen(const struct config *config, enum op_loss *loss)
{
    *loss = (enum op_loss)config_choice(config, "loss.name");
    return config_has(config, "loss.name");
}

int loss_resolve(struct config *config, enum target_kind target, struct error *error)
{
    const enum op_loss suited = targets[target].loss;
    enum op_loss chosen;

    if (loss_is_chosen(config, &chosen) && chosen != suited)
        return error_input(error, "loss.name is %s, but the targets are %s; use loss.name=%s",
                           losses[chosen], targets[target].description, losses[suited]);
    return config_set(config, "loss.name", losses[suited], error);
}
