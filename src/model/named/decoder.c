/* The modules of gpt and llama, and their tensors. */
#include "model/named/decoder.h"

#include "model/named/named.h"
#include "model/parameters.h"

#include <math.h>
#include <stdio.h>

#define WEIGHT_STD 0.02

struct builder {
    struct network *network;
    const struct decoder *sizes;
    int64_t tokens;
    char prefix[48]; /* of the modules' names */
};

/* NULL after a failure. */
static struct layer *add_module(struct builder *builder, const char *name, const char *type,
                                int64_t channels)
{
    const struct layer settings = {
        .kind = LAYER_MODULE, .type = type, .output = SHAPE(1, builder->tokens, channels)};
    const int index = network_add(builder->network, NONE, settings, "%s%s", builder->prefix, name);

    return index == NONE ? NULL : &builder->network->model->layers[index];
}

/* A matrix is drawn with that deviation, and a vector is filled with it. */
static void add_tensor(struct builder *builder, struct layer *layer, enum layer_tensor which,
                       struct shape shape, double spread)
{
    struct network *network = builder->network;
    const struct tensor tensor = {.shape = shape,
                                  .start = shape.rank > 1 ? START_NORMAL : START_CONSTANT,
                                  .spread = spread,
                                  .channels = 1,
                                  .places = 1};

    if (!network->failed &&
        parameters_add(network->model, layer, which, tensor, network->error) < 0)
        network->failed = true;
}

static void add_embedding(struct builder *builder, const char *name, int64_t rows)
{
    const int64_t width = builder->sizes->width;

    add_tensor(builder, add_module(builder, name, "embedding", width), LAYER_WEIGHT,
               SHAPE(rows, width), WEIGHT_STD);
}

static void add_norm(struct builder *builder, const char *name)
{
    const struct decoder *sizes = builder->sizes;
    struct layer *layer =
        add_module(builder, name, sizes->is_llama ? "rms_norm" : "layer_norm", sizes->width);

    add_tensor(builder, layer, LAYER_WEIGHT, SHAPE(sizes->width), 1);
    if (!sizes->is_llama)
        add_tensor(builder, layer, LAYER_BIAS, SHAPE(sizes->width), 0);
}

static struct layer *add_product(struct builder *builder, const char *name, int64_t inputs,
                                 int64_t outputs)
{
    struct layer *layer = add_module(builder, name, "linear", outputs);

    if (layer)
        layer->flops = 2 * (double)builder->tokens * (double)inputs * (double)outputs;
    return layer;
}

/* GPT-2 keeps the weights of its blocks as [inputs, outputs]. */
static void add_linear(struct builder *builder, const char *name, int64_t inputs, int64_t outputs,
                       bool bias, double std)
{
    struct layer *layer = add_product(builder, name, inputs, outputs);

    add_tensor(builder, layer, LAYER_WEIGHT,
               builder->sizes->is_llama ? SHAPE(outputs, inputs) : SHAPE(inputs, outputs), std);
    if (bias)
        add_tensor(builder, layer, LAYER_BIAS, SHAPE(outputs), 0);
}

/* A token sees half of the others, on average. */
static void add_attention(struct builder *builder, const char *name)
{
    const int64_t channels = builder->sizes->heads * builder->sizes->head_size;
    struct layer *layer = add_module(builder, name, "causal_attention", channels);

    if (layer)
        layer->flops = 2 * (double)builder->tokens * (double)builder->tokens * (double)channels;
}

/* What joins the residual stream starts smaller, the more blocks there are. */
static void add_gpt_block(struct builder *builder)
{
    const struct decoder *sizes = builder->sizes;
    const double small = WEIGHT_STD / sqrt(2 * (double)sizes->depth);

    add_norm(builder, "ln_1");
    add_linear(builder, "attn.c_attn", sizes->width, 3 * sizes->width, true, WEIGHT_STD);
    add_attention(builder, "attn");
    add_linear(builder, "attn.c_proj", sizes->width, sizes->width, true, small);
    add_norm(builder, "ln_2");
    add_linear(builder, "mlp.c_fc", sizes->width, sizes->mlp_width, true, WEIGHT_STD);
    add_module(builder, "mlp.act", "gelu_tanh", sizes->mlp_width);
    add_linear(builder, "mlp.c_proj", sizes->mlp_width, sizes->width, true, small);
}

static void add_llama_block(struct builder *builder)
{
    const struct decoder *sizes = builder->sizes;
    const int64_t width = sizes->width;
    const int64_t queries = sizes->heads * sizes->head_size;
    const int64_t keys = sizes->kv_heads * sizes->head_size;

    add_norm(builder, "input_layernorm");
    add_linear(builder, "self_attn.q_proj", width, queries, sizes->attention_bias, WEIGHT_STD);
    add_linear(builder, "self_attn.k_proj", width, keys, sizes->attention_bias, WEIGHT_STD);
    add_linear(builder, "self_attn.v_proj", width, keys, sizes->attention_bias, WEIGHT_STD);
    add_attention(builder, "self_attn");
    add_linear(builder, "self_attn.o_proj", queries, width, sizes->attention_bias, WEIGHT_STD);
    add_norm(builder, "post_attention_layernorm");
    add_linear(builder, "mlp.gate_proj", width, sizes->mlp_width, sizes->mlp_bias, WEIGHT_STD);
    add_linear(builder, "mlp.up_proj", width, sizes->mlp_width, sizes->mlp_bias, WEIGHT_STD);
    add_module(builder, "mlp.act_fn", "swiglu", sizes->mlp_width);
    add_linear(builder, "mlp.down_proj", sizes->mlp_width, width, sizes->mlp_bias, WEIGHT_STD);
}

void build_decoder(struct network *network, const struct config *config, int outputs)
{
    struct model *model = network->model;
    struct decoder *sizes = model->decoder = memory_allocate(1, sizeof *sizes, network->error);
    struct builder builder = {network, sizes, sample_context(&model->form)};

    network->failed = !sizes || decoder_read(sizes, config, &model->form, network->error) < 0;
    if (network->failed)
        return;

    model->front_end = decoder_graph;
    model->layers[0].shape.channels = 0;
    model->layers[0].output = SHAPE(1, builder.tokens);
    add_embedding(&builder, sizes->is_llama ? "model.embed_tokens" : "transformer.wte", outputs);
    if (!sizes->is_llama)
        add_embedding(&builder, "transformer.wpe", sizes->positions);

    for (int block = 0; block < sizes->depth; block++) {
        snprintf(builder.prefix, sizeof builder.prefix, "%s.%d.",
                 sizes->is_llama ? "model.layers" : "transformer.h", block);
        (sizes->is_llama ? add_llama_block : add_gpt_block)(&builder);
    }

    builder.prefix[0] = '\0';
    add_norm(&builder, sizes->is_llama ? "model.norm" : "transformer.ln_f");

    struct layer *head = add_product(&builder, "lm_head", sizes->width, outputs);
    if (!sizes->tie_embeddings)
        add_tensor(&builder, head, LAYER_WEIGHT, SHAPE(outputs, sizes->width), WEIGHT_STD);
    if (!sizes->tie_embeddings && !network->failed)
        model->tensors[head->tensors[LAYER_WEIGHT]].in_head = true;
}
