#include "data/set_truth.h"

#include "base/memory.h"
#include "base/text.h"
#include "data/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Files that are opened for their inputs may have any targets or none. Only those count that fit
 * the model, and that the user, a usual name or the training set speaks for. */
static int find_targets(struct set_truth *reader, const struct set *inputs, struct error *error)
{
    const struct set_schema *schema = &reader->data->schema;
    const struct cluster alone = cluster_alone();
    struct set_options options = *set_given(inputs);

    options.no_targets = false;
    options.input = set_facts(inputs)->input;

    struct set *files = set_open(&options, schema, &alone, error);
    if (!files)
        return options.target || error->status != STINT_BAD_INPUT ? -1 : 0;

    const struct set_facts *facts = set_facts(files);
    if (facts->samples != set_facts(inputs)->samples ||
        (facts->target_is_guess && strcmp(facts->target, schema->facts.target) != 0)) {
        set_close(files);
        return 0;
    }
    if (data_is_centred(reader->data, DATA_TARGETS))
        set_centre(files, DATA_TARGETS, reader->data->statistics.target_origin);
    reader->files = files;
    reader->owns_files = true;
    return 0;
}

int set_truth_open(struct set_truth *reader, const struct data *data, int set, struct error *error)
{
    const struct sample_shape *shape = &data->schema.facts.shape;
    struct set *files = data->sets[set].files;

    *reader = (struct set_truth){data, set, set_given(files)->no_targets ? NULL : files};
    if (!reader->files && !data->schema.facts.has_axes && find_targets(reader, files, error) < 0)
        return -1;

    reader->target = memory_allocate(1, sample_target_bytes(shape), error);
    reader->values = memory_allocate((size_t)shape->outputs, sizeof *reader->values, error);
    return reader->target && reader->values ? 0 : -1;
}

void set_truth_close(struct set_truth *reader)
{
    if (reader->owns_files)
        set_close(reader->files);
    free(reader->target);
    free(reader->values);
}

/* The shortest decimal that became this float: 39.1, not 39.099998. */
static double as_written(double origin, float value)
{
    for (int digits = 6; digits < 17; digits++) {
        struct phrase text;

        snprintf(text.text, sizeof text.text, "%.*g", digits, origin + value);

        const double written = strtod(text.text, NULL);
        if ((float)(written - origin) == value)
            return written;
    }
    return origin + value;
}

int set_truth_read(struct set_truth *reader, const struct label_names *label_names, int64_t sample,
                   struct truth *truth, struct error *error)
{
    const struct data *data = reader->data;
    const struct sample_shape *shape = &data->schema.facts.shape;
    const float *values = reader->target;

    if (set_read_target(reader->files, data_sample_place(data, reader->set, sample), reader->target,
                        error) < 0)
        return -1;

    *truth = (struct truth){.values = reader->values};
    if (shape->target == TARGET_CLASS)
        truth->class_name = label_names->names.items[*(const int32_t *)reader->target];
    else if (shape->target == TARGET_SOFT)
        truth->class_name = label_names->names.items[outputs_class(values, shape->outputs)];

    for (int i = 0; !truth->class_name && i < shape->outputs; i++)
        reader->values[i] = as_written(data->statistics.target_origin[i], values[i]);
    return 0;
}
