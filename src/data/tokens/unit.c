#include "data/tokens/unit.h"

#include "base/sizes.h"

const char *const token_unit_names[TOKENS_BYTES + 1] = {
    [TOKENS_IDS] = "ids",
    [TOKENS_CHARACTERS] = "characters",
    [TOKENS_BYTES] = "bytes",
};

bool token_unit_from_name(const char *name, enum token_unit *unit)
{
    for (size_t i = 0; name && i < COUNT_OF(token_unit_names); i++) {
        if (strcmp(name, token_unit_names[i]) == 0) {
            *unit = (enum token_unit)i;
            return true;
        }
    }
    return false;
}

json_t *tokens_describe(const struct set_facts *facts, const char *characters)
{
    return json_pack("{ss si si ss*}", "tokens", token_unit_names[facts->unit], "context",
                     sample_context(&facts->shape), "outputs", facts->shape.outputs, "characters",
                     characters);
}

bool tokens_read_description(json_t *description, struct set_facts *facts, const char **characters)
{
    const char *unit;
    int context;
    int vocabulary;

    *characters = NULL;
    if (json_unpack(description, "{ss si si s?s}", "tokens", &unit, "context", &context, "outputs",
                    &vocabulary, "characters", characters) != 0 ||
        !token_unit_from_name(unit, &facts->unit) || context < 1 || context > SET_MAX_CONTEXT ||
        vocabulary < 1 || vocabulary > SET_MAX_CLASSES ||
        (facts->unit == TOKENS_CHARACTERS) != (*characters != NULL))
        return false;

    facts->delivers = true;
    sample_set_tokens(&facts->shape, context, vocabulary);
    return true;
}
