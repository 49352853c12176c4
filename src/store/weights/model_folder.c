#include "store/weights/model_folder.h"

#include "base/sizes.h"
#include "base/text.h"
#include "store/weights/safetensors.h"
#include "store/weights/torch/torch_file.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SHARD_ENDING "-of-%05d.safetensors"
#define SHARD_NAME "model-%05d" SHARD_ENDING
#define SHARD_PATTERN "model-?????[-]of-?????.safetensors"

#define INDEX_ENDING ".index.json"

/* In the order in which transformers looks for them. */
static const char *const usual_names[] = {MODEL_FOLDER_WEIGHTS, MODEL_FOLDER_INDEX,
                                          "pytorch_model.bin", "pytorch_model.bin.index.json"};

bool model_folder_of(const char *path, struct path *folder)
{
    struct error ignored;

    if (file_is_folder(path))
        return path_format(folder, &ignored, "%s", path) == 0;

    *folder = path_folder(path);
    for (size_t i = 0; i < COUNT_OF(usual_names); i++) {
        if (strcmp(path_name(path), usual_names[i]) == 0)
            return true;
    }
    return false;
}

static int read_single(struct state_dict *dict, const char *path, struct error *error)
{
    return torch_file_is_one(path) ? torch_file_read(dict, path, error)
                                   : safetensors_read(dict, path, error);
}

/* The metadata is the first shard's. */
static int read_shard(struct state_dict *dict, const char *folder, const char *name,
                      struct error *error)
{
    struct path path;

    return path_format(&path, error, "%s/%s", folder, name) < 0
               ? -1
               : read_single(dict, path.text, error);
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
                error_prepend(error,
                              "a shard that %s lists cannot be read: ", path_name(index_path));
        }
    }
    json_decref(read);
    json_decref(index);
    return result;
}

int model_folder_read_file(struct state_dict *dict, const char *path, struct error *error)
{
    return text_ends_with(path, INDEX_ENDING)
               ? read_shards(dict, path_folder(path).text, path, error)
               : read_single(dict, path, error);
}

int model_folder_read(struct state_dict *dict, const char *folder, struct path *file,
                      struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(usual_names); i++) {
        if (path_format(file, error, "%s/%s", folder, usual_names[i]) < 0)
            return -1;
        if (file_exists(file->text))
            return model_folder_read_file(dict, file->text, error) < 0 ? -1 : 1;
    }

    if (path_format(file, error, "%s/" MODEL_FOLDER_CONFIG, folder) < 0)
        return -1;
    if (!file_exists(file->text))
        return 0;
    return error_input(
        error,
        "%s has a " MODEL_FOLDER_CONFIG ", but no " MODEL_FOLDER_WEIGHTS
        " or pytorch_model.bin; download one of them too, or name the file of weights",
        folder);
}

/* One past the last array of the shard that begins with the `first`. */
static size_t end_of_shard(const struct state_dict *dict, size_t first, double shard_bytes)
{
    size_t bytes = array_form_bytes(&dict->arrays[first].form);

    while (++first < dict->count &&
           (double)(bytes += array_form_bytes(&dict->arrays[first].form)) <= shard_bytes)
        continue;
    return first;
}

static int write_shards(const struct state_dict *dict, const char *folder, double shard_bytes,
                        int shards, struct error *error)
{
    json_t *places = json_object();
    json_int_t total = 0;
    struct path path;
    int result = 0;

    for (size_t first = 0, number = 1; result == 0 && first < dict->count; number++) {
        const struct state_dict shard = {dict->arrays + first,
                                         end_of_shard(dict, first, shard_bytes) - first,
                                         .metadata = dict->metadata};

        if (path_format(&path, error, "%s/" SHARD_NAME, folder, (int)number, shards) < 0 ||
            safetensors_write(&shard, path.text, error) < 0)
            result = -1;
        for (size_t i = 0; i < shard.count; i++, first++) {
            json_object_set_new(places, shard.arrays[i].name, json_string(path_name(path.text)));
            total += (json_int_t)array_form_bytes(&shard.arrays[i].form);
        }
    }

    json_t *index =
        json_pack("{s:{s:I}, s:o}", "metadata", "total_size", total, "weight_map", places);
    if (result == 0 && (path_format(&path, error, "%s/" MODEL_FOLDER_INDEX, folder) < 0 ||
                        json_file_write(path.text, index, error) < 0))
        result = -1;
    json_decref(index);
    return result;
}

/* Visits the files of weights, except those of an export in that many shards. */
static int visit_others(const char *folder, int shards,
                        int (*visit)(const char *path, struct error *), struct error *error)
{
    DIR *listing = opendir(folder);
    struct path path;
    char ending[64];
    int count = 0;

    snprintf(ending, sizeof ending, SHARD_ENDING, shards);
    for (const struct dirent *entry; listing && count >= 0 && (entry = readdir(listing));) {
        const char *name = entry->d_name;

        if (strcmp(name, MODEL_FOLDER_WEIGHTS) == 0
                ? shards == 1
                : fnmatch(SHARD_PATTERN, name, 0) != 0 || text_ends_with(name, ending))
            continue;
        count++;
        if (path_format(&path, error, "%s/%s", folder, name) < 0 || visit(path.text, error) < 0)
            count = -1;
    }
    if (listing)
        closedir(listing);
    return count;
}

int model_folder_each_file(const char *folder, int (*visit)(const char *path, struct error *),
                           struct error *error)
{
    return visit_others(folder, 0, visit, error);
}

int model_folder_write(const struct state_dict *dict, const char *folder, double shard_bytes,
                       struct error *error)
{
    struct path path;
    int shards = 0;

    for (size_t first = 0; first < dict->count; first = end_of_shard(dict, first, shard_bytes))
        shards++;

    const bool is_written = path_format(&path, error, "%s/" MODEL_FOLDER_INDEX, folder) == 0 &&
                            file_remove(path.text, error) == 0 &&
                            path_format(&path, error, "%s/" MODEL_FOLDER_WEIGHTS, folder) == 0 &&
                            (shards > 1 ? write_shards(dict, folder, shard_bytes, shards, error)
                                        : safetensors_write(dict, path.text, error)) == 0;
    return is_written && visit_others(folder, MAX_OF(shards, 1), file_remove, error) >= 0 ? 0 : -1;
}
