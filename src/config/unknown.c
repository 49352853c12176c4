/* What to tell someone who wrote a key that the schema lacks. */
#include "config/table.h"

#include "base/text.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

static const char *last_word(const char *name)
{
    const char *dot = strrchr(name, '.');

    return dot ? dot + 1 : name;
}

static bool has_alias(const char *aliases, const char *word)
{
    char padded_word[160];
    char padded_aliases[256];

    snprintf(padded_word, sizeof padded_word, " %.128s ", word);
    snprintf(padded_aliases, sizeof padded_aliases, " %s ", aliases ? aliases : "");
    return word[0] && strcasestr(padded_aliases, padded_word);
}

/* A key's own last word, or another tool's name for it, counts as one edit, in whatever section. */
static int remoteness(const char *name, const struct config_key *key)
{
    const char *word = last_word(name);
    const int edits = text_distance(name, key->name);
    const bool same_word = strcmp(word, last_word(key->name)) == 0 || has_alias(key->aliases, word);

    return (same_word ? 1 : edits) * 100 + edits;
}

/* A misspelt section is nearest to a section, so each key is also tried cut to the name's depth. */
static void find_nearest(const struct config *config, const char *name, char *nearest, size_t size)
{
    int least = INT_MAX;

    for (size_t i = 0; i < config->count; i++) {
        const struct config_key *key = config->entries[i].key;
        const char *end = key->name + strcspn(key->name, ".");
        char section[128];

        if (config_is_template(key))
            continue;
        for (const char *dot = strchr(name, '.'); dot && *end; dot = strchr(dot + 1, '.'))
            end += 1 + strcspn(end + 1, ".");
        snprintf(section, sizeof section, "%.*s", (int)(end - key->name), key->name);

        const int to_key = remoteness(name, key);
        const int to_section = text_distance(name, section) * 101;
        if (MIN_OF(to_key, to_section) < least) {
            least = MIN_OF(to_key, to_section);
            snprintf(nearest, size, "%s", to_key <= to_section ? key->name : section);
        }
    }
}

int config_refuse_unknown(const struct config *config, const char *name, const char *origin,
                          struct error *error)
{
    char nearest[128] = "";

    error_describe(error, STINT_BAD_INPUT, "%s: unknown key '%.128s'; ", origin, name);
    if (strstr(name, "\xc2\xa0")) {
        error_append(error, "it holds a no-break space, as text pasted from a web page often "
                            "does: retype the line's spaces");
    } else if (strpbrk(name, ":=")) {
        error_append(error, "write 'key: value', with a colon and a space");
    } else if (isdigit((unsigned char)last_word(name)[0])) {
        error_append(error, "a comma ends the value before it: write decimals with a point, and "
                            "lists in [brackets]");
    } else {
        find_nearest(config, name, nearest, sizeof nearest);
        error_append(error, "did you mean '%s'?", nearest);
    }
    return -1;
}

int config_refuse_kind(const struct config_key *key, const char *name, const char *origin,
                       struct error *error)
{
    const char *nearest = "";
    int least = INT_MAX;

    for (size_t i = 0; i < config_choice_count(key); i++) {
        const struct config_kind *kind = config_kind_at(key, i);
        const int edits = has_alias(kind->aliases, name) ? 0 : text_distance(name, kind->name);

        if (edits < least) {
            least = edits;
            nearest = kind->name;
        }
    }

    error_describe(error, STINT_BAD_INPUT, "%s: unknown kind '%.128s' in %s; ", origin, name,
                   key->name);
    if (config_choice_count(key) == 0)
        error_append(error, CONFIG_NO_CHOICES);
    else if (strchr(name, ':'))
        error_append(error, "write 'kind: value', with a colon and a space");
    else
        error_append(error, "did you mean '%s'? The kinds are", nearest);
    for (size_t i = 0; !strchr(name, ':') && i < config_choice_count(key); i++)
        error_append(error, "%s %s", i > 0 ? "," : "", config_choice_name(key, i));
    return -1;
}
