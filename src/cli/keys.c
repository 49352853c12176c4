#include "cli/keys.h"

#include "jobs/request/schema.h"

#include <stdio.h>
#include <string.h>

static void print_values(const struct config_key *key)
{
    static const char *const types[] = {
        [CONFIG_FLAG] = "true, false",
        [CONFIG_INTEGER] = "integer",
        [CONFIG_REAL] = "number",
        [CONFIG_BYTES] = "size",
        [CONFIG_TEXT] = "text",
        [CONFIG_PATH] = "path",
        [CONFIG_CHOICE] = "",
        [CONFIG_INTEGERS] = "list of integers",
        [CONFIG_REALS] = "list of numbers",
        [CONFIG_WORDS] = "list of names",
        [CONFIG_ITEMS] = "list of ",
        [CONFIG_NAMED] = "mapping of names",
    };

    printf("%s%s", key->traits & CONFIG_AUTO ? "auto, " : "",
           key->traits & CONFIG_SINGLE ? "a registered name" : types[key->type]);
    if (key->type == CONFIG_ITEMS && !(key->traits & CONFIG_SINGLE) &&
        config_choice_count(key) == 0)
        fputs("registered names", stdout);
    for (size_t i = 0; i < config_choice_count(key); i++)
        printf("%s%s",
               i > 0 || key->type == CONFIG_REALS || (key->traits & CONFIG_SINGLE) ? ", " : "",
               config_choice_name(key, i));
    if (key->traits & CONFIG_UNNAMED)
        putchar('s');
}

static void print_key(const struct config_key *key)
{
    const char *unset = key->traits & CONFIG_REQUIRED ? "required" : "";

    fputs("| `", stdout);
    for (const char *next = key->name; *next; next++)
        printf(*next == '*' ? "NAME" : "%c", *next);
    fputs("` | ", stdout);
    print_values(key);
    printf(" | %s | %s", key->fallback ? key->fallback : unset, key->help);

    if (key->overlays) {
        fputs(" Each may have its own ", stdout);
        for (const char *next = key->overlays; *next; next++)
            printf(*next == ' ' ? ", " : "%c", *next);
        putchar('.');
    }
    if (key->instead[0])
        printf(" Not with %s%s%s.", key->instead[0], key->instead[1] ? " or " : "",
               key->instead[1] ? key->instead[1] : "");
    if (key->only_with) {
        fputs(" Only with ", stdout);
        for (const char *next = key->only_with; *next; next++)
            printf(*next != '|' ? "%c" : strchr(next + 1, '|') ? ", " : " or ", *next);
        putchar('.');
    }
    printf("%s |\n", key->traits & CONFIG_FREE ? " May change on resume." : "");
}

int keys_print(const char *word, struct error *error)
{
    int count = 0;

    for (size_t table = 0; run_schema[table]; table++) {
        for (const struct config_key *key = run_schema[table]; key->name; key++) {
            if (!strstr(key->name, word))
                continue;
            if (count++ == 0)
                puts("| key | values | default | meaning |\n|---|---|---|---|");
            print_key(key);
        }
    }
    if (count == 0)
        return error_input(error, "no key has '%s' in its name; 'stint help config' lists them all",
                           word);
    return 0;
}
