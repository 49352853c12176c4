#include "data/file_loader/row_truths.h"

#include "base/memory.h"
#include "base/text.h"
#include "data/pack/source_open.h"

#include <stdlib.h>

int row_truths_open(struct row_truths *truths, const struct source *inputs,
                    const struct sample_shape *shape, int batch_size, struct error *error)
{
    const bool is_asked_for = inputs->options->targets.count > 0;

    *truths = (struct row_truths){inputs, *inputs->options,
                                  .are_classes = shape->target == TARGET_CLASS ||
                                                 shape->target == TARGET_SOFT};
    truths->options.labels_beside_inputs = true;
    truths->options.channels_first = CHOICE_OPEN;
    if (inputs->type == &npz_source &&
        !(truths->labels = source_open(inputs->path.text, SOURCE_LABELS, &truths->options, error)))
        return is_asked_for ? -1 : 0;

    const int width = truths->labels ? truths->labels->label_width : inputs->label_width;
    if (width != shape->outputs && !(truths->are_classes && width == 1))
        return is_asked_for ? error_input(error,
                                          "%s: --target names %d value%s for each sample, but the "
                                          "model predicts %d",
                                          inputs->path.text, width, text_plural(width),
                                          truths->are_classes ? 1 : shape->outputs)
                            : 0;

    truths->width = (size_t)width;
    truths->values = memory_allocate((size_t)batch_size * truths->width, sizeof(double), error);
    return truths->values ? 0 : -1;
}

void row_truths_close(struct row_truths *truths)
{
    source_close(truths->labels);
    names_clear(&truths->names);
    free(truths->values);
}

/* A target that cannot be read stands in the way of no prediction. */
static struct label read_cells(const struct row_truths *truths, const char *const *cells,
                               double *values)
{
    bool is_number = false;

    for (size_t i = 0; i < truths->width; i++) {
        const enum cell_kind kind = cell_read(cells[i], truths->inputs->decimal, &values[i]);

        is_number = kind == CELL_NUMBER;
        if (!is_number && kind != CELL_TRUTH)
            values[i] = NAN;
    }
    return (struct label){is_number ? NULL : cells[0], values};
}

int row_truths_take(struct row_truths *truths, const struct source_sample *sample, int place,
                    struct error *error)
{
    struct source_sample labelled = {0};

    if (truths->width == 0)
        return 0;
    if (place == 0)
        names_clear(&truths->names);

    double *values = truths->values + (size_t)place * truths->width;
    const int found = truths->labels ? source_next(truths->labels, &labelled, error) : 1;
    if (found == 0)
        return error_input(error, "%s has fewer labels than inputs; save it without them",
                           truths->inputs->path.text);
    if (found < 0)
        return -1;

    const struct label label =
        truths->labels ? labelled.label : read_cells(truths, sample->label_cells, values);
    for (size_t i = 0; truths->labels && i < truths->width; i++)
        values[i] = label.values ? label.values[i] : NAN;
    if (!truths->are_classes || truths->width > 1)
        return 0;
    return names_add(&truths->names, label.text ? label.text : text_real(values[0]).text, error);
}

struct truth row_truths_get(const struct row_truths *truths, const struct label_names *label_names,
                            int place)
{
    const double *values = truths->values + (size_t)place * truths->width;

    if (!truths->are_classes)
        return (struct truth){.values = values};
    if (truths->width == 1)
        return (struct truth){truths->names.items[place]};
    return (struct truth){
        isnan(values[0]) ? "" : label_names->names.items[label_names_class(label_names, values)]};
}
