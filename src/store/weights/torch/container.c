#include "store/weights/torch/container.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAGIC_NUMBER 0xa86a20f9469cfc6cU /* its lowest 64 bits */
#define ZIP_START "PK\3\4"

enum {
    MAX_PICKLE_BYTES = 1 << 30, /* in a zip archive, from which it is read into memory */
    TAR_BLOCK = 512,
    TAR_SIZE_AT = 124,
    TAR_MAGIC_AT = 257,
    TAR_MAX_MEMBERS = 16
};

static bool is_pickle(const char *start)
{
    return start[0] == '\x80' && start[1] >= 2 && start[1] <= 5;
}

bool container_begins(const char start[static CONTAINER_START_BYTES])
{
    /* A safetensors file begins with a length, which may look like any of these. */
    if (!start[5] && !start[6] && !start[7] && start[8] == '{')
        return false;
    return is_pickle(start) || text_starts_with(start, ZIP_START) ||
           text_starts_with(start + TAR_MAGIC_AT, "ustar");
}

static struct phrase key_of(const struct pickle_value *key)
{
    struct phrase phrase;

    if (key->kind == PICKLE_INTEGER)
        snprintf(phrase.text, sizeof phrase.text, "%" PRId64, key->integer);
    else
        snprintf(phrase.text, sizeof phrase.text, "%s", key->text);
    return phrase;
}

int64_t container_find(const json_t *keys, const struct pickle_value *key)
{
    const json_t *index = json_object_get(keys, key_of(key).text);

    return index ? json_integer_value(index) : -1;
}

const struct stored_type *container_type(enum stored_naming naming,
                                         const struct pickle_value *global, struct error *error)
{
    const char *dot = strrchr(global->text, '.');
    const struct stored_type *type = dot ? stored_type_named(naming, dot + 1) : NULL;

    if (!type)
        error_describe(error, STINT_BAD_INPUT,
                       "has values of the type %.80s; save the weights as float32, float16, "
                       "bfloat16 or float64",
                       global->text);
    return type;
}

static int add_storage(struct container *container, const char *key, struct storage storage,
                       struct error *error)
{
    if (memory_reserve(&container->storages, &container->storage_capacity,
                       container->storage_count + 1, sizeof storage, error) < 0)
        return -1;
    json_object_set_new_nocheck(container->storage_keys, key,
                                json_integer((json_int_t)container->storage_count));
    container->storages[container->storage_count++] = storage;
    return 0;
}

static int refuse_truncated(struct error *error)
{
    return error_input(error, "is truncated; download or copy it again");
}

/* Without `bytes`, it reads only for the checksum's sake. */
static bool read_from_zip(zip_file_t *member, char *bytes, uint64_t size)
{
    char scratch[1 << 16];
    int64_t got = 1;

    for (uint64_t done = 0; got > 0 && done < size; done += (uint64_t)got)
        got =
            zip_fread(member, bytes ? bytes + done : scratch, MIN_OF(size - done, sizeof scratch));
    return got > 0;
}

/* libzip compares the checksum once a read goes past the end. */
static int read_member(zip_t *zip, struct storage *storage, uint64_t offset, void *bytes,
                       size_t size, struct error *error)
{
    zip_file_t *member = zip_fopen_index(zip, storage->place, 0);
    bool is_sound = member != NULL;

    if (is_sound && storage->is_verified)
        is_sound =
            zip_fseek(member, (int64_t)offset, SEEK_SET) == 0 && read_from_zip(member, bytes, size);
    else if (is_sound)
        is_sound = read_from_zip(member, NULL, offset) && read_from_zip(member, bytes, size) &&
                   read_from_zip(member, NULL, storage->bytes - offset - size) &&
                   zip_fread(member, &(char){0}, 1) == 0;

    if (!is_sound)
        (void)pickle_damaged(error, "%.200s cannot be read (%s)",
                             zip_get_name(zip, storage->place, 0),
                             member ? zip_file_strerror(member) : zip_strerror(zip));
    if (member)
        zip_fclose(member);
    storage->is_verified |= is_sound;
    return is_sound ? 0 : -1;
}

int container_read(struct container *container, size_t storage, uint64_t offset, void *bytes,
                   size_t size, struct error *error)
{
    struct storage *own = &container->storages[storage];

    if (container->zip)
        return read_member(container->zip, own, offset, bytes, size, error);
    if (file_read_range(fileno(container->stream), own->place + offset, bytes, size) != 0)
        return error_input(error, "cannot be read, or changed meanwhile: %m; try again");
    return 0;
}

static int describe_member(const struct container *container, uint64_t index,
                           struct storage *storage, struct error *error)
{
    zip_stat_t status;

    if (zip_stat_index(container->zip, index, 0, &status) < 0)
        return pickle_damaged(error, "%s", zip_strerror(container->zip));
    if (status.comp_method != ZIP_CM_STORE)
        return error_input(error, "has been compressed since torch.save() wrote it; use the "
                                  "original, or repack it with 'zip -0'");
    if (status.size != status.comp_size || status.size > container->size)
        return pickle_damaged(error, "%.200s has an impossible size", status.name);

    /* PyTorch can be told to write no checksums. */
    *storage = (struct storage){NULL, index, status.size, .is_verified = status.crc == 0};
    return 0;
}

static int read_zipped_pickle(struct container *container, struct storage *member,
                              struct error *error)
{
    if (member->bytes == 0 || member->bytes > MAX_PICKLE_BYTES)
        return error_input(error,
                           "has a pickle of %s, and the limit is 1 GiB; save the model's "
                           "state_dict() alone",
                           text_bytes((double)member->bytes).text);

    char *bytes = memory_allocate(member->bytes, 1, error);
    if (bytes && read_member(container->zip, member, 0, bytes, member->bytes, error) == 0) {
        FILE *stream = fmemopen(bytes, member->bytes, "rb");

        if (stream) {
            container->root = pickle_read(&container->pickles, stream, error);
            fclose(stream);
        } else {
            error_describe(error, STINT_FAILED, "cannot be read: %m");
        }
    }
    free(bytes);
    return container->root ? 0 : -1;
}

static int refuse_big_endian(struct error *error)
{
    return error_input(error, "is from a big-endian machine; load and save it on this one");
}

static int check_byte_order(const struct container *container, uint64_t index, struct error *error)
{
    struct storage member;
    char first = 'l';

    if (describe_member(container, index, &member, error) < 0 ||
        read_member(container->zip, &member, 0, &first, MIN_OF(member.bytes, 1), error) < 0)
        return -1;
    return first == 'l' ? 0 : refuse_big_endian(error);
}

/* All members lie in one folder, of any name. */
static int take_member(struct container *container, uint64_t index, struct error *error)
{
    const char *name = zip_get_name(container->zip, index, 0);
    const char *slash = name ? strchr(name, '/') : NULL;
    struct storage member;

    name = slash ? slash + 1 : "";
    if (strcmp(name, "archive_format") == 0)
        return error_input(error, "is a whole exported model; name it as model.file");
    if (strcmp(name, "constants.pkl") == 0)
        return error_input(error, "is TorchScript; save its weights with "
                                  "torch.save(torch.jit.load(path).state_dict(), 'model.pth')");
    if (strcmp(name, "byteorder") == 0)
        return check_byte_order(container, index, error);
    if (strcmp(name, "data.pkl") == 0 && !container->root)
        return describe_member(container, index, &member, error) < 0
                   ? -1
                   : read_zipped_pickle(container, &member, error);
    if (!text_starts_with(name, "data/"))
        return 0;
    return describe_member(container, index, &member, error) < 0
               ? -1
               : add_storage(container, name + strlen("data/"), member, error);
}

static int open_zip(struct container *container, struct error *error)
{
    const int descriptor = fcntl(fileno(container->stream), F_DUPFD_CLOEXEC, 0);

    if (descriptor < 0)
        return error_failure(error, "cannot be kept open: %m");
    if (!(container->zip = zip_fdopen(descriptor, 0, &(int){0}))) {
        close(descriptor);
        return error_input(error, "is a zip archive that is truncated or damaged; download or copy "
                                  "it again");
    }

    for (int64_t i = 0; i < zip_get_num_entries(container->zip, 0); i++) {
        if (take_member(container, (uint64_t)i, error) < 0)
            return -1;
    }
    return container->root ? 0
                           : error_input(error, "is a zip archive, but not one from torch.save(); "
                                                "if the weights are inside, unzip it");
}

static const struct pickle_value *next_pickle(struct container *container, struct error *error)
{
    return pickle_read(&container->pickles, container->stream, error);
}

static int read_integers(const struct container *container, int64_t *values, int64_t count,
                         struct error *error)
{
    return fread(values, sizeof *values, (size_t)count, container->stream) == (size_t)count
               ? 0
               : refuse_truncated(error);
}

/* Outside a zip archive, a storage is its number of values and then those. */
static int pass_storage(struct container *container, const struct pickle_value *key,
                        const struct pickle_value *class, struct error *error)
{
    const struct stored_type *type = container_type(NAMING_STORAGE, class, error);
    int64_t count;

    if (!type || read_integers(container, &count, 1, error) < 0)
        return -1;

    const uint64_t place = (uint64_t)ftello(container->stream);
    if (place > container->size || (uint64_t)count > (container->size - place) / type->bytes)
        return refuse_truncated(error);

    const struct storage storage = {type, place, (uint64_t)count * type->bytes};
    fseeko(container->stream, (off_t)storage.bytes, SEEK_CUR);
    return add_storage(container, key_of(key).text, storage, error);
}

/* Only the ids in the pickle say how large the values of each storage are. */
static int pass_storages(struct container *container, const struct pickle_value *keys,
                         struct error *error)
{
    const struct pickle_value **classes = memory_allocate(keys->count, sizeof(void *), error);
    json_t *places = json_object();
    int result = classes ? 0 : -1;

    for (size_t i = 0; i < keys->count; i++)
        json_object_set_new_nocheck(places, key_of(keys->items[i]).text,
                                    json_integer((json_int_t)i));
    for (const struct pickle_value *value = container->pickles.latest; classes && value;
         value = value->earlier) {
        const int64_t place = value->kind == PICKLE_PERSISTENT
                                  ? container_find(places, pickle_item(value->arguments, 2))
                                  : -1;

        if (place >= 0)
            classes[place] = pickle_item(value->arguments, 1);
    }
    for (size_t i = 0; result == 0 && i < keys->count; i++)
        result = classes[i] ? pass_storage(container, keys->items[i], classes[i], error)
                            : pickle_damaged(error, "it lists a storage that no tensor has");
    json_decref(places);
    free(classes);
    return result;
}

/* Five pickles: a magic number, a version, the machine, the object, and the storages' keys. */
static int open_sequence(struct container *container, struct error *error)
{
    const struct pickle_value *value = next_pickle(container, error);

    if (value && (uint64_t)value->integer != MAGIC_NUMBER)
        return error_input(error, "is a pickle, but not one from torch.save(); write the weights "
                                  "with torch.save(model.state_dict(), 'model.pth')");
    if (!value || !next_pickle(container, error) || !(value = next_pickle(container, error)))
        return -1;
    for (size_t i = 0; i < value->count; i += 2) {
        if (strcmp(value->items[i]->text, "little_endian") == 0 &&
            !pickle_item(value, i + 1)->integer)
            return refuse_big_endian(error);
    }
    if (!(container->root = next_pickle(container, error)) ||
        !(value = next_pickle(container, error)))
        return -1;
    return pass_storages(container, value, error);
}

static int seek_in_tar(const struct container *container, const char *name, struct error *error)
{
    char header[TAR_BLOCK + 1] = "";
    uint64_t place = 0;

    for (int i = 0; i < TAR_MAX_MEMBERS; i++) {
        if (place >= container->size || fseeko(container->stream, (off_t)place, SEEK_SET) != 0 ||
            fread(header, 1, TAR_BLOCK, container->stream) != TAR_BLOCK)
            return refuse_truncated(error);
        if (strcmp(header, name) == 0)
            return 0;
        if (!header[0])
            break;

        const uint64_t size = strtoull(header + TAR_SIZE_AT, NULL, 8);
        place += TAR_BLOCK + ROUND_UP(MIN_OF(size, container->size), TAR_BLOCK);
    }
    return error_input(error, "is a tar archive, but not one from torch.save(); if the weights are "
                              "inside, unpack it");
}

/* A storage that is part of another: its key, the other's, an offset and a count. */
static int add_part(struct container *container, const struct pickle_value *part,
                    struct error *error)
{
    const int64_t index = container_find(container->storage_keys, pickle_item(part, 1));
    const uint64_t offset = (uint64_t)pickle_item(part, 2)->integer;
    const uint64_t count = (uint64_t)pickle_item(part, 3)->integer;

    if (index < 0)
        return pickle_damaged(error, "it lacks a storage");

    struct storage storage = container->storages[index];
    const uint64_t whole = storage.bytes / storage.type->bytes;
    if (offset > whole || count > whole - offset)
        return pickle_damaged(error, "a storage reaches beyond the one that it is part of");

    storage.place += offset * storage.type->bytes;
    storage.bytes = count * storage.type->bytes;
    return add_storage(container, key_of(pickle_item(part, 0)).text, storage, error);
}

static int read_tar_storage(struct container *container, const struct pickle_value *about,
                            struct error *error)
{
    return pass_storage(container, pickle_item(about, 0), pickle_item(about, 2), error);
}

static int read_tar_tensor(struct container *container, const struct pickle_value *about,
                           struct error *error)
{
    const int64_t storage = container_find(container->storage_keys, pickle_item(about, 1));
    struct storage_view view = {0};

    if (read_integers(container, &view.rank, 1, error) < 0)
        return -1;

    view.rank &= UINT32_MAX; /* the other four bytes are padding */
    if (storage < 0 || view.rank > STATE_DICT_MAX_RANK)
        return pickle_damaged(error, "a tensor has no storage, or more than 8 axes");

    view.storage = (size_t)storage;
    view.type = container->storages[storage].type;
    if (read_integers(container, view.extents, view.rank, error) < 0 ||
        read_integers(container, view.strides, view.rank, error) < 0 ||
        read_integers(container, &view.offset, 1, error) < 0 ||
        memory_reserve(&container->views, &container->view_capacity, container->view_count + 1,
                       sizeof view, error) < 0)
        return -1;

    json_object_set_new_nocheck(container->view_keys, key_of(pickle_item(about, 0)).text,
                                json_integer((json_int_t)container->view_count));
    container->views[container->view_count++] = view;
    return 0;
}

/* A count, and then for each a pickle and what `read` takes. */
static int read_tar_list(struct container *container, const char *name,
                         int (*read)(struct container *, const struct pickle_value *,
                                     struct error *),
                         struct error *error)
{
    const struct pickle_value *count =
        seek_in_tar(container, name, error) < 0 ? NULL : next_pickle(container, error);

    for (int64_t i = 0; count && i < count->integer; i++) {
        const struct pickle_value *about = next_pickle(container, error);

        if (!about || read(container, about, error) < 0)
            return -1;
    }
    return count ? 0 : -1;
}

static int open_tar(struct container *container, struct error *error)
{
    const struct pickle_value *parts =
        read_tar_list(container, "storages", read_tar_storage, error) < 0
            ? NULL
            : next_pickle(container, error);

    for (size_t i = 0; parts && i < parts->count; i++) {
        if (add_part(container, parts->items[i], error) < 0)
            return -1;
    }
    if (!parts || read_tar_list(container, "tensors", read_tar_tensor, error) < 0 ||
        seek_in_tar(container, "pickle", error) < 0)
        return -1;
    container->root = next_pickle(container, error);
    return container->root ? 0 : -1;
}

int container_open(struct container *container, const char *path, struct error *error)
{
    char start[8] = "";

    container->storage_keys = json_object();
    container->view_keys = json_object();
    container->stream = fopen(path, "rbe");
    if (!container->stream || fseeko(container->stream, 0, SEEK_END) != 0)
        return error_input(error, "cannot be read: %m");

    container->size = (uint64_t)ftello(container->stream);
    if (file_read_range(fileno(container->stream), 0, start, strlen(ZIP_START)) != 0)
        return refuse_truncated(error);
    if (text_starts_with(start, ZIP_START))
        return open_zip(container, error);

    fseeko(container->stream, 0, SEEK_SET);
    return is_pickle(start) ? open_sequence(container, error) : open_tar(container, error);
}

void container_release(struct container *container)
{
    if (container->zip)
        zip_discard(container->zip);
    if (container->stream)
        fclose(container->stream);
    pickles_clear(&container->pickles);
    json_decref(container->storage_keys);
    json_decref(container->view_keys);
    free(container->storages);
    free(container->views);
}
