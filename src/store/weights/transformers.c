#include "store/weights/transformers.h"

#include "base/memory.h"
#include "base/text.h"
#include "store/weights/settings.h"

#include <stdlib.h>
#include <string.h>

#define HEAD "lm_head.weight"

static const struct setting gpt_settings[] = {
    {"data.vocabulary", "vocab_size", "50257"},
    {"model.depth", "n_layer", "12", "num_hidden_layers"},
    {"model.width", "n_embd", "768", "hidden_size"},
    {"model.heads", "n_head", "12", "num_attention_heads"},
    {"model.mlp_width", "n_inner"},
    {"model.positions", "n_positions", "1024", "max_position_embeddings"},
    {"model.norm_epsilon", "layer_norm_epsilon", "1e-05"},
    {"model.tie_embeddings", "tie_word_embeddings", "true"},
    {0},
};

static const struct setting llama_settings[] = {
    {"data.vocabulary", "vocab_size", "32000"},
    {"model.depth", "num_hidden_layers", "32"},
    {"model.width", "hidden_size", "4096"},
    {"model.heads", "num_attention_heads", "32"},
    {"model.kv_heads", "num_key_value_heads"},
    {"model.head_size", "head_dim"},
    {"model.mlp_width", "intermediate_size", "11008"},
    {"model.norm_epsilon", "rms_norm_eps", "1e-06"},
    {"model.tie_embeddings", "tie_word_embeddings", "false"},
    {"model.attention_bias", "attention_bias", "false"},
    {"model.mlp_bias", "mlp_bias", "false"},
    {"model.rope_theta", "rope_theta", "10000"},
    {0},
};

/* Within rope_scaling or rope_parameters, where the type is llama3. */
static const struct setting scaling_settings[] = {
    {"model.rope_factor", "factor"},
    {"model.rope_low_frequency_factor", "low_freq_factor"},
    {"model.rope_high_frequency_factor", "high_freq_factor"},
    {"model.rope_original_positions", "original_max_position_embeddings"},
    {0},
};

static const struct fixture gpt_fixtures[] = {
    {"activation_function", {"\"gelu_new\"", "\"gelu_pytorch_tanh\"", "\"gelu_fast\""}},
    {"scale_attn_weights", {"true"}},
    {"scale_attn_by_inverse_layer_idx", {"false"}},
    {"add_cross_attention", {"false"}},
    {"is_causal", {"true"}},
    {"pruned_heads", {"{}"}},
    {0},
};

static const struct fixture llama_fixtures[] = {
    {"hidden_act", {"\"silu\"", "\"swish\""}},
    {"is_causal", {"true"}},
    {"partial_rotary_factor", {"1.0", "1"}},
    {0},
};

static const struct fixture rope_fixtures[] = {
    {"rope_type", {"\"default\"", "\"llama3\""}},
    {"type", {"\"default\"", "\"llama3\""}},
    {"partial_rotary_factor", {"1.0", "1"}},
    {0},
};

static const struct family {
    const char *name; /* stint's */
    const char *model_type;
    const char *architecture;
    const char *prefix;    /* of all tensors but the output layer's */
    const char *embedding; /* after that */
    const struct setting *settings;
    const struct fixture *fixtures;
    const char *dropouts[3];
} gpt =
    {"gpt",        "gpt2",       "GPT2LMHeadModel", "transformer.",
     "wte.weight", gpt_settings, gpt_fixtures,      {"embd_pdrop", "attn_pdrop", "resid_pdrop"}},
  llama = {"llama",        "llama",        "LlamaForCausalLM",   "model.", "embed_tokens.weight",
           llama_settings, llama_fixtures, {"attention_dropout"}};

static const struct family *family_of(const json_t *keys)
{
    const char *name = settings_text(keys, "model.name");

    return strcmp(name, gpt.name) == 0 ? &gpt : strcmp(name, llama.name) == 0 ? &llama : NULL;
}

bool transformers_has_model(const json_t *keys)
{
    return family_of(keys) != NULL;
}

json_t *transformers_model_keys(const json_t *keys)
{
    json_t *own = json_pack("{ss}", "model.name", family_of(keys)->name);

    settings_copy_keys(own, keys, family_of(keys)->settings);
    settings_copy_keys(own, keys, scaling_settings);
    return own;
}

/* Transformers 5 has all of this in rope_parameters. Before, the base stood by itself. */
static int read_rope(json_t *keys, const json_t *config, struct error *error)
{
    const json_t *scaling = settings_value(config, "rope_scaling");
    const json_t *rope =
        json_object_size(scaling) > 0 ? scaling : settings_value(config, "rope_parameters");
    const char *type =
        settings_text(rope, settings_value(rope, "rope_type") ? "rope_type" : "type");

    if (settings_check(rope, rope_fixtures, error) < 0)
        return -1;
    if (json_is_number(settings_value(rope, "rope_theta")))
        settings_set_number(keys, "model.rope_theta",
                            json_number_value(settings_value(rope, "rope_theta")));

    settings_set_number(keys, "model.rope_factor", 1);
    if (strcmp(type, "llama3") != 0 || json_number_value(settings_value(rope, "factor")) == 1)
        return 0;
    for (const struct setting *setting = scaling_settings; setting->key; setting++) {
        if (!settings_value(rope, setting->name))
            return error_input(error, "has Llama 3's scaling without its %s; mend it",
                               setting->name);
    }
    return settings_read(keys, rope, scaling_settings, error);
}

static void set_default(json_t *keys, const char *key, double number)
{
    if (!json_object_get(keys, key))
        settings_set_number(keys, key, number);
}

static int read_family(json_t *keys, const json_t *config, const struct family *family,
                       struct error *error)
{
    if (settings_refuse_quantized(config, error) < 0 ||
        settings_check(config, family->fixtures, error) < 0 ||
        settings_read(keys, config, family->settings, error) < 0)
        return -1;

    const double width = settings_number(keys, "model.width");
    const double heads = settings_number(keys, "model.heads");

    if (family == &gpt) {
        set_default(keys, "model.mlp_width", 4 * width);
        return 0;
    }
    set_default(keys, "model.kv_heads", heads);
    set_default(keys, "model.head_size", width / heads);
    return read_rope(keys, config, error);
}

json_t *transformers_read_config(json_t *config, struct error *error)
{
    const char *type = settings_text(config, "model_type");
    const struct family *family = strcmp(type, gpt.model_type) == 0     ? &gpt
                                  : strcmp(type, llama.model_type) == 0 ? &llama
                                                                        : NULL;

    if (!family) {
        settings_refuse("model_type", json_object_get(config, "model_type"),
                        (const char *[]){gpt.model_type, llama.model_type, NULL}, error);
        return NULL;
    }

    json_t *keys = json_pack("{ss}", "model.name", family->name);
    if (read_family(keys, config, family, error) == 0)
        return keys;
    json_decref(keys);
    return NULL;
}

/* Transformers checks that what it holds as a float is written as one. */
static json_t *value_for(const json_t *keys, const char *key)
{
    const bool is_real = strstr(key, "epsilon") || strstr(key, "factor") || strstr(key, "theta");

    return is_real ? json_real(settings_number(keys, key))
                   : json_loads(settings_text(keys, key), JSON_DECODE_ANY, NULL);
}

static void write_settings(json_t *config, const json_t *keys, const struct setting *settings)
{
    for (; settings->key; settings++)
        json_object_set_new(config, settings->name, value_for(keys, settings->key));
}

/* In the older spelling, which transformers 4 and 5 both read. */
static void write_rope(json_t *config, const json_t *keys)
{
    const json_int_t context = (json_int_t)settings_number(keys, "data.context");
    json_t *scaling = settings_number(keys, "model.rope_factor") > 1
                          ? json_pack("{ss}", "rope_type", "llama3")
                          : json_null();

    if (!json_is_null(scaling))
        write_settings(scaling, keys, scaling_settings);
    json_object_del(config, "rope_parameters");
    json_object_set_new(config, "rope_scaling", scaling);
    if (json_integer_value(json_object_get(config, "max_position_embeddings")) < context)
        json_object_set_new(config, "max_position_embeddings", json_integer(context));
}

/* Leaving the first two out would not do, as their defaults are the ids of one tokenizer. */
void transformers_forget_tokens(json_t *config)
{
    const char *name;
    json_t *value;

    json_object_set_new(config, "bos_token_id", json_null());
    json_object_set_new(config, "eos_token_id", json_null());
    json_object_foreach(config, name, value)
    {
        if (text_ends_with(name, "_token_id"))
            json_object_set_new(config, name, json_null());
    }
}

void transformers_write_config(json_t *config, const json_t *keys)
{
    const struct family *family = family_of(keys);
    json_t *known =
        json_pack("{s:[s], ss, ss, ss}", "architectures", family->architecture, "model_type",
                  family->model_type, "dtype", "float32", "torch_dtype", "float32");

    json_object_update(config, known);
    json_decref(known);

    write_settings(config, keys, family->settings);
    for (size_t i = 0; i < COUNT_OF(family->dropouts) && family->dropouts[i]; i++)
        json_object_set_new(config, family->dropouts[i],
                            json_real(settings_number(keys, "model.dropout")));
    if (family == &llama)
        write_rope(config, keys);
}

static void drop_ending(struct state_dict *dict, const char *ending)
{
    size_t kept = 0;

    for (size_t i = 0; i < dict->count; i++) {
        const struct named_array array = dict->arrays[i];

        if (text_ends_with(array.name, ending))
            named_array_release(&array);
        else
            dict->arrays[kept++] = array;
    }
    dict->count = kept;
}

static int rename_array(struct named_array *array, const char *prefix, const char *name,
                        struct error *error)
{
    char *whole = text_format(error, "%s%s", prefix, name);

    if (!whole)
        return -1;
    free(array->name);
    array->name = whole;
    return 0;
}

/* Returns 1 if they have the same values, and else 0 or -1. */
static int are_copies(const struct named_array *first, const struct named_array *second,
                      struct error *error)
{
    struct array_form block = first->form;

    if (block.count != second->form.count || block.is_integer != second->form.is_integer)
        return 0;

    int64_t *values = memory_allocate(2 * (size_t)STATE_DICT_BLOCK, sizeof *values, error);
    int result = values ? 1 : -1;

    for (size_t done = 0; result > 0 && done < first->form.count; done += block.count) {
        block.count = MIN_OF(first->form.count - done, STATE_DICT_BLOCK);
        if (named_array_read(first, done, block.count, values, error) < 0 ||
            named_array_read(second, done, block.count, values + block.count, error) < 0)
            result = -1;
        else
            result = memcmp(values, values + block.count, array_form_bytes(&block)) == 0;
    }
    free(values);
    return result;
}

/* A file may have a tied weight under either name, or under both. */
static int drop_tied_copy(struct state_dict *dict, const struct family *family, struct error *error)
{
    const struct named_array *embedding = state_dict_find_ending(dict, family->embedding);
    struct named_array *head = state_dict_find_ending(dict, HEAD);

    if (!head)
        return 0;
    if (!embedding)
        return rename_array(head, family->prefix, family->embedding, error);

    const int are_same = are_copies(head, embedding, error);
    if (are_same < 0)
        return -1;
    if (!are_same)
        return error_input(error,
                           HEAD " differs from %s, but the two are tied; set "
                                "tie_word_embeddings to false in config.json, or without that "
                                "file, model.tie_embeddings=false",
                           embedding->name);
    drop_ending(dict, HEAD);
    return 0;
}

int transformers_tidy(struct state_dict *dict, bool is_llama, bool is_tied, struct error *error)
{
    static const char *const buffers[] = {".attn.bias", ".attn.masked_bias", "rotary_emb.inv_freq"};
    const struct family *family = is_llama ? &llama : &gpt;
    const struct named_array *embedding = state_dict_find_ending(dict, family->embedding);
    const bool is_bare = embedding && strcmp(embedding->name, family->embedding) == 0;

    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        drop_ending(dict, buffers[i]);
    for (struct named_array *array = dict->arrays; is_bare && array < dict->arrays + dict->count;
         array++) {
        if (strcmp(array->name, HEAD) != 0 &&
            rename_array(array, family->prefix, array->name, error) < 0)
            return -1;
    }
    return is_tied ? drop_tied_copy(dict, family, error) : 0;
}
