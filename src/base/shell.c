#include "base/shell.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

void shell_write_word(FILE *output, const char *word)
{
    bool plain = word[0] != '\0';

    for (const char *next = word; *next; next++)
        plain &= isascii(*next) && (isalnum(*next) || strchr("._-+=/", *next));

    fputs(plain ? "" : "'", output);
    for (const char *next = word; *next; next++)
        fprintf(output, *next == '\'' ? "'\\''" : "%c", *next);
    fputs(plain ? "" : "'", output);
}
