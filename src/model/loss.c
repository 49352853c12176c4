#include "model/loss.h"

#include "base/callback.h"
#include "base/text.h"
#include "config/part.h"

#include <stdlib.h>
#include <string.h>

enum {
    OWN_KEYS = 5,
    MAX_KEYS = 256
};

/* The choices after those that a kernel computes. */
enum {
    DICE_CROSS_ENTROPY = LOSS_HUBER + 1,
    RELATIVE_L2,
    MODELS_OWN
};

static struct user_parts custom_losses;

static const char *const losses[] = {
    [LOSS_CROSS_ENTROPY] = "cross_entropy",
    [LOSS_BINARY_CROSS_ENTROPY] = "binary_cross_entropy",
    [LOSS_MSE] = "mse",
    [LOSS_L1] = "l1",
    [LOSS_HUBER] = "huber",
    [DICE_CROSS_ENTROPY] = "dice_cross_entropy",
    [RELATIVE_L2] = "relative_l2",
    [MODELS_OWN] = "model",
};

static const char *const weightings[] = {"balanced"};

static const struct {
    enum op_loss loss;
    const char *description;
} targets[] = {
    [TARGET_CLASS] = {LOSS_CROSS_ENTROPY, "classes"},
    [TARGET_SOFT] = {LOSS_CROSS_ENTROPY, "class probabilities"},
    [TARGET_MULTI_LABEL] = {LOSS_BINARY_CROSS_ENTROPY, "sets of labels"},
    [TARGET_REAL] = {LOSS_MSE, "real values"},
};

struct config_key loss_keys[MAX_KEYS + 1] = {
    {.name = "loss.name",
     .type = CONFIG_CHOICE,
     .traits = CONFIG_AUTO,
     .fallback = "auto",
     .choices = {losses, sizeof losses[0], COUNT_OF(losses), &custom_losses.choices},
     .aliases = "criterion",
     .help = "The loss; auto takes the one that suits the targets. model is the one that an "
             "imported model returns itself."},
    {.name = "loss.label_smoothing",
     .type = CONFIG_REAL,
     .fallback = "0",
     .most = 1,
     .only_with = "loss.name=cross_entropy|dice_cross_entropy|auto",
     .aliases = "smoothing",
     .help = "The share of each target that is spread evenly over all classes."},
    {.name = "loss.class_weights",
     .type = CONFIG_REALS,
     .most = 1e9,
     .choices = CONFIG_CHOICES(weightings),
     .only_with = "loss.name=cross_entropy|dice_cross_entropy|auto",
     .aliases = "weight weights class_weight",
     .help = "A weight for each class, in the classes' order. balanced gives every class the same "
             "total weight in the training set."},
    {.name = "loss.ignore_index",
     .type = CONFIG_INTEGER,
     .least = INT32_MIN,
     .most = INT32_MAX,
     .aliases = "ignore ignore_label void_label",
     .help = "In masks, the label of pixels that count neither in the loss nor in the metrics."},
    {.name = "loss.delta",
     .type = CONFIG_REAL,
     .fallback = "1",
     .least = 1e-30,
     .most = 1e38,
     .only_with = "loss.name=huber",
     .aliases = "huber_delta beta",
     .help = "The error at which the loss turns from quadratic to linear, in standard deviations "
             "of the targets."},
};

/* The row of that name, or else the first that is empty. */
static struct config_key *row_for(const char *name)
{
    struct config_key *row = loss_keys;

    while (row->name && strcmp(row->name, name) != 0)
        row++;
    return row;
}

static bool are_alike(const struct config_key *first, const struct config_key *second)
{
    return first->type == second->type && first->least == second->least &&
           first->most == second->most && !first->fallback == !second->fallback &&
           (!first->fallback || strcmp(first->fallback, second->fallback) == 0);
}

/* All losses have their keys in one section, so those of one name are one key. */
static int check_keys(const struct user_part *part, struct error *error)
{
    size_t count = (size_t)(row_for("") - loss_keys);

    for (const struct config_key *key = part->keys; key->name; key++) {
        const struct config_key *row = row_for(key->name);

        if (row < loss_keys + OWN_KEYS || (row->name && !are_alike(row, key)))
            return error_input(error, "%s means something else already; rename that option",
                               key->name);
        if (!row->name && ++count > MAX_KEYS)
            return error_input(error, "the losses have more than the limit of %d keys", MAX_KEYS);
    }
    return 0;
}

static int add_keys(const struct user_part *part, struct error *error)
{
    for (const struct config_key *key = part->keys; key->name; key++) {
        struct config_key *row = row_for(key->name);
        const char *condition = row->name ? text_format(error, "%s|%s", row->only_with, part->name)
                                          : text_format(error, "loss.name=%s", part->name);

        if (!condition)
            return -1;

        /* It is required only where its loss is chosen. */
        free((char *)row->only_with);
        *row = *key;
        row->only_with = condition;
        row->traits = 0;
    }
    return 0;
}

enum stint_status stint_register_loss(const struct stint_loss *loss)
{
    const struct part_request request = {
        .sort = "loss",
        .chosen = &loss_keys[0],
        .section = "loss.",
        .version = loss->version,
        .name = loss->name,
        .options = loss->options,
        .context = loss->context,
        .lacking = loss->compute && part_is_one_target(loss->targets)
                       ? NULL
                       : "compute(), and one kind of targets",
    };
    struct error error;
    struct user_part *part = part_prepare(&custom_losses, &request, &error);

    if (!part)
        return callback_status(-1, &error);
    if (check_keys(part, &error) < 0 || add_keys(part, &error) < 0)
        return stint_fail(error.status, "cannot register the loss '%s': %s", part->name,
                          error.message);

    part->loss = *loss;
    custom_losses.choices.count++;
    return STINT_OK;
}

/* NULL for a built-in loss. */
static const struct user_part *chosen_part(const struct config *config)
{
    const size_t choice = config_choice(config, "loss.name");

    return choice >= COUNT_OF(losses) ? &custom_losses.rows[choice - COUNT_OF(losses)] : NULL;
}

bool loss_is_chosen(const struct config *config, enum op_loss *loss)
{
    const struct user_part *part = chosen_part(config);
    const size_t choice = config_choice(config, "loss.name");

    if (part)
        *loss = targets[target_kind_from_public(part->loss.targets)].loss;
    else if (choice <= LOSS_HUBER)
        *loss = (enum op_loss)choice;
    else
        *loss = choice == RELATIVE_L2 ? LOSS_MSE : LOSS_CROSS_ENTROPY;
    return choice != MODELS_OWN && config_has(config, "loss.name");
}

bool loss_is_for_values(enum op_loss loss)
{
    return loss == LOSS_MSE || loss == LOSS_L1 || loss == LOSS_HUBER;
}

bool loss_balances_classes(const struct config *config)
{
    const char *weights = config_text(config, "loss.class_weights");

    return weights && strcmp(weights, weightings[0]) == 0;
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

static int check_options(const struct config *config, const struct user_part *part,
                         struct error *error)
{
    for (const struct config_key *key = part->keys; key->name; key++) {
        if (!config_has(config, key->name))
            return error_input(error, "loss.name=%s needs %s; set it, or pass %s=...", part->name,
                               key->name, key->name);
    }
    return 0;
}

static int resolve_own(struct config *config, struct error *error)
{
    const char *key = key_for_classes(config);

    if (config_has(config, "loss.name") && config_choice(config, "loss.name") != MODELS_OWN)
        return error_input(error,
                           "loss.name is %s, but the model takes the target and returns its own "
                           "loss; use loss.name=model",
                           config_text(config, "loss.name"));
    if (key)
        return error_input(error,
                           "%s has no effect on a model that returns its own loss; remove it, and "
                           "do that in forward()",
                           key);
    return config_set(config, "loss.name", losses[MODELS_OWN], error);
}

static bool has_masks(const struct sample_shape *form)
{
    return form->target == TARGET_CLASS && sample_is_dense(form) && !sample_has_tokens(form);
}

/* The choice that auto stands for. */
static size_t usual_loss(const struct sample_shape *form)
{
    return has_masks(form) ? DICE_CROSS_ENTROPY : (size_t)targets[form->target].loss;
}

/* Refuses what needs a target for each place, or one for each sample. */
static int check_places(const struct config *config, const struct sample_shape *form,
                        struct error *error)
{
    const char *usual = losses[usual_loss(form)];

    if (config_has(config, "loss.ignore_index") && !has_masks(form))
        return error_input(error, "loss.ignore_index is for masks, which have a class at each "
                                  "place, and these targets are none; remove it");
    if (config_choice(config, "loss.name") == DICE_CROSS_ENTROPY && !has_masks(form))
        return error_input(error,
                           "loss.name=dice_cross_entropy is for masks, which have a class at each "
                           "place, and these targets are none; use loss.name=%s",
                           usual);
    if (config_has(config, "loss.class_weights") && sample_has_tokens(form))
        return error_input(error, "loss.class_weights cannot weigh tokens; remove it, and mask out "
                                  "those that are not to count");
    if (loss_balances_classes(config) && has_masks(form))
        return error_input(
            error,
            "loss.class_weights=balanced counts samples, but masks have a class at each place; "
            "list the weights, or leave rare classes to loss.name=dice_cross_entropy");
    if (chosen_part(config) && sample_is_dense(form))
        return error_input(error,
                           "loss.name=%s takes one target for each sample, but these targets have "
                           "one for each place; use loss.name=%s, or a model.file that returns its "
                           "own loss",
                           config_text(config, "loss.name"), usual);
    return 0;
}

int loss_resolve(struct config *config, const struct sample_shape *form, bool own,
                 struct error *error)
{
    const char *description = targets[form->target].description;
    const enum op_loss suited = targets[form->target].loss;
    const char *key = key_for_classes(config);
    const struct user_part *part = chosen_part(config);
    enum op_loss loss;

    if (check_places(config, form, error) < 0)
        return -1;
    if (own)
        return resolve_own(config, error);
    if (config_choice(config, "loss.name") == MODELS_OWN)
        return error_input(
            error,
            "loss.name=model needs a model.file whose forward() takes the input and the target, "
            "and returns its loss; save one with an example of both, or use loss.name=%s",
            losses[usual_loss(form)]);

    const bool chosen = loss_is_chosen(config, &loss);
    if (!chosen)
        loss = suited;

    if (loss != suited && !(loss_is_for_values(loss) && loss_is_for_values(suited)))
        return error_input(error, "loss.name is %s, but the targets are %s; use loss.name=%s",
                           config_text(config, "loss.name"), description, losses[usual_loss(form)]);
    if (part)
        return check_options(config, part, error);
    if (key && loss != LOSS_CROSS_ENTROPY)
        return error_input(error, "%s is for classes, but the targets are %s; remove it", key,
                           description);
    if (check_class_weights(config, form->outputs, error) < 0)
        return -1;
    return config_set(config, "loss.name",
                      losses[chosen ? config_choice(config, "loss.name") : usual_loss(form)],
                      error);
}

struct loss_settings loss_settings(const struct config *config)
{
    const double *weights;
    struct loss_settings settings = {
        .smoothing = (float)config_real(config, "loss.label_smoothing"),
        .delta = (float)config_real(config, "loss.delta"),
        .weighs_classes = config_list(config, "loss.class_weights", &weights) > 0 ||
                          loss_balances_classes(config),
        .adds_dice = config_choice(config, "loss.name") == DICE_CROSS_ENTROPY,
        .is_relative = config_choice(config, "loss.name") == RELATIVE_L2,
        .custom = {chosen_part(config), config},
    };

    loss_is_chosen(config, &settings.kind);
    return settings;
}
