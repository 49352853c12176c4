#include "data/data.h"

#include "data/fold_assignment.h"
#include "data/state.h"

#include <stdlib.h>
#include <string.h>

void data_close(struct data *data)
{
    if (!data)
        return;

    free(data->statistics.input_mean);
    free(data->statistics.input_std);
    free(data->statistics.target_mean);
    free(data->statistics.target_std);
    free(data->statistics.input_origin);
    free(data->statistics.target_origin);
    augment_destroy(data->augment);

    for (int i = data->set_count - 1; i >= 0; i--) {
        if (i == DATA_TRAIN || data->sets[i].files != training_files(data))
            set_close(data->sets[i].files);
    }
    free(data->balanced_weights);
    free(data->sets);
    split_destroy(data->split);
    split_destroy(data->inner);
    set_schema_release(&data->schema);
    free(data->is_quantity);
    free(data->description);
    free(data);
}

const char *data_description(const struct data *data)
{
    return data->description;
}

const struct sample_shape *data_sample_shape(const struct data *data)
{
    return data->augment ? augment_sample_shape(data->augment) : &data->schema.facts.shape;
}

const struct set_facts *data_stored(const struct data *data)
{
    return &data->schema.facts;
}

const struct augment *data_augment(const struct data *data)
{
    return data->augment;
}

int data_set_count(const struct data *data)
{
    return data->set_count;
}

const char *data_set_name(const struct data *data, int set)
{
    return data->sets[set].name;
}

enum data_role data_set_role(const struct data *data, int set)
{
    return data->sets[set].role;
}

const char *data_set_origin(const struct data *data, int set)
{
    return data->sets[set].files ? set_origin(data->sets[set].files) : "the training set";
}

int data_find_set(const struct data *data, const char *name)
{
    for (int set = 1; set < data->set_count; set++) {
        if (strcmp(data->sets[set].name, name) == 0)
            return set;
    }
    return -1;
}

int64_t data_samples(const struct data *data, int set)
{
    return set >= 0 && set < data->set_count ? data->sets[set].samples : 0;
}

static int64_t patches_per_sample(const struct data *data)
{
    return data->schema.facts.has_axes
               ? MAX_OF(config_integer(data->config, "augment.patches_per_sample"), 1)
               : 1;
}

int64_t data_epoch_samples(const struct data *data)
{
    return data_samples(data, DATA_TRAIN) * patches_per_sample(data);
}

const char *data_fingerprint(const struct data *data, enum data_print print)
{
    return data->fingerprints[print].text[0] ? data->fingerprints[print].text : NULL;
}

bool data_is_printed(const struct data *data, int set, enum data_print print)
{
    return print == PRINT_OF_TRAINING ? set == DATA_TRAIN : data->sets[set].portion == PORTION_OWN;
}

int data_refuse_change(const struct data *data, enum data_print print, const char *task,
                       struct error *error)
{
    int count = 0;

    error_prepend(error, " has changed: ");
    for (int set = data->set_count - 1; set >= 0; set--) {
        if (data_is_printed(data, set, print))
            error_prepend(error, " %s%s", data_set_origin(data, set), count++ > 0 ? " or" : "");
    }
    error_prepend(error, "the data at");

    error_append(error, "; point");
    for (int set = 0; set < data->set_count; set++) {
        if (data_is_printed(data, set, print))
            error_append(error, " %s%s%s%s.%s%s", task ? "tasks." : "", task ? task : "",
                         task ? "." : "", data->sets[set].section.text,
                         set_given(data->sets[set].files)->source ? "source" : "path",
                         --count > 0 ? " and" : "");
    }
    error_append(error, " at the run's own data, or give a new run another run.dir");
    if (print == PRINT_OF_OTHERS)
        error_append(error,
                     ". A run keeps the sets that it began with; 'stint eval' measures others");
    return -1;
}

int data_check_fingerprint(const struct data *data, enum data_print print, const char *was,
                           const char *task, struct error *error)
{
    const char *is = data_fingerprint(data, print);

    if (!is || !was[0] || strcmp(was, is) == 0)
        return 0;

    error_describe(error, STINT_BAD_INPUT, "its fingerprint was %s and is now %s", was, is);
    return data_refuse_change(data, print, task, error);
}

int data_check_classes(const struct data *data, const char *description, const char *task,
                       struct error *error)
{
    if (set_schema_check_renaming(&data->schema, description, error) == 0)
        return 0;
    return data_refuse_change(data, PRINT_OF_TRAINING, task, error);
}

const char *data_class_names(const struct data *data)
{
    return data->schema.class_names;
}

const char *data_column_names(const struct data *data)
{
    return data->schema.column_names;
}

const char *data_characters(const struct data *data)
{
    return data->schema.characters;
}

struct data_statistics *data_statistics(struct data *data)
{
    return &data->statistics;
}

int data_threads(const struct data *data, int cpus)
{
    if (config_has(data->config, "data.threads"))
        return (int)config_integer(data->config, "data.threads");
    return MAX_OF(cpus, 1);
}

struct side_statistics data_side_statistics(const struct data *data, enum data_side side)
{
    const struct data_statistics *all = &data->statistics;
    const size_t count = side_shape(data_sample_shape(data), side).channels;

    if (side == DATA_INPUTS)
        return (struct side_statistics){count, all->input_origin, all->input_mean, all->input_std};
    return (struct side_statistics){count, all->target_origin, all->target_mean, all->target_std};
}

/* One sample from each of `count` equal parts, which is fair to sorted data. */
static int64_t select_sample(int64_t samples, int64_t count, int64_t index)
{
    const int64_t first = fold_share(samples, index, count);
    struct random_stream stream = random_stream(0, RANDOM_TRAIN_EVAL, index, 0);

    return first + (int64_t)random_below(&stream, fold_share(samples, index + 1, count) - first);
}

int64_t data_sample_place(const struct data *data, int set, int64_t sample)
{
    const struct data_set *own = &data->sets[set];

    if (own->portion == PORTION_SELECTED)
        sample = select_sample(kept_samples(data), own->samples, sample);
    if (own->portion == PORTION_OWN || !data->split)
        return sample;
    if (data->inner && own->portion != PORTION_HELD)
        sample = split_place(data->inner, own->portion == PORTION_INNER, sample);
    return split_place(data->split, own->portion == PORTION_HELD, sample);
}

char *data_sample_name(const struct data *data, int set, int64_t sample, struct error *error)
{
    return set_sample_name(data->sets[set].files, data_sample_place(data, set, sample), error);
}

struct delivery {
    const struct data *data;
    struct set *files;
    int64_t place;
    struct augment_workspace *workspace;
    struct augment_request request;
    void *input;
};

static int deliver_input(void *context, const void *stored, size_t bytes, struct error *error)
{
    struct delivery *delivery = context;
    const struct augment *augment = delivery->data->augment;
    struct augment_request *request = &delivery->request;

    request->stored = stored;
    request->bytes = bytes;
    if (augment_sample(augment, delivery->workspace, request, delivery->input, error) < 0) {
        set_blame(delivery->files, delivery->place, error);
        return -1;
    }
    return 0;
}

void data_standardize_targets(const struct data *data, float *values, int64_t places)
{
    const struct data_statistics *statistics = &data->statistics;
    const int outputs = data_sample_shape(data)->outputs;

    for (int64_t place = 0; place < places; place++) {
        for (int i = 0; i < outputs; i++, values++)
            *values = (*values - statistics->target_mean[i]) / statistics->target_std[i];
    }
}

/* Classes that may be mixed are delivered as probabilities. */
static void finish_target(const struct data *data, void *target)
{
    const struct sample_shape *shape = data_sample_shape(data);
    float *values = target;
    int32_t label;

    if (shape->target != data->schema.facts.shape.target) {
        memcpy(&label, target, sizeof label);
        memset(values, 0, sample_target_bytes(shape));
        values[label] = 1;
    }
    if (shape->target == TARGET_REAL)
        data_standardize_targets(data, values, field_places(&shape->fields[FIELD_TARGET]));
}

int data_deliver(const struct data *data, int set, int64_t sample, int64_t epoch,
                 struct augment_workspace *workspace, void *input, void *target,
                 struct error *error)
{
    struct set *files = data->sets[set].files;
    struct delivery delivery = {
        .data = data,
        .files = files,
        .place =
            data_sample_place(data, set, epoch < 0 ? sample : sample / patches_per_sample(data)),
        .workspace = workspace,
        .request = {.encoded = set_facts(files)->encoded,
                    .training = epoch >= 0,
                    .epoch = epoch,
                    .sample = sample,
                    .mean = data->statistics.input_mean},
        .input = input};
    const struct set_request request = {delivery.place, epoch, sample, &data->statistics};

    if ((set_facts(files)->delivers
             ? set_deliver(files, &request, input, target, error)
             : set_read_sample(files, delivery.place, deliver_input, &delivery, target, error)) < 0)
        return -1;
    if (target)
        finish_target(data, target);
    return 0;
}

int data_read_sample(const struct data *data, int set, int64_t sample, void *input, void *target,
                     struct error *error)
{
    struct augment_workspace *workspace = augment_workspace_create(error);
    const int result =
        workspace ? data_deliver(data, set, sample, -1, workspace, input, target, error) : -1;

    augment_workspace_destroy(workspace);
    return result;
}
