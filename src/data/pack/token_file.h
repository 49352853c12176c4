/* Reads one file of tokens in pieces: text as Unicode's code points, bytes, or raw ids. */
#ifndef STINT_DATA_PACK_TOKEN_FILE_H
#define STINT_DATA_PACK_TOKEN_FILE_H

#include "data/pack/stream.h"
#include "data/set_facts.h"

enum {
    TOKEN_FILE_PIECE = 1 << 16
};

/* A choice of --tokens. */
struct token_format {
    const char *name;
    enum token_unit unit;
    size_t bytes; /* of one token; 1 for text */
};

const struct token_format *token_format_named(const char *name, struct error *error);

struct token_file;

/* Text is UTF-8, or UTF-16 or UTF-32 with a byte order mark, which is left out; its lines come to
 * end in \n. Ids may follow llm.c's header or NumPy's. `path` outlives the file. */
struct token_file *token_file_open(const char *path, const struct token_format *format,
                                   struct error *error);
void token_file_close(struct token_file *file);

/* Gives the next piece, which is valid until the next call. Returns its length: 0 at the end. */
int64_t token_file_read(struct token_file *file, const uint32_t **values, struct error *error);

#endif
