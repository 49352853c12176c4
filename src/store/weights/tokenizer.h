/* The files from which transformers' AutoTokenizer makes a tokenizer for a run on characters
 * or bytes. */
#ifndef STINT_STORE_WEIGHTS_TOKENIZER_H
#define STINT_STORE_WEIGHTS_TOKENIZER_H

#include "base/json.h"

/* `characters` has one for each id, in UTF-8, or is NULL for bytes. The result is a set of files as
 * companions.h has them. */
json_t *tokenizer_files(const char *characters, struct error *error);

#endif
