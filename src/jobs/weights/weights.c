#include "jobs/weights/weights.h"

#include "base/log.h"
#include "data/read/classes.h"
#include "jobs/weights/language.h"
#include "jobs/weights/match.h"
#include "jobs/weights/statistics.h"
#include "store/checkpoint/stored.h"
#include "store/run/folder.h"
#include "store/weights/extract.h"
#include "store/weights/model_folder.h"
#include "store/weights/positions.h"
#include "store/weights/renaming.h"
#include "store/weights/torch/torch_file.h"
#include "store/weights/vision_config.h"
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
     .help = "Weights for a new run to start from: a Hugging Face folder, a safetensors, .pth or "
             ".bin file, a checkpoint, or a run's folder. A folder gives model.name and the sizes "
             "too. On resume it may only name the same weights elsewhere."},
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

    const int found = folder_holds_run(&folder) ? 0 : model_folder_read(dict, path, file, error);
    if (found != 0)
        return MIN_OF(found, 0);

    *file = folder.path;
    if (file_is_folder(path) || checkpoint_is_one(path, &newer))
        return extract(dict, &options, &extracted, error);
    return model_folder_read_file(dict, path, error);
}

static void compare_classes(const struct state_dict *dict, const struct resolved_run *task)
{
    const char *theirs = weights_metadata(dict, task, "class_names");
    const char *ours = data_class_names(task->data);

    if (theirs && ours && strcmp(theirs, ours) != 0)
        log_warning("the head is kept, as it has the right size, but its outputs had other names "
                    "than the data's");
}

/* A table's features follow from its training rows, so the same column may give others here. */
static int check_features(const struct state_dict *dict, const char *path,
                          const struct resolved_run *task, struct error *error)
{
    const char *table = weights_metadata(dict, task, "table");
    json_t *theirs = classes_parse(weights_metadata(dict, task, "column_names"));
    json_t *ours = classes_parse(data_column_names(task->data));
    struct column_types rules = {0};
    int result = table && ours ? column_types_parse(&rules, table, error) : 0;
    const bool compares = !column_types_are_plain(&rules);

    for (size_t i = 0; result == 0 && compares && i < json_array_size(ours); i++) {
        const char *was = json_string_value(json_array_get(theirs, i));
        const char *is = json_string_value(json_array_get(ours, i));

        if (was && is && strcmp(was, is) != 0)
            result = error_input(error,
                                 "%s has '%.100s' as its input %zu, where this table gives "
                                 "'%.100s'; train on a table with the same columns and categories, "
                                 "or remove model.weights",
                                 path, was, i + 1, is);
    }
    column_types_clear(&rules);
    json_decref(theirs);
    json_decref(ours);
    return result;
}

static int apply_to_task(struct matched_weights *weights, const char *path,
                         const struct resolved_run *task, json_t *lists, struct error *error)
{
    const struct state_dict *dict = &weights->dict;
    bool new_head;

    if ((lists && check_features(dict, path, task, error) < 0) ||
        match_weights(weights, path, task->model, task->task, &new_head, lists, error) < 0 ||
        (lists && weights_bring_statistics(dict, path, task, new_head, error) < 0))
        return -1;

    if (lists && !new_head)
        compare_classes(dict, task);
    return 0;
}

/* What was done to the weights before they were matched. */
struct adaptation {
    const char *library; /* whose names they had, or NULL */
    int resized;
    struct positions_change positions;
};

/* Of the pictures that the weights were made for. Leaves them if nothing says. */
static void find_sides(int64_t sides[2], const struct state_dict *dict, const char *file,
                       const struct resolved_run *task)
{
    json_t *shape = json_loads(weights_metadata(dict, task, "input_shape"), 0, NULL);
    json_t *config = NULL;
    struct error ignored;
    struct path folder;
    struct path path;

    if (shape)
        config = json_pack("{so}", "image_size", shape);
    else if (model_folder_of(file, &folder) &&
             path_format(&path, &ignored, "%s/" MODEL_FOLDER_CONFIG, folder.text) == 0)
        config = json_file_read(path.text, &ignored);
    vision_config_size(config, sides);
    json_decref(config);
}

/* Tasks share the trunk, so the first stands for all. */
static int adapt(struct adaptation *adaptation, struct state_dict *dict, const char *file,
                 const struct resolved_run *task, struct error *error)
{
    const enum positions_way way =
        renaming_has_transformers_vit(dict) ? POSITIONS_AS_TRANSFORMERS : POSITIONS_AS_TIMM;
    int64_t sides[2] = {0};

    if (renaming_apply(dict, task->model, &adaptation->library, error) < 0)
        return -1;
    find_sides(sides, dict, file, task);
    adaptation->resized =
        positions_resize(dict, task->model, sides, way, &adaptation->positions, error);
    return MIN_OF(adaptation->resized, 0);
}

static void note_adaptation(const struct adaptation *adaptation, const struct state_dict *dict,
                            const char *file, const struct resolved_run *resolved)
{
    const struct positions_change *positions = &adaptation->positions;

    if (state_dict_text(dict, TORCH_FILE_PLACE))
        log_note("%s: the weights are those under %s", file,
                 state_dict_text(dict, TORCH_FILE_PLACE));
    if (adaptation->library && !config_has(resolved->config, "model.name"))
        log_warning("%s is a model from %s, and its tensors are renamed for yours; stint cannot "
                    "tell whether the two have the same strides, heads, activations and epsilons",
                    file, adaptation->library);
    if (adaptation->resized)
        log_note("the position embedding is resized from %dx%d patches to %dx%d",
                 positions->from[0], positions->from[1], positions->to[0], positions->to[1]);
}

/* With `lists`, as match_weights() takes them, the run starts from the weights; without, the data
 * is left as it is. The caller destroys the weights, even after a failure. */
static int open_weights(struct matched_weights **weights, const char *path,
                        const struct resolved_run *resolved, json_t *lists, struct error *error)
{
    struct matched_weights *own = *weights = memory_allocate(1, sizeof *own, error);
    struct adaptation adaptation;
    struct path file;

    if (!own ||
        !(own->arrays =
              memory_allocate((size_t)resolved->model->tensor_count, sizeof *own->arrays, error)) ||
        read_weights(&own->dict, &file, path, error) < 0 ||
        adapt(&adaptation, &own->dict, file.text, resolved_task(resolved, 0), error) < 0 ||
        language_prepare(&own->dict, file.text, resolved, error) < 0)
        return -1;

    for (int i = 0; i < resolved->task_count; i++) {
        if (apply_to_task(own, file.text, resolved_task(resolved, i), lists, error) < 0)
            return -1;
    }
    if (lists)
        note_adaptation(&adaptation, &own->dict, file.text, resolved);
    return 0;
}

int weights_load(struct matched_weights **weights, const struct resolved_run *resolved,
                 struct error *error)
{
    const char *path = config_text(resolved->config, "model.weights");

    if (!path)
        return 0;

    json_t *lists = json_array();
    const int result = open_weights(weights, path, resolved, lists, error);

    if (result < 0)
        error_prepend(error, "model.weights: ");
    else
        log_note("starting from the weights in %s", path);
    for (size_t i = 0; result == 0 && i < json_array_size(lists); i++)
        log_note("%s", json_string_value(json_array_get(lists, i)));
    json_decref(lists);
    return result;
}

int weights_hash(char hash[HEADER_HASH_BYTES], const char *path,
                 const struct resolved_run *resolved, struct error *error)
{
    const struct model *model = resolved->model;
    struct matched_weights *weights = NULL;
    float *values = memory_allocate(stored_largest_tensor(model), sizeof *values, error);
    int result = values ? open_weights(&weights, path, resolved, NULL, error) : -1;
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
