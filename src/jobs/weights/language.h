/* What a language model's weights need beyond others': on their way into a run, in its folder, and
 * on their way out as a folder for transformers. */
#ifndef STINT_JOBS_WEIGHTS_LANGUAGE_H
#define STINT_JOBS_WEIGHTS_LANGUAGE_H

#include "store/run/folder.h"
#include "store/weights/extract.h"
#include "train/resolved_run.h"

/* Refuses data whose ids stand for other tokens than those that the weights in `source` have
 * learnt. `characters` may be NULL. */
int language_check_meaning(enum token_unit unit, const char *characters, const char *source,
                           const struct data *data, struct error *error);

/* Before the dict is matched with the run's model. Refuses weights whose ids meant other
 * characters. Does nothing unless the run is on tokens. */
int language_prepare(struct state_dict *dict, const char *source, const struct resolved_run *run,
                     struct error *error);

/* As a run on tokens begins: keeps in its folder the tokenizer and config.json of model.weights,
 * or those of the run that `parent` is a checkpoint of, unless that is NULL. */
int language_keep_files(const struct folder *folder, const struct resolved_run *run,
                        const char *parent, struct error *error);

/* Whether the dict, which extract() has filled, is that of a run on tokens. */
bool language_is_in(const struct state_dict *dict);

/* For such a dict, from that checkpoint. */
int language_export(const struct state_dict *dict, const char *checkpoint, const char *folder,
                    double shard_bytes, struct error *error);

#endif
