/* Label names say what a model's outputs mean, and turn them into what people read. */
#ifndef STINT_DATA_LABEL_NAMES_H
#define STINT_DATA_LABEL_NAMES_H

#include "data/data.h"
#include "data/names.h"

#include <math.h>

struct label_names {
    enum target_kind target; /* never TARGET_SOFT, whose outputs are those of classes */
    int outputs;
    struct name_list names; /* one for each output: its number, if the data names none */
    bool has_numbers;       /* the data names the outputs, and all by whole numbers */
    bool has_truth;         /* each prediction has the true target beside it */
    const struct data_statistics *statistics;
    struct shape features; /* that a sample has beside its outputs; without axes for none */
};

static inline size_t label_names_features(const struct label_names *label_names)
{
    return label_names->features.rank > 0 ? (size_t)shape_count(&label_names->features) : 0;
}

/* A sample's true target, as far as it is known. */
struct truth {
    const char *class_name; /* where the targets are classes; "" if there is none */
    const double *values;   /* otherwise: one for each output, or NaN */
};

/* The data outlives the names. Release them even if this fails. */
int label_names_open(struct label_names *label_names, struct data *data, struct error *error);
void label_names_release(struct label_names *label_names);

/* Both write one value for each output: a probability, or a real value in the targets' own units.
 * `target` is as the loader delivers it for that shape. */
void label_names_read_outputs(const struct label_names *label_names, const float *outputs,
                              double *values);
void label_names_read_target(const struct label_names *label_names,
                             const struct sample_shape *shape, const void *target, double *values);

/* Turns the outputs for a mask or a field, in place, into an int32 label for each place, or into
 * floats in the targets' own units. False if some are not finite; such places get the first label.
 */
bool label_names_read_places(const struct label_names *label_names, float *outputs, int64_t places);

/* The class with the largest output, and of equals the first; -1 unless all are finite. */
static inline int outputs_class(const float *outputs, int classes)
{
    bool is_finite = isfinite(outputs[0]);
    int largest = 0;

    for (int i = 1; i < classes; i++) {
        is_finite &= isfinite(outputs[i]) != 0;
        largest = outputs[i] > outputs[largest] ? i : largest;
    }
    return is_finite ? largest : -1;
}

/* Of equal probabilities, the first. */
int label_names_class(const struct label_names *label_names, const double *values);

/* The number by which the user's data knows a class: its name if all are numbers, else its own.
 * A `class` of -1, for none, stays so unless that is a label; then it is INT64_MIN. */
int64_t label_names_label(const struct label_names *label_names, int class);

static inline bool label_names_has_label(double probability)
{
    return probability > 0.5;
}

/* The class's name, or the labels or the rounded values with commas between them. The caller frees
 * the text. */
char *label_names_text(const struct label_names *label_names, const double *values,
                       struct error *error);

#endif
