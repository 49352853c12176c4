/* From the keys of gpt and llama to their sizes, and back. */
#include "model/named/decoder.h"

#include "model/named/named.h"

#include <inttypes.h>
#include <string.h>

enum {
    USUAL_HEADS = 12,
    USUAL_HEAD_SIZE = 64,
    MAX_WIDTH = 1 << 16,

    /* Llama 3's frequency factors, and the context that it began with. */
    USUAL_LOW = 1,
    USUAL_HIGH = 4,
    USUAL_ORIGINAL = 8192
};

struct reader {
    const struct config *config;
    struct config *resolved; /* NULL, or the same, to be given the defaults */
    struct error *error;
    bool failed;
};

static bool is_given(struct reader *reader, const char *key, const char *fallback)
{
    if (config_has(reader->config, key))
        return true;
    if (reader->resolved && !reader->failed)
        reader->failed = config_set(reader->resolved, key, fallback, reader->error) < 0;
    return false;
}

static int64_t integer(struct reader *reader, const char *key, int64_t fallback)
{
    return is_given(reader, key, text_real((double)fallback).text)
               ? config_integer(reader->config, key)
               : fallback;
}

static double real(struct reader *reader, const char *key, double fallback)
{
    return is_given(reader, key, text_real(fallback).text) ? config_real(reader->config, key)
                                                           : fallback;
}

static bool flag(struct reader *reader, const char *key, bool fallback)
{
    return is_given(reader, key, fallback ? "true" : "false") ? config_flag(reader->config, key)
                                                              : fallback;
}

static void read_shared(struct reader *reader, struct decoder *own)
{
    const int64_t given_heads = config_integer(reader->config, "model.heads");
    const int64_t given_size = config_integer(reader->config, "model.head_size");
    const int64_t size = given_size ? given_size : USUAL_HEAD_SIZE;
    const int64_t width = (given_heads ? given_heads : USUAL_HEADS) * size;

    own->depth = integer(reader, "model.depth", USUAL_DEPTH);
    own->width = integer(reader, "model.width", MIN_OF(width, MAX_WIDTH));
    own->heads = integer(reader, "model.heads", MAX_OF(own->width / size, 1));
    own->mlp_width = integer(reader, "model.mlp_width",
                             own->is_llama ? ROUND_UP(8 * own->width / 3, 64) : 4 * own->width);
    own->tie_embeddings = flag(reader, "model.tie_embeddings", true);
    own->norm_epsilon = real(reader, "model.norm_epsilon", own->is_llama ? 1e-6 : 1e-5);
    own->dropout = config_real(reader->config, "model.dropout");
    own->kv_heads = own->heads;
    own->head_size = MAX_OF(own->width / own->heads, 1);
}

static void read_llama(struct reader *reader, struct decoder *own)
{
    own->kv_heads = integer(reader, "model.kv_heads", own->kv_heads);
    own->head_size = integer(reader, "model.head_size", own->head_size);
    own->attention_bias = flag(reader, "model.attention_bias", false);
    own->mlp_bias = flag(reader, "model.mlp_bias", false);
    own->rope_theta = real(reader, "model.rope_theta", 10000);
    own->rope_factor = real(reader, "model.rope_factor", 1);
    own->rope_low_frequency_factor = real(reader, "model.rope_low_frequency_factor", USUAL_LOW);
    own->rope_high_frequency_factor = real(reader, "model.rope_high_frequency_factor", USUAL_HIGH);
    own->rope_original_positions = integer(reader, "model.rope_original_positions", USUAL_ORIGINAL);
}

static int check_heads(const struct decoder *own, bool has_head_size, struct error *error)
{
    if (!has_head_size && own->width % own->heads != 0)
        return error_input(error,
                           "model.heads is %" PRId64 ", which does not divide model.width, %" PRId64
                           "; set both, so that it does",
                           own->heads, own->width);
    if (own->heads % own->kv_heads != 0)
        return error_input(error,
                           "model.kv_heads is %" PRId64
                           ", which does not divide model.heads, %" PRId64 "; choose one that does",
                           own->kv_heads, own->heads);
    if (own->is_llama && own->head_size % 2 != 0)
        return error_input(error,
                           "a head has %" PRId64 " channels, but rotary positions turn them in "
                           "pairs; set an even model.head_size",
                           own->head_size);
    return 0;
}

static int check_scaling(const struct decoder *own, struct error *error)
{
    if (own->rope_factor == 1 && (own->rope_low_frequency_factor != USUAL_LOW ||
                                  own->rope_high_frequency_factor != USUAL_HIGH ||
                                  own->rope_original_positions != USUAL_ORIGINAL))
        return error_input(error, "the frequency factors and model.rope_original_positions have no "
                                  "effect while model.rope_factor is 1; set that, or remove them");
    if (own->rope_high_frequency_factor <= own->rope_low_frequency_factor)
        return error_input(error, "model.rope_high_frequency_factor must be more than "
                                  "model.rope_low_frequency_factor; Llama 3 has 4 and 1");
    return 0;
}

static int read_all(struct reader reader, struct decoder *own, const struct sample_shape *form)
{
    const bool has_head_size = config_has(reader.config, "model.head_size");
    const int context = sample_context(form);

    own->is_llama = strcmp(config_text(reader.config, "model.name"), "llama") == 0;
    read_shared(&reader, own);
    if (own->is_llama)
        read_llama(&reader, own);
    else
        own->positions = integer(&reader, "model.positions", context);

    if (reader.failed || check_heads(own, has_head_size, reader.error) < 0)
        return -1;
    if (!own->is_llama && own->positions < context)
        return error_input(reader.error,
                           "data.context is %d, but the model has only %" PRId64
                           " positions (model.positions); lower data.context",
                           context, own->positions);
    return own->is_llama ? check_scaling(own, reader.error) : 0;
}

int decoder_read(struct decoder *decoder, const struct config *config,
                 const struct sample_shape *form, struct error *error)
{
    return read_all((struct reader){config, NULL, error}, decoder, form);
}

int decoder_resolve(struct config *config, const struct sample_shape *form, struct error *error)
{
    return read_all((struct reader){config, config, error}, &(struct decoder){0}, form);
}
