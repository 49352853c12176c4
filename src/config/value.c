#include "config/value.h"

#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

size_t config_choice_count(const struct config_key *key)
{
    return key->choices.count + (key->choices.added ? key->choices.added->count : 0);
}

static const void *row_at(const struct config_choices *choices, size_t index)
{
    if (index >= choices->count)
        return row_at(choices->added, index - choices->count);
    return (const char *)choices->rows + index * choices->row_size;
}

const char *config_choice_name(const struct config_key *key, size_t index)
{
    return *(const char *const *)row_at(&key->choices, index);
}

const struct config_kind *config_kind_at(const struct config_key *key, size_t index)
{
    return row_at(&key->choices, index);
}

static int refuse(const struct config_key *key, const char *text, const char *wanted,
                  struct error *error)
{
    return error_input(error, "%s must be %s%s, not '%.80s'", key->name, wanted,
                       key->traits & CONFIG_AUTO ? " or auto" : "", text);
}

static int keep_text(struct config_value *value, const char *text, struct error *error)
{
    value->text = text_format(error, "%s", text);
    return value->text ? 0 : -1;
}

static int parse_flag(struct config_value *value, const struct config_key *key, const char *text,
                      struct error *error)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};

    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            value->integer = (int64_t)(i % 2);
            return keep_text(value, words[i % 2], error);
        }
    }
    return refuse(key, text, "true or false", error);
}

/* What a unit such as "MB", "GiB" or Slurm's "G" multiplies by, or 0 if it is none. */
static double unit_factor(const char *unit)
{
    static const char prefixes[] = "KMGT";

    unit += strspn(unit, " ");
    if (unit[0] == '\0' || strcasecmp(unit, "B") == 0)
        return 1;

    const char *prefix = strchr(prefixes, toupper((unsigned char)unit[0]));
    if (!prefix)
        return 0;
    if (strcasecmp(unit + 1, "B") == 0)
        return pow(1000, (double)(prefix - prefixes + 1));
    if (unit[1] == '\0' || strcasecmp(unit + 1, "iB") == 0)
        return pow(1024, (double)(prefix - prefixes + 1));
    return 0;
}

/* Reads 12, 1_000, 5e-4 or .5. A long double holds every 64-bit integer exactly. */
static bool read_number(const char *text, bool with_unit, long double *number)
{
    char plain[96];
    size_t length = 0;
    char *end;

    if (strlen(text) >= sizeof plain || strpbrk(text, "xX"))
        return false;
    for (const char *next = text; *next; next++) {
        if (*next != '_' || next == text || !isdigit((unsigned char)next[1]))
            plain[length++] = *next;
    }
    plain[length] = '\0';

    *number = strtold(plain, &end);
    if (end == plain || !isfinite((double)*number))
        return false;
    if (with_unit) {
        *number = floorl(*number * unit_factor(end));
        return unit_factor(end) != 0;
    }
    /* Rounding twice could miss the nearest double. */
    if (*number != floorl(*number))
        *number = strtod(plain, NULL);
    return *end == '\0';
}

static int parse_number(const struct config_key *key, const char *text, long double *number,
                        struct error *error)
{
    const bool sized = key->type == CONFIG_BYTES;
    const bool whole = key->type != CONFIG_REAL && key->type != CONFIG_REALS;

    if (!read_number(text, sized, number) || (whole && *number != floorl(*number))) {
        refuse(key, text,
               sized   ? "a size such as 4GB"
               : whole ? "a whole number"
                       : "a number",
               error);
        if (strchr(text, ','))
            error_append(error, "; write decimals with a point, and thousands without a comma");
        return -1;
    }

    const bool bounded = key->least != 0 || key->most != 0;
    if (bounded && (double)*number < key->least)
        return error_input(error, "%s must be at least %s, not %s", key->name,
                           text_real(key->least).text, text);
    if (bounded && (double)*number > key->most)
        return error_input(error, "%s must be at most %s, not %s", key->name,
                           text_real(key->most).text, text);
    if (whole && fabsl(*number) > (long double)INT64_MAX)
        return refuse(key, text, "a whole number below 2^63", error);
    return 0;
}

/* YAML 1.1 readers such as PyYAML take 1e-05 for text, and 1.0e-05 for a number. */
static struct phrase spell_real(double real)
{
    struct phrase phrase = text_real(real);
    char *exponent = strchr(phrase.text, 'e');

    if (exponent && !strchr(phrase.text, '.')) {
        memmove(exponent + 2, exponent, strlen(exponent) + 1);
        exponent[0] = '.';
        exponent[1] = '0';
    }
    return phrase;
}

static int parse_scalar(struct config_value *value, const struct config_key *key, const char *text,
                        struct error *error)
{
    long double number;

    if (parse_number(key, text, &number, error) < 0)
        return -1;

    value->real = (double)number;
    if (key->type == CONFIG_REAL)
        return keep_text(value, spell_real(value->real).text, error);

    value->integer = (int64_t)number;
    value->text = text_format(error, "%" PRId64, value->integer);
    return value->text ? 0 : -1;
}

static int parse_list(struct config_value *value, const struct config_key *key, const char *text,
                      struct error *error)
{
    static const char separators[] = "[](), \t";
    const size_t room = MIN_OF(strlen(text) + 1, CONFIG_MAX_ITEMS);

    value->items = memory_allocate(room, sizeof *value->items, error);
    value->text = memory_allocate(room, sizeof(struct phrase), error);
    if (!value->items || !value->text)
        return -1;

    char *end = stpcpy(value->text, "[");
    for (text += strspn(text, separators); *text; text += strspn(text, separators)) {
        const size_t length = strcspn(text, separators);
        char item[128];
        long double number;

        if (value->item_count == CONFIG_MAX_ITEMS)
            return error_input(error, "%s has more than %d items", key->name, CONFIG_MAX_ITEMS);

        snprintf(item, sizeof item, "%.*s", (int)length, text);
        if (parse_number(key, item, &number, error) < 0) {
            error_prepend(error, "each item of ");
            return -1;
        }
        if (value->item_count > 0)
            end = stpcpy(end, ", ");
        end = stpcpy(end, spell_real((double)number).text);
        value->items[value->item_count++] = (double)number;
        text += length;
    }
    *end = ']';
    return 0;
}

static bool is_word(const char *text)
{
    for (; *text; text++) {
        if (*text <= ' ' || *text > '~' || *text == '\\')
            return false;
    }
    return true;
}

/* Only the outermost brackets are the list's, since a pattern may have its own. */
static int parse_words(struct config_value *value, const struct config_key *key, const char *text,
                       struct error *error)
{
    static const char separators[] = ", \t\"'";
    const size_t bracket = text_starts_with(text, "[") && text_ends_with(text, "]");
    const size_t length = strlen(text) - 2 * bracket;
    const size_t room = MIN_OF(length, CONFIG_MAX_ITEMS);
    char *rest;

    value->words = memory_allocate(1, room * sizeof *value->words + length + 1, error);
    value->text = memory_allocate(1, length + room * sizeof "\"\", " + sizeof "[]", error);
    if (!value->words || !value->text)
        return -1;

    char *letters = memcpy(value->words + room, text + bracket, length);
    char *end = stpcpy(value->text, "[");
    for (const char *word = strtok_r(letters, separators, &rest); word;
         word = strtok_r(NULL, separators, &rest)) {
        if (value->item_count == CONFIG_MAX_ITEMS)
            return error_input(error, "%s has more than %d items", key->name, CONFIG_MAX_ITEMS);
        if (!is_word(word))
            return refuse(key, word, "a list of names in ASCII, without backslashes", error);

        end = stpcpy(end, value->item_count > 0 ? ", \"" : "\"");
        end = stpcpy(stpcpy(end, word), "\"");
        value->words[value->item_count++] = word;
    }
    *end = ']';
    return 0;
}

static int parse_choice(struct config_value *value, const struct config_key *key, const char *text,
                        struct error *error)
{
    const size_t count = config_choice_count(key);

    for (size_t i = 0; i < count; i++) {
        if (strcasecmp(text, config_choice_name(key, i)) == 0) {
            value->integer = (int64_t)i;
            return keep_text(value, config_choice_name(key, i), error);
        }
    }

    if (count == 0)
        return error_input(error, "%s cannot be '%.80s'; " CONFIG_NO_CHOICES, key->name, text);

    error_describe(error, STINT_BAD_INPUT, "%s cannot be '%.80s'; the choices are %s", key->name,
                   text, key->traits & CONFIG_AUTO ? "auto, " : "");
    for (size_t i = 0; i < count; i++)
        error_append(error, "%s%s", i > 0 ? ", " : "", config_choice_name(key, i));
    for (size_t i = 0; i < count; i++) {
        if (text_distance(text, config_choice_name(key, i)) <= 1) {
            error_append(error, "; did you mean '%s'?", config_choice_name(key, i));
            break;
        }
    }
    return -1;
}

static int parse_text(struct config_value *value, const struct config_key *key, const char *text,
                      struct error *error)
{
    const char *home = getenv("HOME");

    if (text[0] == '\0')
        return error_input(error, "%s is empty; give it a value, or leave it out", key->name);
    if (strstr(text, "${"))
        return error_input(error, "%s is '%.80s', but no value may hold a literal ${", key->name,
                           text);
    if (key->type != CONFIG_PATH || !home || !text_starts_with(text, "~/"))
        return keep_text(value, text, error);

    value->text = text_format(error, "%s%s", home, text + 1);
    return value->text ? 0 : -1;
}

int config_value_parse(struct config_value *value, const struct config_key *key, const char *text,
                       struct error *error)
{
    if (text_starts_with(text, "\xe2\x80\x9c") || text_starts_with(text, "\xe2\x80\x98"))
        return error_input(error, "%s is in typographic quotes; use plain ones, or none",
                           key->name);
    if ((key->traits & CONFIG_AUTO) && strcasecmp(text, "auto") == 0) {
        value->automatic = true;
        return keep_text(value, "auto", error);
    }

    switch (key->type) {
    case CONFIG_FLAG:
        return parse_flag(value, key, text, error);
    case CONFIG_TEXT:
    case CONFIG_PATH:
        return parse_text(value, key, text, error);
    case CONFIG_CHOICE:
        return parse_choice(value, key, text, error);
    case CONFIG_INTEGERS:
    case CONFIG_REALS:
        return key->choices.count > 0 && isalpha((unsigned char)text[0])
                   ? parse_choice(value, key, text, error)
                   : parse_list(value, key, text, error);
    case CONFIG_WORDS:
    case CONFIG_NAMED:
        return parse_words(value, key, text, error);
    case CONFIG_ITEMS:
        return refuse(key, text, "a list, with a '- ' before each item", error);
    default:
        return parse_scalar(value, key, text, error);
    }
}
