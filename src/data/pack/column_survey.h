/* Finds what each input column of a table holds, by reading all of its cells. */
#ifndef STINT_DATA_PACK_COLUMN_SURVEY_H
#define STINT_DATA_PACK_COLUMN_SURVEY_H

#include "data/pack/source.h"

/* For a table that has given no sample yet: sets its `types`. `known` is those of a training set,
 * whose kinds it takes, or is empty. Free text, and what the training set lacks, is `unwanted`. */
int column_survey(struct source *source, struct column_types *known, struct error *error);

/* The same with a model's rules, which become its types. The table is read only if it has dates,
 * for the order of day and month. */
int column_survey_follow(struct source *source, const struct column_types *rules,
                         struct error *error);

#endif
