#include "base/text.h"

#include "base/memory.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

struct phrase text_count(int64_t count)
{
    struct phrase phrase = {{0}};
    char digits[24];
    const int length = snprintf(digits, sizeof digits, "%" PRId64, count);
    char *next = phrase.text;

    for (int i = 0; i < length; i++) {
        if (i > 0 && digits[i - 1] != '-' && (length - i) % 3 == 0)
            *next++ = ',';
        *next++ = digits[i];
    }
    return phrase;
}

struct phrase text_bytes(double bytes)
{
    static const char *const units[] = {"bytes", "kB", "MB", "GB", "TB", "PB"};
    struct phrase phrase;
    size_t unit = 0;

    for (; bytes >= 1000 && unit + 1 < COUNT_OF(units); unit++)
        bytes /= 1000;

    snprintf(phrase.text, sizeof phrase.text, "%.*f %s", unit > 0 && bytes < 100, bytes,
             units[unit]);
    return phrase;
}

struct phrase text_duration(double seconds)
{
    const long whole = lround(seconds);
    struct phrase phrase;

    if (whole < 60)
        snprintf(phrase.text, sizeof phrase.text, "%.*f s", seconds < 10, seconds);
    else if (whole < 3600)
        snprintf(phrase.text, sizeof phrase.text, "%ld min %02ld s", whole / 60, whole % 60);
    else
        snprintf(phrase.text, sizeof phrase.text, "%ld h %02ld min", whole / 3600, whole / 60 % 60);
    return phrase;
}

struct phrase text_real(double value)
{
    struct phrase phrase;

    for (int digits = 15; digits <= 17; digits++) {
        snprintf(phrase.text, sizeof phrase.text, "%.*g", digits, value);
        if (strtod(phrase.text, NULL) == value)
            break;
    }
    return phrase;
}

const char *text_plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

char *text_format(struct error *error, const char *format, ...)
{
    char *text;
    va_list arguments;

    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);

    if (length < 0) {
        error_describe(error, STINT_FAILED, "out of memory");
        return NULL;
    }
    return text;
}

char *text_normalize(const char *text, struct error *error)
{
    char *composed = (char *)utf8proc_NFC((const utf8proc_uint8_t *)text);

    return composed ? composed : text_format(error, "%s", text);
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix)
{
    const size_t length = strlen(text);
    const size_t suffix_length = strlen(suffix);

    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

bool text_to_integer(const char *text, int64_t *value)
{
    char *end;

    if (!text)
        return false;

    errno = 0;
    const int64_t read = strtoll(text, &end, 10);
    if (errno != 0 || end == text || *end != '\0')
        return false;

    *value = read;
    return true;
}

int text_distance(const char *first, const char *second)
{
    enum {
        LONGEST = 64
    };
    const int rows = (int)strnlen(first, LONGEST);
    const int columns = (int)strnlen(second, LONGEST);
    int costs[LONGEST + 1] = {0};

    for (int column = 0; column <= columns; column++)
        costs[column] = column;

    for (int row = 1; row <= rows; row++) {
        int diagonal = costs[0];

        costs[0] = row;
        for (int column = 1; column <= columns; column++) {
            const bool differ = tolower((unsigned char)first[row - 1]) !=
                                tolower((unsigned char)second[column - 1]);
            const int replaced = diagonal + differ;

            diagonal = costs[column];
            costs[column] = MIN_OF(replaced, 1 + MIN_OF(costs[column], costs[column - 1]));
        }
    }
    return costs[columns];
}
