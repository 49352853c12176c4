#include "jobs/request/grid.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum {
    MAX_VALUE_LABEL = 32,
    MAX_LABEL = 200
};

/* The length of the first of the values in `text`. A quote counts where YAML would take it for one.
 */
static size_t value_length(const char *text)
{
    size_t length = 0;
    int depth = 0;
    char quote = '\0';

    for (; text[length] && (text[length] != ',' || depth > 0 || quote); length++) {
        const char letter = text[length];

        if (quote && letter == quote)
            quote = '\0';
        else if (!quote && strchr("\"'", letter) &&
                 (length == 0 || strchr("[{, ", text[length - 1])))
            quote = letter;
        else if (!quote)
            depth += (strchr("[{(", letter) != NULL) - (strchr("]})", letter) != NULL);
    }
    return length;
}

/* Hydra's range(stop), range(start, stop) or range(start, stop, step), of whole numbers. */
static json_t *split_range(const char *argument, const char *numbers, struct error *error)
{
    long long bounds[3] = {0, 0, 1};
    const char *at = numbers - 1;
    bool is_whole = true;
    size_t count = 0;

    do {
        char *end;

        bounds[count++] = strtoll(++at, &end, 10);
        is_whole &= end > at && llabs(bounds[count - 1] / 2) < INT32_MAX;
        at = end + strspn(end, " ");
    } while (*at == ',' && count < COUNT_OF(bounds));

    const long long stop = bounds[count > 1];
    const long long step = bounds[2];
    json_t *choices = json_array();

    for (long long value = count > 1 ? bounds[0] : 0;
         is_whole && step != 0 && (step > 0 ? value < stop : value > stop) &&
         json_array_size(choices) <= GRID_MAX_POINTS;
         value += step)
        json_array_append_new(
            choices, json_sprintf("%.*s=%lld", (int)strcspn(argument, "="), argument, value));
    if (json_array_size(choices) > 0 && strcmp(at, ")") == 0)
        return choices;

    error_describe(
        error, STINT_BAD_INPUT,
        "argument '%.200s' is no range of whole numbers with something in it; write, for "
        "example, range(1,4) for 1,2,3",
        argument);
    json_decref(choices);
    return NULL;
}

/* The overrides that one argument stands for. A folder for all runs is never a choice. */
static json_t *split(const char *argument, struct error *error)
{
    const char *equals = strchr(argument, '=');

    if (!equals || text_starts_with(argument + strspn(argument, "+"), "run.dir="))
        return json_pack("[s]", argument);
    if (text_starts_with(equals, "=range("))
        return split_range(argument, equals + strlen("=range("), error);

    json_t *choices = json_array();
    for (const char *value = equals + 1;; value++) {
        const size_t length = value_length(value);

        if (length == 0) {
            error_describe(error, STINT_BAD_INPUT,
                           "argument '%.200s' has an empty value; put single commas between the "
                           "values, and no spaces",
                           argument);
            json_decref(choices);
            return NULL;
        }
        json_array_append_new(choices, json_sprintf("%.*s%.*s", (int)(equals + 1 - argument),
                                                    argument, (int)length, value));
        value += length;
        if (!*value)
            return choices;
    }
}

static const char *choice_at(const json_t *axes, size_t axis, size_t index)
{
    return json_string_value(json_array_get(json_array_get(axes, axis), index));
}

/* "lr=..." for "optimizer.lr=...". */
static const char *last_word(const char *override)
{
    const char *dot = memrchr(override, '.', strcspn(override, "="));

    return dot ? dot + 1 : override + strspn(override, "+");
}

static bool have_one_key(const char *first, const char *second)
{
    return strncmp(first, second, strcspn(first, "=") + 1) == 0;
}

/* A key goes by its last word, unless another that varies has the same. */
static const char *short_form(const json_t *axes, size_t axis, const char *override)
{
    for (size_t other = 0; other < json_array_size(axes); other++) {
        if (other != axis && choice_at(axes, other, 1) &&
            have_one_key(last_word(override), last_word(choice_at(axes, other, 0))))
            return override + strspn(override, "+");
    }
    return last_word(override);
}

/* Writes runs of anything odd as one dash. */
static void write_plainly(FILE *label, const char *text, size_t length)
{
    bool gap = false;
    bool begun = false;

    for (size_t i = 0; i < length; i++) {
        const bool plain = isascii(text[i]) && (isalnum(text[i]) || strchr("._-", text[i]));

        if (plain)
            fprintf(label, "%s%c", gap && begun ? "-" : "", text[i]);
        begun |= plain;
        gap = !plain;
    }
}

/* A hash tells apart values that would lose more than a list's punctuation. */
static void write_choice(FILE *label, const char *override)
{
    const size_t key = strcspn(override, "=");
    const char *value = override + key + 1;
    const size_t length = strlen(value);
    const size_t kept = MIN_OF(length, MAX_VALUE_LABEL);
    bool whole = kept == length;

    for (size_t i = 0; i < length; i++)
        whole &= isascii(value[i]) && (isalnum(value[i]) || strchr("._-[], ", value[i]));

    write_plainly(label, override, key);
    fputc('-', label);
    write_plainly(label, value + length - kept, kept);
    if (!whole)
        fprintf(label, "-%06x", (unsigned)(XXH3_64bits(value, length) >> 40));
}

static json_t *make_point(const json_t *axes, size_t point, size_t points)
{
    json_t *overrides = json_array();
    char *text = NULL;
    size_t size = 0;
    FILE *label = open_memstream(&text, &size);

    for (size_t axis = 0; label && axis < json_array_size(axes); axis++) {
        const size_t choices = json_array_size(json_array_get(axes, axis));

        points /= choices;
        const char *override = choice_at(axes, axis, point / points % choices);
        json_array_append_new(overrides, json_string(override));
        if (choices > 1) {
            fputs(ftell(label) > 0 ? "_" : "", label);
            write_choice(label, short_form(axes, axis, override));
        }
    }

    json_t *name = NULL;
    if (label && fclose(label) == 0)
        name = size <= MAX_LABEL
                   ? json_string(text)
                   : json_sprintf("%.*s-%08x", MAX_LABEL, text, (unsigned)XXH3_64bits(text, size));
    free(text);
    return json_pack("{so so}", "overrides", overrides, "label", name);
}

/* A later override of a key would undo each choice of an earlier one. */
static int check_axis(const json_t *axes, size_t axis, struct error *error)
{
    const char *first = choice_at(axes, axis, 0);
    json_t *seen = json_object();
    int result = 0;

    for (size_t i = 0; result == 0 && choice_at(axes, axis, i); i++) {
        const char *choice = choice_at(axes, axis, i);

        if (json_object_get(seen, choice))
            result = error_input(error,
                                 "the sweep has %.200s twice; give each value once, and write a "
                                 "list as one value in [brackets]",
                                 choice);
        json_object_set_new(seen, choice, json_null());
    }
    json_decref(seen);

    for (size_t later = axis + 1; result == 0 && later < json_array_size(axes); later++) {
        if (choice_at(axes, axis, 1) && have_one_key(first, choice_at(axes, later, 0)))
            result =
                error_input(error, "the sweep sets %.*s twice; give all its values in one argument",
                            (int)strcspn(first, "="), first);
    }
    return result;
}

static int read_axes(json_t *axes, size_t *points, const json_t *overrides, struct error *error)
{
    *points = 1;
    for (size_t i = 0; i < json_array_size(overrides); i++) {
        json_t *choices = split(json_string_value(json_array_get(overrides, i)), error);

        if (!choices)
            return -1;
        *points *= json_array_size(choices);
        if (json_array_append_new(axes, choices) != 0 || *points == 0)
            return error_failure(error, "out of memory for the sweep");
        if (*points > GRID_MAX_POINTS)
            return error_input(error,
                               "the sweep has more than the limit of %d runs; give fewer values",
                               GRID_MAX_POINTS);
    }

    for (size_t axis = 0; axis < json_array_size(axes); axis++) {
        if (check_axis(axes, axis, error) < 0)
            return -1;
    }
    return 0;
}

json_t *grid_points(const json_t *overrides, struct error *error)
{
    json_t *axes = json_array();
    json_t *points = json_array();
    size_t count;
    int result = read_axes(axes, &count, overrides, error);

    for (size_t i = 0; result == 0 && i < count; i++) {
        if (json_array_append_new(points, make_point(axes, i, count)) != 0)
            result = error_failure(error, "out of memory for the sweep");
    }

    json_decref(axes);
    if (result < 0)
        json_decref(points);
    return result < 0 ? NULL : points;
}
