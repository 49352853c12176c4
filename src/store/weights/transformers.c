#include "store/weights/transformers.h"

#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

#define HEAD "lm_head.weight"

/* A key, and the setting of config.json that has its value. */
struct setting {
    const char *key;
    const char *name;
    const char *fallback; /* transformers' default; NULL if it follows from others, or is needed */
    const char *alias;    /* another name, which overrules the first; or NULL */
};

/* A setting that stint has no key for. Its default is the first of the values. */
struct fixture {
    const char *name;
    const char *values[4]; /* in JSON, up to a NULL */
};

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

static const char *text_of(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));

    return text ? text : "";
}

static const struct family *family_of(const json_t *keys)
{
    const char *name = text_of(keys, "model.name");

    return strcmp(name, gpt.name) == 0 ? &gpt : strcmp(name, llama.name) == 0 ? &llama : NULL;
}

bool transformers_has_model(const json_t *keys)
{
    return family_of(keys) != NULL;
}

static void copy_keys(json_t *to, const json_t *from, const struct setting *settings)
{
    for (; settings->key; settings++) {
        if (json_object_get(from, settings->key))
            json_object_set(to, settings->key, json_object_get(from, settings->key));
    }
}

json_t *transformers_model_keys(const json_t *keys)
{
    json_t *own = json_pack("{ss}", "model.name", family_of(keys)->name);

    copy_keys(own, keys, family_of(keys)->settings);
    copy_keys(own, keys, scaling_settings);
    return own;
}

/* NULL where the setting is absent or null. */
static json_t *value_of(const json_t *config, const char *name)
{
    json_t *value = json_object_get(config, name);

    return json_is_null(value) ? NULL : value;
}

static int refuse_value(const char *name, const json_t *value, const char *const *known,
                        struct error *error)
{
    char *text = json_dumps(value, JSON_ENCODE_ANY);

    error_describe(error, STINT_BAD_INPUT, "has %s: %.80s, but stint's own models take only", name,
                   text ? text : "null");
    for (size_t i = 0; known[i]; i++)
        error_append(error, "%s %s", i > 0 ? " or" : "", known[i]);
    error_append(error, "; save this model with stint.save, and name that as model.file");
    free(text);
    return -1;
}

static int check_fixtures(const json_t *config, const struct fixture *fixtures, struct error *error)
{
    for (; fixtures->name; fixtures++) {
        const json_t *value = value_of(config, fixtures->name);
        char *text = value ? json_dumps(value, JSON_ENCODE_ANY) : NULL;
        bool is_known = !text;

        for (size_t i = 0; text && fixtures->values[i]; i++)
            is_known |= strcmp(text, fixtures->values[i]) == 0;
        free(text);
        if (!is_known)
            return refuse_value(fixtures->name, value, fixtures->values, error);
    }
    return 0;
}

static void set_number(json_t *keys, const char *key, double number)
{
    json_object_set_new(keys, key, json_string(text_real(number).text));
}

static double number_of(const json_t *keys, const char *key)
{
    return strtod(text_of(keys, key), NULL);
}

static int read_settings(json_t *keys, const json_t *config, const struct setting *settings,
                         struct error *error)
{
    for (; settings->key; settings++) {
        const char *name =
            settings->alias && value_of(config, settings->alias) ? settings->alias : settings->name;
        const json_t *value = value_of(config, name);

        if (json_is_number(value))
            set_number(keys, settings->key, json_number_value(value));
        else if (json_is_boolean(value))
            json_object_set_new(keys, settings->key,
                                json_string(json_is_true(value) ? "true" : "false"));
        else if (value)
            return error_input(error, "has no number or flag as its %s; mend it", name);
        else if (settings->fallback)
            json_object_set_new(keys, settings->key, json_string(settings->fallback));
    }
    return 0;
}

/* Transformers 5 has all of this in rope_parameters. Before, the base stood by itself. */
static int read_rope(json_t *keys, const json_t *config, struct error *error)
{
    const json_t *scaling = value_of(config, "rope_scaling");
    const json_t *rope =
        json_object_size(scaling) > 0 ? scaling : value_of(config, "rope_parameters");
    const char *type = text_of(rope, value_of(rope, "rope_type") ? "rope_type" : "type");

    if (check_fixtures(rope, rope_fixtures, error) < 0)
        return -1;
    if (json_is_number(value_of(rope, "rope_theta")))
        set_number(keys, "model.rope_theta", json_number_value(value_of(rope, "rope_theta")));

    set_number(keys, "model.rope_factor", 1);
    if (strcmp(type, "llama3") != 0 || json_number_value(value_of(rope, "factor")) == 1)
        return 0;
    for (const struct setting *setting = scaling_settings; setting->key; setting++) {
        if (!value_of(rope, setting->name))
            return error_input(error, "has Llama 3's scaling without its %s; mend it",
                               setting->name);
    }
    return read_settings(keys, rope, scaling_settings, error);
}

static void set_default(json_t *keys, const char *key, double number)
{
    if (!json_object_get(keys, key))
        set_number(keys, key, number);
}

static int read_family(json_t *keys, const json_t *config, const struct family *family,
                       struct error *error)
{
    if (value_of(config, "quantization_config"))
        return error_input(error, "has a quantization_config; use the model's weights in fp32, "
                                  "fp16 or bf16");
    if (check_fixtures(config, family->fixtures, error) < 0 ||
        read_settings(keys, config, family->settings, error) < 0)
        return -1;

    const double width = number_of(keys, "model.width");
    const double heads = number_of(keys, "model.heads");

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
    const char *type = text_of(config, "model_type");
    const struct family *family = strcmp(type, gpt.model_type) == 0     ? &gpt
                                  : strcmp(type, llama.model_type) == 0 ? &llama
                                                                        : NULL;

    if (!family) {
        refuse_value("model_type", json_object_get(config, "model_type"),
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

    return is_real ? json_real(number_of(keys, key))
                   : json_loads(text_of(keys, key), JSON_DECODE_ANY, NULL);
}

static void write_settings(json_t *config, const json_t *keys, const struct setting *settings)
{
    for (; settings->key; settings++)
        json_object_set_new(config, settings->name, value_for(keys, settings->key));
}

/* In the older spelling, which transformers 4 and 5 both read. */
static void write_rope(json_t *config, const json_t *keys)
{
    const json_int_t context = (json_int_t)number_of(keys, "data.context");
    json_t *scaling = number_of(keys, "model.rope_factor") > 1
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
                            json_real(number_of(keys, "model.dropout")));
    if (family == &llama)
        write_rope(config, keys);
}

static struct named_array *find_ending(const struct state_dict *dict, const char *ending)
{
    for (size_t i = 0; i < dict->count; i++) {
        if (text_ends_with(dict->arrays[i].name, ending))
            return &dict->arrays[i];
    }
    return NULL;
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
    const struct named_array *embedding = find_ending(dict, family->embedding);
    struct named_array *head = find_ending(dict, HEAD);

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
    const struct named_array *embedding = find_ending(dict, family->embedding);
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
