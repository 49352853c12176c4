#include "data/tokens/keys.h"

#include "base/text.h"

#include <fnmatch.h>

static const char *const only_for_tokens[] = {"data.vocabulary", "data.shift", "data.*.mask", NULL};

static const char *const also_for_tokens[] = {"data.*.path",    "data.*.input",
                                              "data.*_sets",    "data.train_eval.samples",
                                              "data.split.val", "data.context",
                                              "data.strict",    "data.verify",
                                              "data.shuffle",   "data.block",
                                              "data.cache",     "data.stage",
                                              "data.threads",   NULL};

static bool is_among(const char *name, const char *const *patterns)
{
    while (*patterns && fnmatch(*patterns, name, 0) != 0)
        patterns++;
    return *patterns != NULL;
}

static bool is_changed(const struct config *config, const struct config_key *key)
{
    return config_has(config, key->name) &&
           (!key->fallback || strcmp(config_text(config, key->name), key->fallback) != 0);
}

static const char *advice_for(const char *name)
{
    if (text_starts_with(name, "data.split."))
        return "remove it, and hold out their end with data.split.val";
    if (text_ends_with(name, ".target"))
        return "the target is always the next token. To learn only some tokens, store a dataset "
               "with 1 for each of them, such as labels != -100, and name that as data.train.mask";
    return "remove it";
}

int tokens_check_keys(const struct config *config, struct error *error)
{
    const bool has_tokens = config_has(config, "data.context");
    const struct config_key *key;

    for (size_t i = 0; (key = config_key_at(config, i)); i++) {
        const char *name = key->name;

        if (!(text_starts_with(name, "data.") || text_starts_with(name, "augment.")) ||
            !is_changed(config, key))
            continue;
        if (!has_tokens && is_among(name, only_for_tokens))
            return error_input(
                error, "%s is for a language model's tokens; set data.context, or remove it", name);
        if (has_tokens && (!(is_among(name, only_for_tokens) || is_among(name, also_for_tokens)) ||
                           text_starts_with(name, "data.window.")))
            return error_input(error,
                               "%s has no effect on the tokens that data.context asks for; %s",
                               name, advice_for(name));
    }
    return 0;
}

/* Examples with a mask may have been laid out to begin where the windows do. */
bool tokens_shift(const struct config *config)
{
    return config_has(config, "data.shift") ? config_flag(config, "data.shift")
                                            : !config_has(config, "data.train.mask");
}

int tokens_resolve_keys(struct config *config, const struct set_facts *facts, struct error *error)
{
    const struct phrase vocabulary = text_real(facts->shape.outputs);
    const char *const values[][2] = {
        {"data.strict", "true"},
        {"data.verify", "true"},
        {"data.shift", config_has(config, "data.train.mask") ? "false" : "true"},
        {"data.vocabulary", vocabulary.text},
    };

    for (size_t i = 0; i < COUNT_OF(values); i++) {
        if (config_resolve(config, values[i][0], values[i][1], error) < 0)
            return -1;
    }
    return 0;
}
