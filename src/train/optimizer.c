#include "train/optimizer.h"

#include "model/plan.h"

/* PyTorch's, for batch norm. */
#define RUNNING_MOMENTUM 0.1F

static const char *const optimizers[] = {"sgd"};

const struct config_key optimizer_keys[] = {
    {.name = "optimizer.name",
     .type = CONFIG_CHOICE,
     .fallback = "sgd",
     .choices = CONFIG_CHOICES(optimizers),
     .help = "The optimizer, as PyTorch defines it."},
    {.name = "optimizer.lr",
     .type = CONFIG_REAL,
     .fallback = "0.01",
     .most = 1e38,
     .aliases = "learning_rate rate base_lr",
     .help = "The learning rate at its peak."},
    {.name = "optimizer.momentum",
     .type = CONFIG_REAL,
     .fallback = "0.9",
     .most = 1,
     .help = "SGD's momentum."},
    {.name = "optimizer.nesterov",
     .type = CONFIG_FLAG,
     .fallback = "false",
     .help = "Use Nesterov's form of momentum."},
    {.name = "optimizer.weight_decay",
     .type = CONFIG_REAL,
     .fallback = "0",
     .most = 1e38,
     .aliases = "wd l2 decay",
     .help = "Adds this multiple of each weight to its gradient."},
    {0},
};

static struct op *add_op(struct update *update, enum op_kind kind, size_t count, bool scaled)
{
    struct op *op = &update->ops[update->op_count++];

    *op = (struct op){.kind = kind, .layer = "the optimizer", .count = count};
    op->operands[ROLE_SCALER].space = scaled ? SPACE_SCALER : SPACE_NONE;
    return op;
}

static void add_sgd(struct update *update, const struct config *config, size_t count, bool scaled)
{
    struct op *op = add_op(update, OP_SGD, count, scaled);

    op->momentum = (float)config_real(config, "optimizer.momentum");
    op->nesterov = config_flag(config, "optimizer.nesterov");
    op->weight_decay = (float)config_real(config, "optimizer.weight_decay");
    op->operands[ROLE_WEIGHT].space = SPACE_STATE;
    op->operands[ROLE_DWEIGHT].space = SPACE_RESULT;
    op->operands[ROLE_CONTROLS].space = SPACE_CONTROLS;

    if (op->momentum > 0) {
        op->operands[ROLE_VELOCITY].space = SPACE_OPTIMIZER;
        update->moment_names[0] = "momentum_buffer";
        update->moment_floats = count;
    }
}

struct update update_plan(const struct config *config, const struct model *model, int slots,
                          enum precision precision)
{
    const bool scaled = precision_is_scaled(precision);
    const size_t running = model->running_end - model->trained_end;
    struct update update = {0};

    if (scaled)
        add_op(&update, OP_OVERFLOW, model->running_end, true)->operands[ROLE_DWEIGHT].space =
            SPACE_RESULT;
    add_sgd(&update, config, model->trained_end, scaled);

    if (running > 0) {
        struct op *op = add_op(&update, OP_BLEND, running, scaled);
        const size_t offset = model->trained_end * sizeof(float);

        op->momentum = RUNNING_MOMENTUM;
        op->scale = 1 / (float)slots;
        op->operands[ROLE_MEAN] = (struct operand){SPACE_STATE, offset};
        op->operands[ROLE_BATCH_MEAN] = (struct operand){SPACE_RESULT, offset};
    }
    if (scaled)
        add_op(&update, OP_RESCALE, 1, true);
    return update;
}
