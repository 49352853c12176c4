#include "store/weights/companions.h"

#include "base/sizes.h"
#include "base/text.h"
#include "store/weights/model_folder.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#define RECORD "stint-export.json"

enum {
    MAX_COMPANION_BYTES = 1000000000
};

static const char *const usual_names[] = {
    "tokenizer.json",     "tokenizer_config.json",   "tokenizer.model",   "vocab.json",
    "merges.txt",         "special_tokens_map.json", "added_tokens.json", "chat_template.jinja",
    "chat_template.json", "generation_config.json"};

static int add_file(json_t *files, const char *folder, const char *name, struct error *error)
{
    struct path path;
    size_t size;

    if (path_format(&path, error, "%s/%s", folder, name) < 0)
        return -1;
    if (!file_exists(path.text))
        return 0;

    char *bytes = file_read(path.text, MAX_COMPANION_BYTES, &size, error);
    int result = bytes ? 0 : -1;

    if (bytes && json_object_set_new(files, name, json_stringn_nocheck(bytes, size)) < 0)
        result = error_failure(error, "cannot read %s: out of memory, or a name that is not UTF-8",
                               path.text);
    free(bytes);
    return result;
}

static int add_templates(json_t *files, const char *folder, struct error *error)
{
    struct path path;
    int result = path_format(&path, error, "%s/" MODEL_FOLDER_TEMPLATES, folder);
    DIR *listing = result == 0 ? opendir(path.text) : NULL;

    for (const struct dirent *entry; listing && result == 0 && (entry = readdir(listing));) {
        if (text_ends_with(entry->d_name, ".jinja") &&
            (path_format(&path, error, MODEL_FOLDER_TEMPLATES "/%s", entry->d_name) < 0 ||
             add_file(files, folder, path.text, error) < 0))
            result = -1;
    }
    if (listing)
        closedir(listing);
    return result;
}

json_t *companions_read(const char *folder, bool with_config, struct error *error)
{
    json_t *files = json_object();

    if (!folder)
        return files;

    int result = add_templates(files, folder, error);
    for (size_t i = 0; result == 0 && i < COUNT_OF(usual_names); i++)
        result = add_file(files, folder, usual_names[i], error);
    if (result == 0 && (!with_config || add_file(files, folder, MODEL_FOLDER_CONFIG, error) == 0))
        return files;
    json_decref(files);
    return NULL;
}

int companions_write(const char *folder, json_t *files, struct error *error)
{
    struct path path;
    const char *name;
    json_t *bytes;

    json_object_foreach(files, name, bytes)
    {
        if (path_format(&path, error, "%s/%s", folder, name) < 0 ||
            file_make_folder(path_folder(path.text).text, error) < 0 ||
            file_write(path.text, json_string_value(bytes), json_string_length(bytes), error) < 0)
            return -1;
    }
    return 0;
}

int companions_remove(const char *folder, json_t *files, struct error *error)
{
    struct path path;
    const char *name;
    json_t *bytes;

    json_object_foreach(files, name, bytes)
    {
        if (path_format(&path, error, "%s/%s", folder, name) < 0 ||
            file_remove(path.text, error) < 0)
            return -1;
        if (text_starts_with(name, MODEL_FOLDER_TEMPLATES))
            rmdir(path_folder(path.text).text); /* which leaves one that is not empty */
    }
    return 0;
}

static json_t *checksum_of(const json_t *bytes)
{
    return json_sprintf("%016" PRIx64,
                        XXH3_64bits(json_string_value(bytes), json_string_length(bytes)));
}

int companions_record(const char *folder, json_t *files, struct error *error)
{
    struct path path;
    const char *name;
    json_t *bytes;

    if (path_format(&path, error, "%s/" RECORD, folder) < 0)
        return -1;

    json_t *checksums = json_object();
    json_t *record =
        json_pack("{ss si so}", "format", "stint-export", "version", 1, "xxh3", checksums);

    json_object_foreach(files, name, bytes)
    {
        json_object_set_new(checksums, name, checksum_of(bytes));
    }

    const int result = json_file_write(path.text, record, error);
    json_decref(record);
    return result;
}

json_t *companions_recorded(const char *folder, json_t *files, struct error *error)
{
    struct path path;
    const char *name;
    json_t *bytes;

    if (path_format(&path, error, "%s/" RECORD, folder) < 0)
        return NULL;

    json_t *record = file_exists(path.text) ? json_file_read(path.text, error) : json_object();
    if (!record)
        return NULL;

    json_t *recorded = json_object();
    json_object_foreach(files, name, bytes)
    {
        json_t *checksum = checksum_of(bytes);

        if (json_equal(checksum, json_object_get(json_object_get(record, "xxh3"), name)))
            json_object_set(recorded, name, bytes);
        json_decref(checksum);
    }
    json_decref(record);
    return recorded;
}
