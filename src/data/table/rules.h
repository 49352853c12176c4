/* Learns from the training rows of a table how each column becomes features. */
#ifndef STINT_DATA_TABLE_RULES_H
#define STINT_DATA_TABLE_RULES_H

#include "data/table/column_types.h"

struct rule_learner;

/* `stored` says what the rows hold, and outlives the learner. */
struct rule_learner *rule_learner_create(const struct column_types *stored, struct error *error);
void rule_learner_destroy(struct rule_learner *learner);

void rule_learner_add(struct rule_learner *learner, const double *row);

/* Fills empty rules. They depend on those rows alone, and not on the categories that `stored` lists
 * for other rows. A column that gives no feature is named in a note about `origin`. */
int rule_learner_finish(const struct rule_learner *learner, const char *origin,
                        struct column_types *rules, struct error *error);

#endif
