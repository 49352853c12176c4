/* The true targets of a batch of rows that are being predicted: from a table's own columns, or from
 * the labels beside the inputs in a .npz. */
#ifndef STINT_DATA_FILE_LOADER_ROW_TRUTHS_H
#define STINT_DATA_FILE_LOADER_ROW_TRUTHS_H

#include "data/label_names.h"
#include "data/pack/source.h"

/* All zeros is none. */
struct row_truths {
    const struct source *inputs;
    struct source_options options;
    struct source *labels; /* of a .npz, or NULL */
    size_t width;          /* values for each row; 0 if the file has no targets */
    bool are_classes;
    struct name_list names; /* for each row of the batch, of single classes */
    double *values;
};

/* The source outlives them. Close them even if this fails. */
int row_truths_open(struct row_truths *truths, const struct source *inputs,
                    const struct sample_shape *shape, int batch_size, struct error *error);
void row_truths_close(struct row_truths *truths);

/* For each sample in turn. Place 0 begins a batch. */
int row_truths_take(struct row_truths *truths, const struct source_sample *sample, int place,
                    struct error *error);

struct truth row_truths_get(const struct row_truths *truths, const struct label_names *label_names,
                            int place);

#endif
