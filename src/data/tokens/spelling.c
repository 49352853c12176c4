#include "data/tokens/spelling.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <utf8proc.h>

#define BETWEEN_IDS " ,[]\t\r\n"
#define REPLACEMENT "\xef\xbf\xbd"

int spelling_open(struct spelling *spelling, const struct set_facts *facts, const char *characters,
                  struct error *error)
{
    *spelling = (struct spelling){facts->unit, facts->shape.outputs};
    if (facts->unit == TOKENS_BYTES)
        spelling->vocabulary = MIN_OF(spelling->vocabulary, UINT8_MAX + 1);
    if (facts->unit != TOKENS_CHARACTERS)
        return 0;

    const size_t bytes = strlen(characters);
    if (!(spelling->codes = memory_allocate(bytes, sizeof *spelling->codes, error)))
        return -1;

    const utf8proc_ssize_t count =
        utf8proc_decompose((const uint8_t *)characters, (utf8proc_ssize_t)bytes, spelling->codes,
                           (utf8proc_ssize_t)bytes, 0);
    spelling->vocabulary = (int)MIN_OF(spelling->vocabulary, count);
    return count > 0 ? 0 : error_input(error, "the description of the training set is damaged");
}

void spelling_close(struct spelling *spelling)
{
    free(spelling->codes);
}

/* Each of these reads one token, and returns how many bytes it has, or -1. */
static int64_t read_character(const struct spelling *spelling, const char *text, int32_t *id,
                              struct error *error)
{
    int32_t code;
    const utf8proc_ssize_t used = utf8proc_iterate((const uint8_t *)text, -1, &code);

    if (used <= 0)
        return error_input(error, "it is not UTF-8; check the terminal's encoding");
    for (*id = 0; *id < spelling->vocabulary; ++*id) {
        if (spelling->codes[*id] == code)
            return used;
    }
    return error_input(error,
                       "'%.*s' (U+%04" PRIX32 ") is not among the run's characters; leave it out",
                       (int)used, code < ' ' ? "?" : text, (uint32_t)code);
}

static int64_t read_number(const struct spelling *spelling, const char *text, int32_t *id,
                           struct error *error)
{
    const int length = (int)strcspn(text, BETWEEN_IDS);
    char *end;
    const long long number = strtoll(text, &end, 10);

    *id = (int32_t)number;
    if (!isdigit((unsigned char)*text) || end != text + length)
        return error_input(error,
                           "'%.*s' is no id. The run was trained on your tokenizer's ids, so give "
                           "those, as in --prompt '464 3290'",
                           MIN_OF(length, 40), text);
    if (number >= spelling->vocabulary)
        return error_input(error, "it has %.*s, but the run's ids are 0 to %d", MIN_OF(length, 40),
                           text, spelling->vocabulary - 1);
    return length;
}

static int64_t read_byte(const struct spelling *spelling, const char *text, int32_t *id,
                         struct error *error)
{
    *id = (uint8_t)*text;
    if (*id < spelling->vocabulary)
        return 1;
    return error_input(error, "it has the byte %" PRId32 ", but the run's are 0 to %d", *id,
                       spelling->vocabulary - 1);
}

int64_t spelling_read(const struct spelling *spelling, const char *text, int32_t *ids,
                      struct error *error)
{
    const char *skipped = spelling->unit == TOKENS_IDS ? BETWEEN_IDS : "";
    int64_t count = 0;

    while (*(text += strspn(text, skipped))) {
        const int64_t used = (spelling->unit == TOKENS_IDS ? read_number
                              : spelling->unit == TOKENS_BYTES
                                  ? read_byte
                                  : read_character)(spelling, text, &ids[count++], error);

        if (used < 0)
            return -1;
        text += used;
    }
    return count;
}

static void print_pending(struct spelling *spelling, FILE *output)
{
    const utf8proc_ssize_t count = (utf8proc_ssize_t)spelling->pending_count;
    int32_t code;

    if (count > 0 && utf8proc_iterate(spelling->pending, count, &code) == count)
        fwrite(spelling->pending, 1, spelling->pending_count, output);
    else if (count > 0)
        fputs(REPLACEMENT, output);
    spelling->pending_count = 0;
}

static void print_byte(struct spelling *spelling, uint8_t byte, FILE *output)
{
    if (byte >> 6 != 2)
        print_pending(spelling, output);
    spelling->pending[spelling->pending_count++] = byte;
    if (spelling->pending_count >= (size_t)utf8proc_utf8class[spelling->pending[0]])
        print_pending(spelling, output);
}

void spelling_print(struct spelling *spelling, int32_t id, FILE *output)
{
    uint8_t text[4];

    if (spelling->unit == TOKENS_IDS)
        fprintf(output, "%s%" PRId32, spelling->has_printed ? " " : "", id);
    else if (spelling->unit == TOKENS_BYTES)
        print_byte(spelling, (uint8_t)id, output);
    else
        fwrite(text, 1, (size_t)utf8proc_encode_char(spelling->codes[id], text), output);
    spelling->has_printed = true;
}

void spelling_end_line(struct spelling *spelling, FILE *output)
{
    print_pending(spelling, output);
    fputc('\n', output);
}
