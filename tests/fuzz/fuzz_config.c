/* A run's config: YAML, and after each NUL an override. */
#include "support.h"

#include "api/schema.h"
#include "base/memory.h"
#include "config/config.h"

#include <string.h>

/* A run resumes from its dumped config, so that must read back as the same. */
static void check_dump(const struct config *config)
{
    struct error error;
    char *dump = config_dump(config, 0, &error);

    if (!dump) {
        fuzz_check_refusal(&error);
        return;
    }

    struct config *again = config_parse(run_schema, "the dump", dump, &error);
    if (!again)
        fprintf(stderr, "%s\n%s\n", dump, error.message);
    fuzz_require(again && !config_next_change(config, again, NULL));
    config_destroy(again);
    free(dump);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct error error = {0};
    char *text = memcpy(memory_allocate(size + 1, 1, &error), bytes, size);
    char *overrides[8];
    int count = 0;

    for (size_t i = 0; i < size && count < (int)COUNT_OF(overrides); i++) {
        if (text[i] == '\0')
            overrides[count++] = text + i + 1;
    }

    struct config *config =
        config_load(run_schema, fuzz_file(text, strlen(text)), count, overrides, &error);
    if (config)
        check_dump(config);
    else
        fuzz_check_refusal(&error);

    config_destroy(config);
    free(text);
    return 0;
}
