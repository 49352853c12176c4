#include "jobs/weights/export.h"

#include "base/text.h"
#include "jobs/weights/language.h"
#include "model/trunk.h"
#include "store/checkpoint/checkpoint.h"
#include "store/weights/safetensors.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* No file that a run or a data set keeps has this ending. */
#define SUFFIX ".safetensors"

#define SHARD_BYTES 5e9

static int check_output(const char *output, struct error *error)
{
    const struct path folder = path_folder(output);
    struct stat status;
    bool newer;

    if (file_is_folder(output))
        return error_input(error, "%s is a folder; name a file, such as model" SUFFIX, output);
    if (!text_ends_with(output, SUFFIX))
        return error_input(error, "%s does not end in " SUFFIX "; give the export such a name",
                           output);
    if (stat(output, &status) == 0 &&
        (!S_ISREG(status.st_mode) || (status.st_size > 0 && !extract_wrote(output))))
        return error_input(error, "%s %s; give the export another name", output,
                           S_ISREG(status.st_mode) && checkpoint_is_one(output, &newer)
                               ? "is a checkpoint"
                               : "exists, and stint export did not write it");
    if (!file_is_folder(folder.text))
        return error_input(error, "there is no folder %s; make it first", folder.text);
    if (access(folder.text, W_OK) != 0)
        return error_input(error, "cannot write in %s: %m", folder.text);
    return 0;
}

/* The name in a model of one task alone, or NULL if it is another task's. */
static const char *name_alone(const char *name, const char *prefix)
{
    if (text_starts_with(name, prefix))
        return name + strlen(prefix);
    return text_starts_with(name, TASK_PREFIX) ? NULL : name;
}

static void keep_arrays(struct state_dict *dict, const char *prefix)
{
    size_t kept = 0;

    for (size_t i = 0; i < dict->count; i++) {
        const struct named_array array = dict->arrays[i];
        const char *name = name_alone(array.name, prefix);

        if (name) {
            memmove(array.name, name, strlen(name) + 1);
            dict->arrays[kept++] = array;
        } else {
            named_array_release(&array);
        }
    }
    dict->count = kept;
}

static int keep_metadata(struct state_dict *dict, const char *prefix, struct error *error)
{
    json_t *all = dict->metadata;
    const char *key;
    json_t *value;
    int result = 0;

    dict->metadata = NULL;
    json_object_del(all, "tasks");
    json_object_foreach(all, key, value)
    {
        const char *name = name_alone(key, prefix);

        if (name && result == 0)
            result = state_dict_set_text(dict, name, json_string_value(value), error);
    }
    json_decref(all);
    return result;
}

/* Leaves the trunk and one head, as a run of that task alone would have them. */
static int keep_task(struct state_dict *dict, const char *task, const char *source,
                     struct error *error)
{
    const char *tasks = state_dict_text(dict, "tasks");
    char prefix[64];
    char key[80];

    snprintf(prefix, sizeof prefix, TASK_PREFIX "%.40s.", task);
    snprintf(key, sizeof key, "%smean", prefix);
    if (!tasks)
        return error_input(error, "%s has no tasks; leave out --task", source);
    if (!state_dict_text(dict, key))
        return error_input(error, "%s has no task '%.40s'; name one of %s", source, task, tasks);

    keep_arrays(dict, prefix);
    return keep_metadata(dict, prefix, error) < 0 ? -1
                                                  : state_dict_set_text(dict, "task", task, error);
}

/* Only a language model can be a folder. For any other, the error stays what it is. */
static int export_folder(const struct extract_options *options, const char *output,
                         double shard_bytes, struct extracted *extracted, struct error *error)
{
    struct state_dict dict = {0};
    struct error own;
    int result = -1;

    if (extract(&dict, options, extracted, &own) < 0)
        *error = own;
    else if (language_is_in(&dict))
        result = options->task
                     ? keep_task(&dict, options->task, options->path, error)
                     : language_export(&dict, extracted->checkpoint.text, output,
                                       shard_bytes > 0 ? shard_bytes : SHARD_BYTES, error);
    state_dict_clear(&dict);
    return result;
}

int export_weights(const struct extract_options *options, const char *output, double shard_bytes,
                   struct extracted *extracted, struct error *error)
{
    struct state_dict dict = {0};
    int result = check_output(output, error);

    if (result < 0 && !text_ends_with(output, SUFFIX))
        return export_folder(options, output, shard_bytes, extracted, error);
    if (result == 0 && shard_bytes > 0)
        result = error_input(error, "%s is one file; leave out --shard-gb, or export to a folder",
                             output);
    if (result == 0)
        result = extract(&dict, options, extracted, error);
    if (result == 0 && options->task)
        result = keep_task(&dict, options->task, options->path, error);
    if (result == 0)
        result = safetensors_write(&dict, output, error);
    state_dict_clear(&dict);
    return result;
}
