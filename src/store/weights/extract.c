#include "store/weights/extract.h"

#include "base/h5.h"
#include "base/text.h"
#include "config/flat.h"
#include "model/trunk.h"
#include "store/checkpoint/import.h"
#include "store/checkpoint/parts.h"
#include "store/run/best.h"
#include "store/weights/imported_dict.h"
#include "store/weights/preprocessing.h"
#include "store/weights/safetensors.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPORT_VERSION 2

struct extraction {
    struct state_dict *dict;
    hid_t file;
    struct error *error;
    const char *task; /* whose data is being noted, or NULL */
    enum {
        TAKE_ALL,
        TAKE_COUNTERS, /* of batch norms */
        TAKE_OTHERS
    } taken;
    const char *group; /* whose arrays are being taken */
};

struct name {
    char text[128];
};

static struct name name_for(const char *task, const char *start, char separator, const char *name)
{
    struct name whole;

    if (task)
        snprintf(whole.text, sizeof whole.text, "%s%s%c%s", start, task, separator, name);
    else
        snprintf(whole.text, sizeof whole.text, "%s%s", start, name);
    return whole;
}

static struct name dataset_of(const struct extraction *extraction, const char *name)
{
    return name_for(extraction->task, "/data/", '/', name);
}

static struct name key_of(const struct extraction *extraction, const char *key)
{
    return name_for(extraction->task, extraction->task ? TASK_PREFIX : "", '.', key);
}

/* The task's place in the config, or -1. */
static int find_task(const char *config, const char *task)
{
    struct error ignored;
    json_t *keys = config_flat_text("a checkpoint's config", config, &ignored);
    const struct name wanted = name_for(task, TASK_PREFIX, '.', "weight");
    int index = 0;
    int found = -1;

    for (void *key = json_object_iter(keys); key; key = json_object_iter_next(keys, key)) {
        const char *name = json_object_iter_key(key);
        const char *dot =
            text_starts_with(name, TASK_PREFIX) ? strchr(name + strlen(TASK_PREFIX), '.') : NULL;

        found = strcmp(name, wanted.text) == 0 ? index : found;
        index += dot && strcmp(dot, ".weight") == 0;
    }
    json_decref(keys);
    return found < MAX_TASKS ? found : -1;
}

/* Returns 1 if the run has a best checkpoint, and else 0 or -1. */
static int find_best(const struct folder *folder, const char *task, struct path *path,
                     struct checkpoint_target *target, struct checkpoint_summary *summary,
                     struct error *error)
{
    struct checkpoint_summary newest = {0};
    int found = folder_find_checkpoint(folder, path, &newest, error);

    /* Before the run's first checkpoint, or once they are gone, nothing can speak against it. */
    if (found <= 0) {
        *path = folder_file(folder, folder_best_name(task).text);
        if (!file_exists(path->text))
            return found;
        return checkpoint_load(path->text, target, summary, error) < 0 ? -1 : 1;
    }

    const struct best_query query = {folder, &newest.header, task,
                                     task ? find_task(newest.config, task) : -1};

    found = task && query.index < 0 ? 0 : best_load(&query, path, target, summary, error);
    if (found < 0 && error->status == STINT_BAD_INPUT)
        error_append(error, "; restore it, or name another checkpoint, such as %s",
                     folder_file(folder, FOLDER_LAST).text);
    free(newest.config);
    return found;
}

int extract_find(const struct extract_options *options, struct path *path,
                 struct checkpoint_target *target, struct checkpoint_summary *summary,
                 struct error *error)
{
    const bool needs_best = options->choice == EXTRACT_BEST;
    struct folder folder;

    if (folder_locate(&folder, options->path, error) < 0)
        return -1;

    if (!file_is_folder(options->path)) {
        *path = folder.path;
        if (needs_best && file_exists(path->text))
            return error_input(error, "%s is one file; for the best weights, name the run's folder",
                               options->path);
        return checkpoint_load(path->text, target, summary, error);
    }

    int found = options->choice == EXTRACT_LAST
                    ? 0
                    : find_best(&folder, options->task, path, target, summary, error);
    if (found == 0 && !needs_best)
        found = folder_load_checkpoint(&folder, path, target, summary, error);
    if (found != 0)
        return MIN_OF(found, 0);

    if (!folder_holds_run(&folder))
        return error_input(error, "%s is a folder, but not a run's; name the file of weights",
                           options->path);
    if (needs_best)
        return error_input(error, "%s has no %s, as %s has not been validated", options->path,
                           folder_best_name(options->task).text,
                           options->task ? "a task of that name" : "the run");
    return error_input(error, "%s has no checkpoint yet; wait for the run to write one",
                       options->path);
}

static bool read_form(struct array_form *form, hid_t group, const char *name)
{
    hsize_t extents[H5S_MAX_RANK];
    const hid_t dataset = H5Dopen2(group, name, H5P_DEFAULT);
    const hid_t type = H5Dget_type(dataset);
    const hid_t space = H5Dget_space(dataset);

    form->rank = H5Sget_simple_extent_dims(space, extents, NULL);
    form->count = (size_t)H5Sget_simple_extent_npoints(space);
    form->is_integer = H5Tget_class(type) == H5T_INTEGER;
    for (int axis = 0; axis < MIN_OF(form->rank, STATE_DICT_MAX_RANK); axis++)
        form->extents[axis] = (int64_t)extents[axis];

    h5_close(space);
    h5_close(type);
    h5_close(dataset);
    return form->rank >= 0 && form->rank <= STATE_DICT_MAX_RANK;
}

static int read_values(const struct named_array *array, size_t first, size_t count, void *values,
                       struct error *error)
{
    const struct array_file *file = array->file;

    h5_lock();
    const hid_t dataset = parts_open_dataset(file->handle, file->path, array->dataset, NULL, error);
    const hid_t type = array->form.is_integer ? H5T_NATIVE_INT64 : H5T_NATIVE_FLOAT;
    int result = dataset < 0 ? -1 : 0;

    if (result == 0 && h5_read_range(dataset, type, first, count, values) < 0)
        result = error_input(error, "%s: '/%s' is damaged", file->path, array->dataset);
    h5_close(dataset);
    h5_unlock();
    return result;
}

static void close_file(int64_t handle)
{
    h5_lock();
    h5_close(handle);
    h5_unlock();
}

static herr_t take_array(hid_t group, const char *name, const H5L_info_t *link, void *context)
{
    const struct extraction *extraction = context;
    struct path dataset;
    struct named_array array = {(char *)name, .file = extraction->dict->files,
                                .dataset = dataset.text};

    (void)link;
    if (extraction->taken ==
        (text_ends_with(name, "num_batches_tracked") ? TAKE_OTHERS : TAKE_COUNTERS))
        return 0;
    if (!read_form(&array.form, group, name) ||
        path_format(&dataset, extraction->error, "%s/%s", extraction->group, name) < 0)
        return -1;
    return state_dict_add(extraction->dict, &array, extraction->error);
}

/* A dataset, divided by `scale`, as a list in JSON. */
static int note_reals(const struct extraction *extraction, const char *key, const char *dataset,
                      double scale)
{
    const struct name path = dataset_of(extraction, dataset);
    const char *name = path.text;
    struct error *error = extraction->error;
    const int64_t count = h5_count(extraction->file, name, error);
    double *values = count < 0 ? NULL : memory_allocate((size_t)count, sizeof *values, error);
    int result = -1;

    if (values &&
        h5_read(extraction->file, name, H5T_NATIVE_DOUBLE, (size_t)count, values, error) == 0) {
        json_t *list = json_array();

        for (int64_t i = 0; i < count; i++)
            json_array_append_new(list, json_real(values[i] / scale));
        result = state_dict_set_json(extraction->dict, key_of(extraction, key).text, list, error);
    }
    free(values);
    return result;
}

static int note_inputs(const struct extraction *extraction)
{
    struct state_dict *dict = extraction->dict;
    struct error *error = extraction->error;
    int shape[3];
    int scale;

    if (h5_read(extraction->file, dataset_of(extraction, "input_shape").text, H5T_NATIVE_INT, 3,
                shape, error) < 0 ||
        h5_read(extraction->file, dataset_of(extraction, "input_scale").text, H5T_NATIVE_INT, 1,
                &scale, error) < 0)
        return -1;

    json_t *channels_first = shape[0] == 1 && shape[1] == 1
                                 ? json_pack("[i]", shape[2])
                                 : json_pack("[iii]", shape[2], shape[0], shape[1]);
    if (state_dict_set_json(dict, key_of(extraction, "input_shape").text, channels_first, error) <
            0 ||
        state_dict_set_json(dict, key_of(extraction, "input_scale").text, json_integer(scale),
                            error) < 0 ||
        note_reals(extraction, "mean", "input_mean", scale) < 0)
        return -1;
    return note_reals(extraction, "std", "input_deviation", scale);
}

static int note_outputs(const struct extraction *extraction)
{
    const struct name attribute = name_for(extraction->task, "", '.', "class_names");

    if (note_reals(extraction, "target_mean", "target_mean", 1) < 0 ||
        note_reals(extraction, "target_std", "target_deviation", 1) < 0)
        return -1;
    if (H5Aexists(extraction->file, attribute.text) <= 0)
        return 0;

    char *names = h5_get_text(extraction->file, attribute.text, extraction->error);
    const int result =
        names ? state_dict_set_text(extraction->dict, key_of(extraction, "class_names").text, names,
                                    extraction->error)
              : -1;

    free(names);
    return result;
}

/* Tokens are not standardised. Returns 1 if the description is of tokens, and else 0 or -1. */
static int note_tokens(const struct extraction *extraction, const char *description)
{
    static const char *const keys[] = {"tokens", "characters"};
    json_t *whole = json_loads(description, 0, NULL);
    int result = json_object_get(whole, "tokens") != NULL;

    for (size_t i = 0; result > 0 && i < COUNT_OF(keys); i++) {
        const char *text = json_string_value(json_object_get(whole, keys[i]));

        if (text && state_dict_set_text(extraction->dict, keys[i], text, extraction->error) < 0)
            result = -1;
    }
    json_decref(whole);
    return result;
}

static int note_data(const struct extraction *extraction)
{
    const struct name name = dataset_of(extraction, "description");
    struct error *error = extraction->error;
    const int64_t bytes = h5_count(extraction->file, name.text, error);
    char *description = bytes < 0 ? NULL : memory_allocate((size_t)bytes + 1, 1, error);
    int result = description ? h5_read(extraction->file, name.text, H5T_NATIVE_UINT8, (size_t)bytes,
                                       description, error)
                             : -1;

    if (result == 0)
        result = note_tokens(extraction, description);
    if (result == 0 && (note_inputs(extraction) < 0 ||
                        preprocessing_note(extraction->dict, key_of(extraction, "").text,
                                           description, error) < 0 ||
                        note_outputs(extraction) < 0))
        result = -1;
    free(description);
    return MIN_OF(result, 0);
}

static herr_t list_task(hid_t group, const char *name, const H5L_info_t *link, void *tasks)
{
    (void)group;
    (void)link;
    return json_array_append_new(tasks, json_string(name));
}

/* A run with tasks has a group for each in /data. */
static int note_tasks(const struct extraction *extraction)
{
    struct extraction each = *extraction;
    json_t *tasks = json_array();
    int result = H5Literate_by_name(each.file, "data", H5_INDEX_NAME, H5_ITER_INC, NULL, list_task,
                                    tasks, H5P_DEFAULT);

    for (size_t i = 0; result == 0 && i < json_array_size(tasks); i++) {
        each.task = json_string_value(json_array_get(tasks, i));
        result = note_data(&each);
    }
    if (result == 0)
        return state_dict_set_json(each.dict, "tasks", tasks, each.error);
    json_decref(tasks);
    return -1;
}

static int take_all(const struct extraction *extraction, enum extract_weights weights,
                    struct extracted *extracted)
{
    const char *path = extracted->checkpoint.text;
    struct error *error = extraction->error;

    extracted->is_average = weights != EXTRACT_TRAINED && h5_exists(extraction->file, "/ema");
    if (weights == EXTRACT_AVERAGE && !extracted->is_average)
        return error_input(error, "%s has no moving average, as its run had no optimizer.ema_decay",
                           path);

    /* An imported model's counts of batches are averaged with the rest, which means nothing. */
    const bool is_imported = h5_exists(extraction->file, IMPORT_GRAPH);
    struct extraction each = *extraction;
    struct extraction counters = *extraction;

    each.taken = is_imported ? TAKE_OTHERS : TAKE_ALL;
    counters.taken = TAKE_COUNTERS;
    counters.group = "model";

    /* take_array() may have a better message. */
    const char *group = each.group = extracted->is_average ? "ema" : "model";
    error_describe(error, STINT_BAD_INPUT, "%s: the tensors of /%s cannot be read", path, group);
    if (H5Literate_by_name(extraction->file, group, H5_INDEX_NAME, H5_ITER_INC, NULL, take_array,
                           &each, H5P_DEFAULT) < 0 ||
        (is_imported && H5Literate_by_name(extraction->file, "model", H5_INDEX_NAME, H5_ITER_INC,
                                           NULL, take_array, &counters, H5P_DEFAULT) < 0) ||
        state_dict_set_text(extraction->dict, "weights", group, error) < 0)
        return -1;
    return h5_exists(extraction->file, "/tasks") ? note_tasks(extraction) : note_data(extraction);
}

/* Hugging Face's loaders insist on the format. */
static int note_run(struct state_dict *dict, const struct checkpoint_summary *summary,
                    struct error *error)
{
    if (state_dict_set_text(dict, "format", "pt", error) < 0 ||
        state_dict_set_json(dict, "stint_export", json_integer(EXPORT_VERSION), error) < 0 ||
        state_dict_set_json(dict, "step", json_integer(summary->header.step), error) < 0)
        return -1;
    return state_dict_set_text(dict, "config", summary->config, error);
}

/* Weights that another program has saved with a copy of the metadata begin otherwise. */
bool extract_wrote(const char *path)
{
    static const char own[] = "{\"" SAFETENSORS_METADATA "\":{\"format\":\"pt\",\"stint_export\":";
    char start[sizeof(uint64_t) + sizeof own] = "";
    FILE *file = fopen(path, "rbe");
    const bool read = file && fread(start, sizeof start - 1, 1, file) == 1;

    if (file)
        fclose(file);
    return read && strcmp(start + sizeof(uint64_t), own) == 0;
}

static int restore_imported(struct state_dict *dict, const char *checkpoint, struct error *error)
{
    struct import *import;
    int result = import_load(&import, checkpoint, error);

    if (import && (result = imported_dict_restore(dict, import->exported, error)) < 0)
        error_prepend(error, "%s: ", checkpoint);
    import_destroy(import);
    return result;
}

int extract(struct state_dict *dict, const struct extract_options *options,
            struct extracted *extracted, struct error *error)
{
    struct checkpoint_summary summary = {0};

    if (extract_find(options, &extracted->checkpoint, NULL, &summary, error) < 0)
        return -1;

    int result = note_run(dict, &summary, error);
    extracted->step = summary.header.step;
    free(summary.config);
    if (result < 0)
        return -1;

    h5_lock();
    const struct extraction extraction = {dict, h5_open(extracted->checkpoint.text, error), error,
                                          NULL};
    const struct array_file file = {read_values, close_file, extraction.file};

    result =
        extraction.file >= 0 && state_dict_add_file(dict, file, extracted->checkpoint.text, error)
            ? take_all(&extraction, options->weights, extracted)
            : -1;
    h5_unlock();
    return result < 0 ? -1 : restore_imported(dict, extracted->checkpoint.text, error);
}
