#include "store/weights/tokenizer.h"

#include <stdint.h>
#include <stdlib.h>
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
static json_t *file_of(json_t *value)
{
    char *text = json_dumps(value, JSON_INDENT(2));
    json_t *bytes = text ? json_sprintf("%s\n", text) : NULL;

    free(text);
    json_decref(value);
    return bytes;
}

/* A byte-pair encoding without any merges. It would drop a character that it lacks, but fails if
 * told to put a token there that it lacks too. */
json_t *tokenizer_files(const char *characters, struct error *error)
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

    json_t *tokenizer =
        json_pack("{ss s[] so so s{ss ss* so s[]}}", "version", "1.0", "added_tokens",
                  "pre_tokenizer", splitter, "decoder", joiner, "model", "type", "BPE", "unk_token",
                  characters ? "<a character that the training text lacks>" : NULL, "vocab",
                  vocabulary, "merges");
    json_t *settings = json_pack("{ss sb s[ss]}", "tokenizer_class", "PreTrainedTokenizerFast",
                                 "clean_up_tokenization_spaces", 0, "model_input_names",
                                 "input_ids", "attention_mask");
    json_t *files = json_pack("{so so}", "tokenizer.json", file_of(tokenizer),
                              "tokenizer_config.json", file_of(settings));

    if (!files)
        error_describe(error, STINT_FAILED, "out of memory for the tokenizer");
    return files;
}
