/* Text and raw ids as `stint pack --tokens` reads them, and a language model's config.json. */
#include "support.h"

#include "base/sizes.h"
#include "data/pack/token_file.h"
#include "store/weights/transformers.h"

static void read_tokens(const char *path, const char *kind, size_t size)
{
    struct error error = {0};
    const struct token_format *format = token_format_named(kind, &error);
    struct token_file *file = token_file_open(path, format, &error);
    const uint32_t limit = format->unit == TOKENS_CHARACTERS ? 0x110000 : SET_MAX_CLASSES;
    const uint32_t *values;
    int64_t count = file ? 1 : -1;

    /* Gzip makes at most about a thousand bytes of one. */
    for (size_t total = 0; count > 0 && (count = token_file_read(file, &values, &error)) > 0;) {
        fuzz_require((total += (size_t)count) <= 1100 * size);
        for (int64_t i = 0; i < count; i++)
            fuzz_require(values[i] < limit);
    }
    if (count < 0)
        fuzz_check_refusal(&error);
    token_file_close(file);
}

static void read_config(const uint8_t *bytes, size_t size)
{
    struct error error = {0};
    json_t *config = json_loadb((const char *)bytes, size, 0, NULL);
    json_t *keys = config ? transformers_read_config(config, &error) : NULL;

    if (config && !keys)
        fuzz_check_refusal(&error);
    fuzz_require(!keys || transformers_has_model(keys));
    json_decref(keys);
    json_decref(config);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static const char *const kinds[] = {"characters", "bytes", "uint16", "uint32"};
    const char *path = fuzz_file(bytes, size);

    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        read_tokens(path, kinds[i], size);
    read_config(bytes, size);
    return 0;
}
