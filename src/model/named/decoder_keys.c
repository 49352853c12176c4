#include "model/create.h"
#include "model/named/vision.h"

#define SIZE(most_allowed)                                                                         \
    .type = CONFIG_INTEGER, .traits = CONFIG_AUTO | CONFIG_INHERITED, .fallback = "auto",          \
    .least = 1, .most = (most_allowed)
#define NUMBER(least_allowed, most_allowed)                                                        \
    .type = CONFIG_REAL, .traits = CONFIG_AUTO | CONFIG_INHERITED, .fallback = "auto",             \
    .least = (least_allowed), .most = (most_allowed)
#define FLAG .type = CONFIG_FLAG, .traits = CONFIG_AUTO | CONFIG_INHERITED, .fallback = "auto"

#define BOTH "model.name=gpt|llama"
#define LLAMA "model.name=llama"

const struct config_key decoder_keys[] = {
    {.name = "model.width",
     SIZE(1 << 16),
     .only_with = BOTH "|vit",
     .aliases = "n_embd hidden_size d_model dim",
     .help = "The channels of a token; auto is 64 for each head, or 768."},
    {.name = "model.heads",
     SIZE(1 << 12),
     .only_with = BOTH "|vit",
     .aliases = "n_head num_heads num_attention_heads",
     .help = "The heads of attention; auto is one for every 64 channels."},
    {.name = "model.kv_heads",
     SIZE(1 << 12),
     .only_with = LLAMA,
     .aliases = "num_key_value_heads n_kv_heads",
     .help = "The heads of keys and values, which groups of queries share; auto is model.heads."},
    {.name = "model.head_size",
     SIZE(1 << 16),
     .only_with = LLAMA,
     .aliases = "head_dim",
     .help = "The channels of a head; auto is the width divided by the heads."},
    {.name = "model.mlp_width",
     SIZE(1 << 20),
     .only_with = BOTH "|vit",
     .aliases = "n_inner intermediate_size ffn_dim",
     .help = "The channels within a block's MLP; auto is 4 times the width, but for llama "
             "8/3 times, rounded up to a multiple of 64."},
    {.name = "model.positions",
     SIZE(1 << 24),
     .only_with = "model.name=gpt",
     .aliases = "max_position_embeddings",
     .help = "The rows of the table of positions; auto is data.context, and none may be less."},
    {.name = "model.tie_embeddings",
     FLAG,
     .only_with = BOTH,
     .aliases = "tie_word_embeddings weight_tying",
     .help = "The output layer's weight is the table of tokens; auto is true."},
    {.name = "model.attention_bias",
     FLAG,
     .only_with = LLAMA "|vit",
     .aliases = "qkv_bias",
     .help = "Attention's four linear layers have biases, or in vit its first; auto is false for "
             "llama, and true for vit."},
    {.name = "model.mlp_bias",
     FLAG,
     .only_with = LLAMA,
     .help = "The MLP's three linear layers have biases; auto is false."},
    {.name = "model.norm_epsilon",
     NUMBER(1e-30, 1),
     .only_with = BOTH "|" VITS,
     .aliases = "layer_norm_epsilon rms_norm_eps norm_eps",
     .help = "What the norms add to the variance; auto is 1e-5 for gpt, and else 1e-6."},
    {.name = "model.rope_theta",
     NUMBER(1, 1e30),
     .only_with = LLAMA,
     .aliases = "rope_base rotary_base",
     .help = "The base of the rotary positions' wavelengths; auto is 10000."},
    {.name = "model.rope_factor",
     NUMBER(1, 1e6),
     .only_with = LLAMA,
     .aliases = "rope_scaling",
     .help = "By how much Llama 3's scaling stretches the long wavelengths; auto is 1, for none."},
    {.name = "model.rope_original_positions",
     SIZE(1 << 24),
     .only_with = LLAMA,
     .aliases = "original_max_position_embeddings",
     .help = "The context that the model had before that scaling; auto is 8192."},
    {.name = "model.rope_low_frequency_factor",
     NUMBER(1e-6, 1e6),
     .only_with = LLAMA,
     .aliases = "low_freq_factor",
     .help = "A wave that fits into that context less often is stretched in full; auto is 1."},
    {.name = "model.rope_high_frequency_factor",
     NUMBER(1e-6, 1e6),
     .only_with = LLAMA,
     .aliases = "high_freq_factor",
     .help = "A wave that fits into that context more often is not stretched; auto is 4."},
    {0},
};
