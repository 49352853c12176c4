#include "store/weights/tokenizer.h"

#include "base/file.h"
#include "base/json.h"

#include <stdint.h>
#include <utf8proc.h>

static void add_token(json_t *vocabulary, int32_t code)
{
    char text[8] = "";

    utf8proc_encode_char(code, (uint8_t *)text);
    json_object_set_new(vocabulary, text, json_integer((json_int_t)json_object_size(vocabulary)));
}

/* The format writes a byte as its character in Latin-1 or, if that is not visible, as the next one
 * from U+0100 on. */
static void add_bytes(json_t *vocabulary)
{
    int32_t spare = 0x100;

    for (int32_t byte = 0; byte <= UINT8_MAX; byte++) {
        const bool is_visible = (byte > ' ' && byte <= '~') || (byte > 0xa0 && byte != 0xad);

        add_token(vocabulary, is_visible ? byte : spare++);
    }
}

static void add_characters(json_t *vocabulary, const char *characters)
{
    int32_t code;

    for (utf8proc_ssize_t used;
         *characters && (used = utf8proc_iterate((const uint8_t *)characters, -1, &code)) > 0;
         characters += used)
        add_token(vocabulary, code);
}

/* Releases the value. */
static int write_json(const char *folder, const char *name, json_t *value, struct error *error)
{
    struct path path;
    const int result = path_format(&path, error, "%s/%s", folder, name) < 0
                           ? -1
                           : json_file_write(path.text, value, error);

    json_decref(value);
    return result;
}

/* A byte-pair encoding without any merges. */
int tokenizer_write(const char *folder, const char *characters, struct error *error)
{
    json_t *vocabulary = json_object();
    json_t *splitter = characters
                           ? json_null()
                           : json_pack("{ss sb sb sb}", "type", "ByteLevel", "add_prefix_space", 0,
                                       "trim_offsets", 0, "use_regex", 0);
    json_t *joiner = characters ? json_pack("{ss}", "type", "Fuse") : json_incref(splitter);

    if (characters)
        add_characters(vocabulary, characters);
    else
        add_bytes(vocabulary);

    json_t *tokenizer = json_pack("{ss s[] so so s{ss so s[]}}", "version", "1.0", "added_tokens",
                                  "pre_tokenizer", splitter, "decoder", joiner, "model", "type",
                                  "BPE", "vocab", vocabulary, "merges");
    if (write_json(folder, "tokenizer.json", tokenizer, error) < 0)
        return -1;
    return write_json(folder, "tokenizer_config.json",
                      json_pack("{ss sb s[ss]}", "tokenizer_class", "PreTrainedTokenizerFast",
                                "clean_up_tokenization_spaces", 0, "model_input_names", "input_ids",
                                "attention_mask"),
                      error);
}
