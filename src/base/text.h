/* Text for people: formatting, and finding the word that someone probably meant. */
#ifndef STINT_BASE_TEXT_H
#define STINT_BASE_TEXT_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

/* A short text returned by value: `printf("%s", text_bytes(size).text)`. */
struct phrase {
    char text[48];
};

struct phrase text_count(int64_t count);     /* 421,738 */
struct phrase text_bytes(double bytes);      /* 1.7 MB */
struct phrase text_duration(double seconds); /* 4.2 s, 3 min 05 s, 2 h 10 min */
struct phrase text_real(double value);       /* the shortest that reads back as the same double */

/* "" for 1, else "s". */
const char *text_plural(int64_t count);

/* The caller frees the result. */
char *text_format(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* A copy in Unicode's composed form, NFC, so that names that look alike compare equal. What is not
 * UTF-8 is copied as it is. The caller frees the result. */
char *text_normalize(const char *text, struct error *error);

bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

/* Reads the whole of `text` as a decimal integer. NULL is not one. */
bool text_to_integer(const char *text, int64_t *value);

/* The number of edits between two words, ignoring case and all past their 64th character. */
int text_distance(const char *first, const char *second);

#endif
