/* Applies a run's rules to the stored rows of a table, which gives the model's features.
 *
 * Column by column, the features are: the number or the date, and a sine and a cosine for each of a
 * date's cycles; or a 0 or 1 for each category, and perhaps for all others; and then a 0 or 1 for a
 * missing value, if the training rows had any. */
#ifndef STINT_DATA_TABLE_ENCODER_H
#define STINT_DATA_TABLE_ENCODER_H

#include "data/table/column_types.h"

struct encoder;

size_t encoder_count_features(const struct column_types *rules);

/* Adds a name for each feature, such as `mass`, `sex=male` or `mass is missing`. */
int encoder_name_features(const struct column_types *rules, struct name_list *names,
                          struct error *error);

/* Sets a flag for each feature that is a number or a date. The others lie from -1 to 1 already. */
void encoder_mark_quantities(const struct column_types *rules, bool *is_quantity);

/* Finds the rules' columns among those that `origin` has `stored`: by name, or in their order if
 * either has no names. The rules outlive the encoder, which any number of threads may then use. */
struct encoder *encoder_create(struct column_types *rules, struct column_types *stored,
                               const char *origin, struct error *error);
void encoder_destroy(struct encoder *encoder);

/* Whether it would only copy the rows. */
bool encoder_is_idle(const struct encoder *encoder);

void encoder_apply(const struct encoder *encoder, const double *row, double *features);

/* The same, but all is NaN except the numbers and dates that the row has. It shows a set's units.
 */
void encoder_pick_quantities(const struct encoder *encoder, const double *row, double *features);

#endif
