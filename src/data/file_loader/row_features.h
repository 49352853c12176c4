/* Applies a model's rules to the rows of a table or an array, as they are read for predictions. */
#ifndef STINT_DATA_FILE_LOADER_ROW_FEATURES_H
#define STINT_DATA_FILE_LOADER_ROW_FEATURES_H

#include "data/pack/source.h"
#include "data/table/encoder.h"

/* All zeros is none. */
struct row_features {
    struct source *source;
    const struct column_types *rules;
    struct encoder *encoder;
    double *row;
    int64_t
        *surprises; /* for each column: cells that are unlisted, or missing as none was before */
};

/* For a source that has given no sample. Both outlive it. Close it even if this fails. */
int row_features_open(struct row_features *features, struct source *source,
                      struct column_types *rules, struct error *error);
void row_features_close(struct row_features *features);

/* Makes the sample's input the `row`, for the encoder. */
void row_features_take(struct row_features *features, const struct source_sample *sample);

/* After the last row: says in which columns the rules had to stand in. */
void row_features_report(const struct row_features *features);

#endif
