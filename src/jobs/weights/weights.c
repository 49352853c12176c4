#include "jobs/weights/weights.h"

#include "base/log.h"
#include "jobs/weights/language.h"
#include "jobs/weights/match.h"
#include "jobs/weights/statistics.h"
#include "store/checkpoint/stored.h"
#include "store/run/folder.h"
#include "store/weights/extract.h"
#include "store/weights/model_folder.h"
#include "store/weights/safetensors.h"
#include "train/checkpointing/origin.h"

#include <stdlib.h>
#include <string.h>

/* Free, since the weights may move once the run has a checkpoint. jobs/train/identity.h refuses
 * others. */
const struct config_key weights_keys[] = {
    {.name = "model.weights",
     .type = CONFIG_PATH,
     .traits = CONFIG_FREE,
     .aliases = "pretrained init_from initial_checkpoint ckpt_path state_dict",
     .help = "A safetensors file or a Hugging Face folder, a checkpoint or a run's folder, for a "
             "new run to "
             "start from. A language model's gives model.name and the sizes too. On resume it may "
             "only name the same weights elsewhere."},
    {0},
};

/* A published model's folder stands for the weights in it. */
static int read_weights(struct state_dict *dict, struct path *file, const char *path,
                        struct error *error)
{
    const struct extract_options options = {.path = path};
    struct extracted extracted;
    struct folder folder;
    bool newer;

    if (folder_locate(&folder, path, error) < 0)
        return -1;

    const bool is_index = strcmp(path_name(path), MODEL_FOLDER_INDEX) == 0;
    const int found =
        folder_holds_run(&folder)
            ? 0
            : model_folder_read(dict, is_index ? path_folder(path).text : path, file, error);
    if (found != 0)
        return MIN_OF(found, 0);

    *file = folder.path;
    if (file_is_folder(path) || checkpoint_is_one(path, &newer))
        return extract(dict, &options, &extracted, error);
    return safetensors_read(dict, path, error);
}

static void compare_classes(const struct state_dict *dict, const struct resolved_run *task)
{
    const char *theirs = weights_metadata(dict, task, "class_names");
    const char *ours = data_class_names(task->data);

    if (theirs && ours && strcmp(theirs, ours) != 0)
        log_warning("the head is kept, as it has the right size, but its outputs had other names "
                    "than the data's");
}

static int apply_to_task(struct matched_weights *weights, const char *path,
                         const struct resolved_run *task, bool starts, struct error *error)
{
    const struct state_dict *dict = &weights->dict;
    bool new_head;

    if (match_weights(weights, path, task->model, task->task, &new_head, error) < 0 ||
        (starts && weights_bring_statistics(dict, path, task, new_head, error) < 0))
        return -1;

    if (starts && !new_head)
        compare_classes(dict, task);
    return 0;
}

/* The data is left as it is, unless the run `starts` from them. The caller destroys the weights,
 * even after a failure. */
static int open_weights(struct matched_weights **weights, const char *path,
                        const struct resolved_run *resolved, bool starts, struct error *error)
{
    struct matched_weights *own = *weights = memory_allocate(1, sizeof *own, error);
    struct path file;

    if (!own ||
        !(own->arrays =
              memory_allocate((size_t)resolved->model->tensor_count, sizeof *own->arrays, error)) ||
        read_weights(&own->dict, &file, path, error) < 0 ||
        language_prepare(&own->dict, file.text, resolved, error) < 0)
        return -1;

    for (int i = 0; i < resolved->task_count; i++) {
        if (apply_to_task(own, file.text, resolved_task(resolved, i), starts, error) < 0)
            return -1;
    }
    return 0;
}

int weights_load(struct matched_weights **weights, const struct resolved_run *resolved,
                 struct error *error)
{
    const char *path = config_text(resolved->config, "model.weights");

    if (!path)
        return 0;
    if (open_weights(weights, path, resolved, true, error) < 0) {
        error_prepend(error, "model.weights: ");
        return -1;
    }

    log_note("starting from the weights in %s", path);
    return 0;
}

int weights_hash(char hash[HEADER_HASH_BYTES], const char *path,
                 const struct resolved_run *resolved, struct error *error)
{
    const struct model *model = resolved->model;
    struct matched_weights *weights = NULL;
    float *values = memory_allocate(stored_largest_tensor(model), sizeof *values, error);
    int result = values ? open_weights(&weights, path, resolved, false, error) : -1;
    uint64_t sum = 0;

    for (int i = 0; result >= 0 && i < model->tensor_count; i++) {
        result = matched_weights_read(weights, model, i, values, error);
        if (result == 0 && resolved->import && !resolved->import->file)
            memset(values, 0, model->tensors[i].count * sizeof *values);
        else if (result == 0)
            result = resolved_initialise(resolved, i, values, error);
        sum += origin_hash_tensor(&model->tensors[i], values);
    }
    if (result >= 0)
        origin_spell_hash(hash, sum);
    matched_weights_destroy(weights);
    free(values);
    return MIN_OF(result, 0);
}
