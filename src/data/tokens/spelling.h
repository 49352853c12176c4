/* Between ids and the text that stands for them: characters, bytes, or else the ids' digits. */
#ifndef STINT_DATA_TOKENS_SPELLING_H
#define STINT_DATA_TOKENS_SPELLING_H

#include "data/set_facts.h"

#include <stdio.h>

struct spelling {
    enum token_unit unit;
    int vocabulary; /* the ids below this can be spelt; a model may have more */
    int32_t *codes; /* of characters */
    bool has_printed;
    uint8_t pending[4]; /* bytes that begin a character */
    size_t pending_count;
};

/* Close it even if this fails. */
int spelling_open(struct spelling *spelling, const struct set_facts *facts, const char *characters,
                  struct error *error);
void spelling_close(struct spelling *spelling);

/* Returns how many ids the text has, which is at most its length; or -1. */
int64_t spelling_read(const struct spelling *spelling, const char *text, int32_t *ids,
                      struct error *error);

/* Bytes that are not UTF-8 come out as U+FFFD. */
void spelling_print(struct spelling *spelling, int32_t id, FILE *output);
void spelling_end_line(struct spelling *spelling, FILE *output);

#endif
