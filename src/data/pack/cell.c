#include "data/pack/cell.h"

#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"
#define MINUS_SIGN "\u2212"

enum {
    LONGEST_NUMBER = 400
};

bool cell_is_missing(const char *text)
{
    static const char *const words[] = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"};

    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(text, words[i]) == 0)
            return true;
    }
    return false;
}

/* The length of a mark that groups thousands, or 0. Many languages use a space that does not break.
 */
static size_t group_mark(const char *text, char group)
{
    static const char *const spaces[] = {"\u00a0", "\u202f"};

    for (size_t i = 0; *text & 0x80 && i < COUNT_OF(spaces); i++) {
        if (text_starts_with(text, spaces[i]))
            return strlen(spaces[i]);
    }
    return *text == group;
}

/* Copies the digits before the decimal mark, and returns what follows them. */
static const char *copy_whole_part(const char *text, char group, char **plain)
{
    size_t digits = strspn(text, DIGITS);
    const bool may_be_grouped = digits >= 1 && digits <= 3 && text[0] != '0';

    *plain = mempcpy(*plain, text, digits);
    text += digits;
    for (size_t mark; may_be_grouped && (mark = group_mark(text, group)) > 0 &&
                      strspn(text + mark, DIGITS) == 3;) {
        *plain = mempcpy(*plain, text + mark, 3);
        text += mark + 3;
    }
    return text;
}

/* strtod() alone would also take "nan", "infinity" and hexadecimal. */
static bool read_number(const char *text, char mark, double *value)
{
    char plain[LONGEST_NUMBER + 1];
    char *next = plain;
    char *end;

    text += strspn(text, " ");
    if (strnlen(text, sizeof plain) > LONGEST_NUMBER)
        return false;

    if (*text == '-' || *text == '+') {
        *next++ = *text++;
    } else if (*text & 0x80 && text_starts_with(text, MINUS_SIGN)) {
        *next++ = '-';
        text += strlen(MINUS_SIGN);
    }
    text = copy_whole_part(text, mark == '.' ? ',' : '.', &next);
    if (*text == mark) {
        *next++ = '.';
        text++;
    }

    const size_t rest = strspn(text, DIGITS "eE+-");
    *(char *)mempcpy(next, text, rest) = '\0';
    *value = strtod(plain, &end);
    return end > plain && !*end && !text[rest + strspn(text + rest, " ")];
}

static enum cell_kind read_either(const char *text, enum decimal_mark mark, double *value)
{
    const bool has_comma = strchr(text, ',');
    const bool by_point = read_number(text, '.', value);
    double other;

    if (by_point && !has_comma && mark == DECIMAL_LIKELY_POINT)
        return CELL_NUMBER;
    if (!read_number(text, ',', &other))
        return by_point ? CELL_NUMBER : CELL_TEXT;
    if (by_point && other != *value)
        return CELL_AMBIGUOUS;

    *value = other;
    return CELL_NUMBER;
}

enum cell_kind cell_read(const char *text, enum decimal_mark mark, double *value)
{
    if (mark == DECIMAL_POINT || mark == DECIMAL_COMMA) {
        if (read_number(text, mark == DECIMAL_POINT ? '.' : ',', value))
            return CELL_NUMBER;
    } else {
        const enum cell_kind kind = read_either(text, mark, value);

        if (kind != CELL_TEXT)
            return kind;
    }

    *value = strcasecmp(text, "true") == 0;
    if (*value == 1 || strcasecmp(text, "false") == 0)
        return CELL_TRUTH;
    return cell_is_missing(text) ? CELL_MISSING : CELL_TEXT;
}

bool cell_is_blank(const char *text)
{
    static const char *const words[] = {"none", "nat", "-", "--", ".", "\\N"};

    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(text, words[i]) == 0)
            return true;
    }
    return cell_is_missing(text);
}

const char *cell_category(const char *text, enum decimal_mark mark, struct phrase *room)
{
    double value;
    const enum cell_kind kind = cell_read(text, mark, &value);

    if (kind != CELL_NUMBER && kind != CELL_TRUTH)
        return text;
    *room = text_real(value + 0.0);
    return room->text;
}
