#include "store/predictions/predictions.h"

#include "base/finite.h"
#include "base/text.h"
#include "data/pack/cell.h"
#include "data/read/classes.h"
#include "store/predictions/dense_file.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct {
    const char *ending;
    const struct prediction_format *format;
} endings[] = {
    {".csv", &csv_predictions},
    {".h5", &hdf5_predictions},
    {".hdf5", &hdf5_predictions},
    {".nc", &hdf5_predictions},
};

struct predictions {
    const char *path;
    const struct label_names *label_names;
    const struct prediction_format *format;
    struct file_draft draft;
    bool drafting;
    void *writer;
    double *values;
    json_t *classes; /* their index, where true classes are looked up */
};

static const struct prediction_format *format_of(const char *path)
{
    const char *ending = strrchr(path_name(path), '.');

    for (size_t i = 0; ending && i < COUNT_OF(endings); i++) {
        if (strcasecmp(ending, endings[i].ending) == 0)
            return endings[i].format;
    }
    return NULL;
}

bool predictions_is_hdf5(const char *path)
{
    return format_of(path) == &hdf5_predictions;
}

static int check_path(const char *path, const struct prediction_format *format,
                      const struct label_names *label_names, struct error *error)
{
    struct stat status;

    if (file_is_folder(path))
        return error_input(error, "%s is a folder; name a file, such as predictions.csv", path);
    if (!format)
        return error_input(error, "%s ends in neither .csv nor .h5; give it one of those", path);
    if (stat(path, &status) == 0 &&
        (!S_ISREG(status.st_mode) || (status.st_size > 0 && !format->recognise(path, label_names))))
        return error_input(error,
                           "%s exists, and holds no predictions as stint writes them for this "
                           "model; give -o another name",
                           path);
    if (access(path_folder(path).text, W_OK) != 0)
        return error_input(error, "cannot write in %s: %m; check -o", path_folder(path).text);
    return 0;
}

int predictions_check_place(const char *input, const char *output, struct error *error)
{
    struct path real[2];

    if (check_path(output, format_of(output), NULL, error) < 0)
        return -1;
    if (input && realpath(input, real[0].text) && realpath(output, real[1].text) &&
        strcmp(real[0].text, real[1].text) == 0)
        return error_input(error, "%s is the input; give -o another name", output);
    if (input && strcasecmp(strrchr(output, '.'), ".csv") != 0 && realpath(input, real[0].text) &&
        realpath(path_folder(output).text, real[1].text) && strcmp(real[0].text, real[1].text) == 0)
        return error_input(error, "%s would pass for data among that of %s; write it elsewhere",
                           output, input);
    return 0;
}

static int fail_to_write(const struct predictions *predictions, struct error *error)
{
    return error_failure(error, "cannot write %s: %m", predictions->path);
}

static int index_classes(struct predictions *predictions, struct error *error)
{
    const struct name_list *names = &predictions->label_names->names;
    json_t *list = json_array();

    for (size_t i = 0; i < names->count; i++)
        json_array_append_new(list, json_string(names->items[i]));
    predictions->classes = classes_index(list);
    json_decref(list);
    return predictions->classes ? 0 : error_failure(error, "out of memory for the classes");
}

static int begin(struct predictions *predictions, struct error *error)
{
    predictions->values = memory_allocate((size_t)predictions->label_names->outputs +
                                              label_names_features(predictions->label_names),
                                          sizeof(double), error);
    if (!predictions->values ||
        (predictions->label_names->has_truth && index_classes(predictions, error) < 0) ||
        file_draft_begin(&predictions->draft, predictions->path, error) < 0)
        return -1;

    predictions->drafting = true;
    predictions->writer =
        predictions->format->open(predictions->draft.partial.text, predictions->label_names);
    return predictions->writer ? 0 : fail_to_write(predictions, error);
}

struct predictions *predictions_create(const char *path, const struct label_names *label_names,
                                       struct error *error)
{
    struct predictions *predictions = memory_allocate(1, sizeof *predictions, error);

    if (!predictions)
        return NULL;

    *predictions = (struct predictions){path, label_names, format_of(path), .drafting = false};
    if (check_path(path, predictions->format, label_names, error) < 0 ||
        begin(predictions, error) < 0) {
        predictions_destroy(predictions);
        return NULL;
    }
    return predictions;
}

struct predictions *predictions_create_dense(const char *path,
                                             const struct label_names *label_names,
                                             const struct sample_range *range, struct error *error)
{
    struct predictions *predictions = memory_allocate(1, sizeof *predictions, error);

    if (!predictions)
        return NULL;

    *predictions = (struct predictions){path, label_names, &dense_predictions, .drafting = false};
    predictions->drafting = check_path(path, &dense_predictions, label_names, error) == 0 &&
                            file_draft_begin(&predictions->draft, path, error) == 0;
    if (predictions->drafting) {
        predictions->writer =
            dense_file_open(predictions->draft.partial.text, label_names, range, error);
        if (predictions->writer)
            return predictions;
        error_prepend(error, "cannot write %s: ", path);
    }
    predictions_destroy(predictions);
    return NULL;
}

int predictions_add_dense(struct predictions *predictions, int64_t sample, const void *values,
                          struct error *error)
{
    return dense_file_add(predictions->writer, sample, values) ? 0
                                                               : fail_to_write(predictions, error);
}

/* A second writer of the same path takes the draft's name for its own, and must keep it. */
static int end_draft(struct predictions *predictions, int result, struct error *error)
{
    struct file_draft *draft = &predictions->draft;
    struct stat own;
    struct stat named;

    predictions->drafting = false;
    if (fstat(draft->descriptor, &own) == 0 && stat(draft->partial.text, &named) == 0 &&
        own.st_ino == named.st_ino)
        return file_draft_end(draft, result, error);

    close(draft->descriptor);
    return error_input(error, "another process has written to %s meanwhile; give each its own -o",
                       predictions->path);
}

void predictions_destroy(struct predictions *predictions)
{
    if (!predictions)
        return;

    if (predictions->writer)
        predictions->format->close(predictions->writer);
    if (predictions->drafting)
        end_draft(predictions, -1, &(struct error){0});
    json_decref(predictions->classes);
    free(predictions->values);
    free(predictions);
}

static struct true_target place_truth(const struct predictions *predictions, struct truth truth)
{
    const int class =
        truth.class_name ? (int)classes_find(predictions->classes, truth.class_name, false) : -1;

    if (class >= 0)
        truth.class_name = predictions->label_names->names.items[class];
    else if (truth.class_name && cell_is_missing(truth.class_name))
        truth.class_name = "";
    return (struct true_target){truth, class};
}

int predictions_add(struct predictions *predictions, const char *name, const float *outputs,
                    const float *features, struct truth truth, struct error *error)
{
    const struct label_names *label_names = predictions->label_names;
    const bool decided =
        label_names->target == TARGET_REAL || finite_all(outputs, (size_t)label_names->outputs);

    label_names_read_outputs(label_names, outputs, predictions->values);
    for (int i = 0; !decided && i < label_names->outputs; i++)
        predictions->values[i] = NAN;
    for (size_t i = 0; i < label_names_features(label_names); i++)
        predictions->values[(size_t)label_names->outputs + i] = features[i];

    const struct true_target target = place_truth(predictions, truth);
    if (!predictions->format->add(predictions->writer, name, predictions->values, &target))
        return fail_to_write(predictions, error);
    return 0;
}

int predictions_finish(struct predictions *predictions, struct error *error)
{
    const bool closed = predictions->format->close(predictions->writer);

    predictions->writer = NULL;

    /* Another file may have taken the name while the samples were predicted. */
    const int result =
        closed ? check_path(predictions->path, predictions->format, predictions->label_names, error)
               : fail_to_write(predictions, error);
    return end_draft(predictions, result, error);
}
