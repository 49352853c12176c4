#include "store/weights/model_folder.h"

#include "base/memory.h"
#include "store/weights/safetensors.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_COMPANION_BYTES = 1000000000
};

const char *const model_folder_companions[] = {"tokenizer.json",
                                               "tokenizer_config.json",
                                               "tokenizer.model",
                                               "vocab.json",
                                               "merges.txt",
                                               "special_tokens_map.json",
                                               "added_tokens.json",
                                               "chat_template.jinja",
                                               "chat_template.json",
                                               "generation_config.json",
                                               NULL};

bool model_folder_of(const char *path, struct path *folder)
{
    struct error ignored;

    if (file_is_folder(path))
        return path_format(folder, &ignored, "%s", path) == 0;

    *folder = path_folder(path);
    return strcmp(path_name(path), MODEL_FOLDER_WEIGHTS) == 0 ||
           strcmp(path_name(path), MODEL_FOLDER_INDEX) == 0;
}

/* The metadata is the first shard's. */
static int read_shard(struct state_dict *dict, const char *folder, const char *name,
                      struct error *error)
{
    struct state_dict shard = {0};
    struct path path;
    const bool is_read = path_format(&path, error, "%s/%s", folder, name) == 0 &&
                         safetensors_read(&shard, path.text, error) == 0 &&
                         memory_reserve(&dict->arrays, &dict->capacity, dict->count + shard.count,
                                        sizeof *dict->arrays, error) == 0;

    for (; is_read && shard.count > 0; shard.count--)
        dict->arrays[dict->count++] = shard.arrays[shard.count - 1];
    if (!dict->metadata)
        dict->metadata = json_incref(shard.metadata);
    state_dict_clear(&shard);
    return is_read ? 0 : -1;
}

static int read_shards(struct state_dict *dict, const char *folder, const char *index_path,
                       struct error *error)
{
    json_t *index = json_file_read(index_path, error);
    json_t *places = json_object_get(index, "weight_map");
    json_t *read = json_object();
    int result = index ? 0 : -1;
    const char *tensor;
    json_t *file;

    if (index && json_object_size(places) == 0)
        result = error_input(error, "%s has no weight_map; download it again", index_path);
    json_object_foreach(places, tensor, file)
    {
        const char *name = json_string_value(file);

        if (result == 0 && !name)
            result = error_input(error, "%s names no file for %.200s; download it again",
                                 index_path, tensor);
        if (result == 0 && !json_object_get(read, name)) {
            json_object_set_new(read, name, json_true());
            if ((result = read_shard(dict, folder, name, error)) < 0)
                error_prepend(error, "a shard that " MODEL_FOLDER_INDEX " lists cannot be read: ");
        }
    }
    json_decref(read);
    json_decref(index);
    return result;
}

int model_folder_read(struct state_dict *dict, const char *folder, struct path *file,
                      struct error *error)
{
    if (path_format(file, error, "%s/" MODEL_FOLDER_WEIGHTS, folder) < 0)
        return -1;
    if (file_exists(file->text))
        return safetensors_read(dict, file->text, error) < 0 ? -1 : 1;

    if (path_format(file, error, "%s/" MODEL_FOLDER_INDEX, folder) < 0)
        return -1;
    if (file_exists(file->text))
        return read_shards(dict, folder, file->text, error) < 0 ? -1 : 1;

    if (path_format(file, error, "%s/" MODEL_FOLDER_CONFIG, folder) < 0)
        return -1;
    if (!file_exists(file->text))
        return 0;
    return error_input(error,
                       "%s has a " MODEL_FOLDER_CONFIG ", but no " MODEL_FOLDER_WEIGHTS
                       "; download that too or, if the weights are in pytorch_model.bin, load them "
                       "with from_pretrained() and write them with save_pretrained()",
                       folder);
}

int model_folder_copy(const char *from, const char *name, const char *to, struct error *error)
{
    struct path paths[2];
    size_t size;

    if (path_format(&paths[0], error, "%s/%s", from, name) < 0 ||
        path_format(&paths[1], error, "%s/%s", to, name) < 0)
        return -1;
    if (!file_exists(paths[0].text))
        return 0;

    char *bytes = file_read(paths[0].text, MAX_COMPANION_BYTES, &size, error);
    const bool is_copied = bytes && file_make_folder(to, error) == 0 &&
                           file_write(paths[1].text, bytes, size, error) == 0;

    free(bytes);
    return is_copied ? 1 : -1;
}
