#include "train/optimizer/optimizer.h"

#include "base/log.h"

/* The keys whose default depends on the optimizer. */
static const char *const automatic_keys[] = {"optimizer.lr", "optimizer.weight_decay",
                                             "optimizer.eps", "optimizer.clip_norm"};

static const struct row {
    const char *name;
    enum op_kind kind;
    bool decoupled;
    float trust;
    const char *defaults[COUNT_OF(automatic_keys)];
} optimizers[] = {
    {"sgd", OP_SGD, false, 0, {"0.01", "0", "1e-8", "0"}},
    {"adam", OP_ADAM, false, 0, {"0.001", "0", "1e-8", "0"}},
    {"adamw", OP_ADAM, true, 0, {"0.001", "0.01", "1e-8", "0"}},
    {"lars", OP_SGD, false, 0, {"1", "1e-4", "1e-8", "0"}},
    {"lamb", OP_ADAM, true, 1, {"0.001", "0.01", "1e-6", "1"}},
};

const struct config_key optimizer_keys[] = {
    {.name = "optimizer.name",
     .type = CONFIG_CHOICE,
     .fallback = "sgd",
     .choices = CONFIG_CHOICES(optimizers),
     .aliases = "opt type",
     .help = "The optimizer, as PyTorch defines it, or timm for lars and lamb."},
    {.name = "optimizer.lr",
     .type = CONFIG_REAL,
     .traits = CONFIG_AUTO,
     .fallback = "auto",
     .most = 1e38,
     .aliases = "learning_rate rate base_lr",
     .help = "The learning rate at its peak; auto is 0.01 for sgd, 1 for lars, and else 0.001."},
    {.name = "optimizer.momentum",
     .type = CONFIG_REAL,
     .fallback = "0.9",
     .most = 1,
     .only_with = "optimizer.name=sgd|lars",
     .help = "The momentum factor."},
    {.name = "optimizer.nesterov",
     .type = CONFIG_FLAG,
     .fallback = "false",
     .only_with = "optimizer.name=sgd|lars",
     .help = "Use Nesterov's form of momentum."},
    {.name = "optimizer.betas",
     .type = CONFIG_REALS,
     .fallback = "[0.9, 0.999]",
     .most = 1,
     .only_with = "optimizer.name=adam|adamw|lamb",
     .aliases = "beta beta1 beta2 opt_betas",
     .help = "The decay rates of the running means of the gradient and of its square."},
    {.name = "optimizer.eps",
     .type = CONFIG_REAL,
     .traits = CONFIG_AUTO,
     .fallback = "auto",
     .least = 1e-30,
     .most = 1e38,
     .only_with = "optimizer.name=adam|adamw|lars|lamb",
     .aliases = "epsilon opt_eps",
     .help = "Added to the denominator; auto is 1e-6 for lamb, and else 1e-8."},
    {.name = "optimizer.trust",
     .type = CONFIG_REAL,
     .fallback = "0.001",
     .least = 1e-30,
     .most = 1e38,
     .only_with = "optimizer.name=lars",
     .aliases = "trust_coeff trust_coefficient eta",
     .help = "The trust coefficient: the norm of a tensor's step over the norm of its weights, at "
             "a learning rate of 1."},
    {.name = "optimizer.weight_decay",
     .type = CONFIG_REAL,
     .traits = CONFIG_AUTO,
     .fallback = "auto",
     .most = 1e38,
     .aliases = "wd l2 decay",
     .help = "Weight decay: an L2 penalty, or decoupled for adamw and lamb. auto is 0.01 for those "
             "two, 1e-4 for lars, and otherwise 0."},
    {.name = "optimizer.decay_norms_and_biases",
     .type = CONFIG_FLAG,
     .traits = CONFIG_AUTO | CONFIG_INHERITED,
     .fallback = "auto",
     .aliases = "filter_bias_and_bn no_weight_decay no_decay norm_weight_decay bias_weight_decay",
     .help = "If false, norms, biases, the position embedding and the class token get no weight "
             "decay, and in lars and lamb no trust ratio; auto is false for a language model, and "
             "else true."},
    {.name = "optimizer.clip_norm",
     .type = CONFIG_REAL,
     .traits = CONFIG_AUTO,
     .fallback = "auto",
     .most = 1e38,
     .aliases = "clip clip_grad clip_grad_norm grad_clip max_grad_norm gradient_clip_val clipnorm",
     .help = "Clip the norm of the whole gradient to this value; 0 for no clipping. auto is 1 for "
             "lamb, and otherwise 0."},
    {.name = "optimizer.ema_decay",
     .type = CONFIG_REAL,
     .fallback = "0",
     .most = 1,
     .aliases = "ema model_ema model_ema_decay ema_momentum",
     .help = "The decay of an exponential moving average of the weights, such as 0.999; 0 for "
             "none. Validation then uses the average."},
    {0},
};

static int read_betas(const struct config *config, double betas[2], struct error *error)
{
    const double *given;
    const size_t count = config_list(config, "optimizer.betas", &given);

    if (count != 2 || given[0] >= 1 || given[1] >= 1)
        return error_input(error,
                           "optimizer.betas is %s, but must be two numbers below 1, such as "
                           "[0.9, 0.999]",
                           config_text(config, "optimizer.betas"));

    betas[0] = given[0];
    betas[1] = given[1];
    return 0;
}

int optimizer_resolve(struct optimizer *optimizer, struct config *config, struct error *error)
{
    const struct row *row = &optimizers[config_choice(config, "optimizer.name")];

    for (size_t i = 0; i < COUNT_OF(automatic_keys); i++) {
        if (!config_has(config, automatic_keys[i]) &&
            config_set(config, automatic_keys[i], row->defaults[i], error) < 0)
            return -1;
    }

    if (!config_has(config, "optimizer.decay_norms_and_biases") &&
        config_set(config, "optimizer.decay_norms_and_biases",
                   config_has(config, "data.context") ? "false" : "true", error) < 0)
        return -1;

    *optimizer = (struct optimizer){
        .kind = row->kind,
        .config = config,
        .settings = {.rate_scale = 1,
                     .momentum = (float)config_real(config, "optimizer.momentum"),
                     .nesterov = config_flag(config, "optimizer.nesterov"),
                     .epsilon = (float)config_real(config, "optimizer.eps"),
                     .weight_decay = (float)config_real(config, "optimizer.weight_decay"),
                     .decoupled = row->decoupled,
                     .trust = row->trust,
                     .clip_norm = (float)config_real(config, "optimizer.clip_norm")},
        .decays_all = config_flag(config, "optimizer.decay_norms_and_biases"),
        .average_decay = config_real(config, "optimizer.ema_decay"),
    };
    if (config_has(config, "optimizer.trust"))
        optimizer->settings.trust = (float)config_real(config, "optimizer.trust");

    /* Not refused, so that a sweep over the momentum may include 0. */
    if (optimizer->settings.nesterov && optimizer->settings.momentum == 0)
        log_note("optimizer.nesterov changes nothing, as optimizer.momentum is 0");

    if (optimizer->average_decay >= 1)
        return error_input(error, "optimizer.ema_decay is 1, at which the average would never "
                                  "move; use less, such as 0.999, or 0 for no average");
    return row->kind == OP_ADAM ? read_betas(config, optimizer->settings.betas, error) : 0;
}
