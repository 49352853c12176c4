/* Writes the files from which transformers' AutoTokenizer makes a tokenizer for a run on characters
 * or bytes. */
#ifndef STINT_STORE_WEIGHTS_TOKENIZER_H
#define STINT_STORE_WEIGHTS_TOKENIZER_H

#include "base/error.h"

/* `characters` has one for each id, in UTF-8, or is NULL for bytes. */
int tokenizer_write(const char *folder, const char *characters, struct error *error);

#endif
