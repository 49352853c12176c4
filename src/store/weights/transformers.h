/* Between the config.json of transformers' GPT-2 and Llama, and the keys of stint's gpt and llama.
 * Keys are an object from each name to its value as text, as config_flat() gives them. */
#ifndef STINT_STORE_WEIGHTS_TRANSFORMERS_H
#define STINT_STORE_WEIGHTS_TRANSFORMERS_H

#include "store/weights/state_dict.h"

#include <stdbool.h>

/* Whether the keys are those of a gpt or a llama. */
bool transformers_has_model(const json_t *keys);

/* Those of a run's keys that say what its model is. The caller releases them. */
json_t *transformers_model_keys(const json_t *keys);

/* The same for a config.json. Refuses one that stint would compute otherwise than transformers; the
 * message goes on from the file's name. */
json_t *transformers_read_config(json_t *config, struct error *error);

/* For a model whose ids are not those that the config's special tokens had. */
void transformers_forget_tokens(json_t *config);

/* Makes `config`, which may be that of the model that a run began with, say what the keys do. */
void transformers_write_config(json_t *config, const json_t *keys);

/* Gives the tensors of a GPT-2 or a Llama the names that the model with its output layer has, and
 * drops the buffers that older releases saved, and a tied weight's second copy. */
int transformers_tidy(struct state_dict *dict, bool is_llama, bool is_tied, struct error *error);

#endif
