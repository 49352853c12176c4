/* The models that model.name can name. */
#include "model/graph.h"

static const struct layer relu = {.kind = LAYER_RELU};

static int add_linear(struct graph *graph, int input, int outputs, int number)
{
    const struct layer linear = {.kind = LAYER_LINEAR, .outputs = outputs, .bias = true};

    return graph_add(graph, input, linear, "fc%d", number);
}

static void build_mlp(struct graph *graph, const struct config *config, int outputs)
{
    const double *widths;
    const int hidden = (int)config_list(config, "model.hidden", &widths);
    int last = graph_add(graph, 0, (struct layer){.kind = LAYER_FLATTEN}, "flatten");

    for (int i = 1; i <= hidden; i++) {
        last = add_linear(graph, last, (int)widths[i - 1], i);
        last = graph_add(graph, last, relu, "relu%d", i);
    }
    add_linear(graph, last, outputs, hidden + 1);
}

static void build_cnn(struct graph *graph, const struct config *config, int outputs)
{
    const struct layer pool = {.kind = LAYER_MAX_POOL, .window = window_square(2, 2, 0)};
    int last = 0;

    (void)config;
    for (int i = 1; i <= 2; i++) {
        const struct layer convolution = {
            .kind = LAYER_CONVOLUTION, .outputs = 32 * i, .window = window_square(3, 1, 1)};

        last = graph_add(graph, last, convolution, "conv%d", i);
        last = graph_add(graph, last, (struct layer){.kind = LAYER_BATCH_NORM}, "bn%d", i);
        last = graph_add(graph, last, relu, "relu%d", i);
        last = graph_add(graph, last, pool, "pool%d", i);
    }

    last = graph_add(graph, last, (struct layer){.kind = LAYER_FLATTEN}, "flatten");
    last = add_linear(graph, last, 128, 1);
    last = graph_add(graph, last, relu, "relu3");
    add_linear(graph, last, outputs, 2);
}

static const struct named_model {
    const char *name;
    void (*build)(struct graph *graph, const struct config *config, int outputs);
    bool needs_images;
} named_models[] = {
    {"mlp", build_mlp, false},
    {"cnn", build_cnn, true},
};

const struct config_key model_keys[] = {
    {.name = "model.name",
     .type = CONFIG_CHOICE,
     .traits = CONFIG_REQUIRED,
     .choices = CONFIG_CHOICES(named_models),
     .aliases = "arch architecture type",
     .help = "The model. Its input shape and its number of outputs come from the data."},
    {.name = "model.hidden",
     .type = CONFIG_INTEGERS,
     .fallback = "[256, 128]",
     .least = 1,
     .most = 1 << 20,
     .only_with = "model.name=mlp",
     .aliases = "hidden_sizes hidden_dims widths",
     .help = "The widths of the hidden layers; [] gives a linear model."},
    {0},
};

struct model *model_create(const struct config *config, const struct sample_form *form,
                           struct error *error)
{
    const struct named_model *named = &named_models[config_choice(config, "model.name")];

    if (named->needs_images && form->height == 1 && form->width == 1) {
        error_describe(error, STINT_BAD_INPUT,
                       "model.name=%s needs images, but a sample is a row of %d values; use "
                       "model.name=mlp or, if they are flattened images, set data.train.shape",
                       named->name, form->channels);
        return NULL;
    }

    struct graph graph = graph_begin(form, error);
    named->build(&graph, config, form->outputs);
    return graph_end(&graph);
}
