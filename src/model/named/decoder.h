/* The language models gpt and llama: transformers' GPT2LMHeadModel and LlamaForCausalLM, with their
 * names and shapes. Private to src/model/. */
#ifndef STINT_MODEL_NAMED_DECODER_H
#define STINT_MODEL_NAMED_DECODER_H

#include "model/model.h"

/* Each is the key of that name in the section model. */
struct decoder {
    bool is_llama;
    int64_t depth, width, heads, kv_heads, head_size, mlp_width, positions;
    bool tie_embeddings, attention_bias, mlp_bias;
    double norm_epsilon, dropout;
    double rope_theta, rope_factor, rope_low_frequency_factor, rope_high_frequency_factor;
    int64_t rope_original_positions;
};

/* What the config says, with a default for all that it leaves auto. Fails if they do not fit. */
int decoder_read(struct decoder *decoder, const struct config *config,
                 const struct sample_shape *form, struct error *error);

/* Gives the keys that are auto those defaults. */
int decoder_resolve(struct config *config, const struct sample_shape *form, struct error *error);

/* It takes the model's layers in the order in which build_decoder() has added them. */
front_end decoder_graph;

#endif
