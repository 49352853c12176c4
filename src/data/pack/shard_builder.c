#include "data/pack/shard_builder.h"

#include "base/h5_text.h"
#include "base/memory.h"
#include "data/pack/checksum.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void shard_builder_clear(struct shard_builder *builder)
{
    free(builder->inputs.bytes);
    free(builder->outputs.bytes);
    free(builder->offsets.bytes);
    for (int tag = 0; tag < TAG_COUNT; tag++)
        names_clear(&builder->tags[tag]);
    *builder = (struct shard_builder){.source = builder->source, .targets = builder->targets};
}

static int append(struct shard_buffer *buffer, const void *bytes, size_t size, struct error *error)
{
    if (memory_reserve(&buffer->bytes, &buffer->capacity, buffer->size + size, 1, error) < 0)
        return -1;

    memcpy(buffer->bytes + buffer->size, bytes, size);
    buffer->size += size;
    return 0;
}

static int append_offset(struct shard_builder *builder, struct error *error)
{
    const int64_t offset = (int64_t)builder->inputs.size;

    return append(&builder->offsets, &offset, sizeof offset, error);
}

static int add_picture(struct shard_builder *builder, const struct source_sample *sample,
                       struct error *error)
{
    const bool alike = builder->samples == 0 || (sample->extents[0] == builder->height &&
                                                 sample->extents[1] == builder->width);

    builder->height = alike ? sample->extents[0] : 0;
    builder->width = alike ? sample->extents[1] : 0;
    return append_offset(builder, error);
}

int shard_builder_add(struct shard_builder *builder, const struct source_sample *sample,
                      const void *target, struct error *error)
{
    if (builder->source->encoding == INPUT_ENCODED && add_picture(builder, sample, error) < 0)
        return -1;
    if (append(&builder->inputs, sample->input, sample->size, error) < 0 ||
        append(&builder->outputs, target, labelling_bytes(builder->targets), error) < 0)
        return -1;

    /* A name may be a file's, and must keep its bytes. */
    const char *name = sample->tags[TAG_NAME];
    const char *group = sample->tags[TAG_GROUP];
    if ((name && names_add(&builder->tags[TAG_NAME], name, error) < 0) ||
        (group && names_add_normalized(&builder->tags[TAG_GROUP], group, error) < 0))
        return -1;
    builder->samples++;
    return 0;
}

static int write_dataset(hid_t file, const char *name, hid_t type, int rank, const hsize_t *extents,
                         const void *values, struct error *error)
{
    if (h5_write(file, name, type, rank, extents, values, error) < 0)
        return -1;
    return checksum_attach(file, name, error);
}

static int write_names(hid_t file, const char *name, const struct name_list *names,
                       struct error *error)
{
    if (names->count == 0)
        return 0;
    if (h5_write_texts(file, name, (const char *const *)names->items, names->count, error) < 0)
        return -1;
    return checksum_attach(file, name, error);
}

static int write_pictures(hid_t file, struct shard_builder *builder, int64_t channels,
                          struct error *error)
{
    const hsize_t bytes = builder->inputs.size;
    const hsize_t offsets = builder->samples + 1;

    if (builder->height > 0 && (h5_set_integer(file, "height", builder->height, error) < 0 ||
                                h5_set_integer(file, "width", builder->width, error) < 0))
        return -1;

    if (append_offset(builder, error) < 0 ||
        h5_set_integer(file, "channels", channels, error) < 0 ||
        write_dataset(file, "encoded", H5T_NATIVE_UINT8, 1, &bytes, builder->inputs.bytes, error) <
            0)
        return -1;
    return write_dataset(file, "offsets", H5T_NATIVE_INT64, 1, &offsets, builder->offsets.bytes,
                         error);
}

static int write_inputs(hid_t file, const struct shard_builder *builder, struct error *error)
{
    const struct source *source = builder->source;
    const hid_t type = source->encoding == INPUT_BYTES    ? H5T_NATIVE_UINT8
                       : source->encoding == INPUT_FLOATS ? H5T_NATIVE_FLOAT
                                                          : H5T_NATIVE_DOUBLE;
    const hsize_t extents[] = {builder->samples, source->extents[0], source->extents[1],
                               source->extents[2]};

    return write_dataset(file, "x", type, source->rank + 1, extents, builder->inputs.bytes, error);
}

static int write_targets(hid_t file, const struct shard_builder *builder, struct error *error)
{
    const struct labelling *targets = builder->targets;
    const hsize_t extents[] = {builder->samples, targets->outputs};

    if (h5_set_text(file, "target", target_kind_names[targets->kind], error) < 0 ||
        write_names(file, "class_names", &targets->names, error) < 0)
        return -1;
    if (targets->kind != TARGET_CLASS)
        return write_dataset(file, "y",
                             targets->needs_doubles ? H5T_NATIVE_DOUBLE : H5T_NATIVE_FLOAT, 2,
                             extents, builder->outputs.bytes, error);
    if (h5_set_integer(file, "classes", targets->outputs, error) < 0)
        return -1;
    return write_dataset(file, "y", H5T_NATIVE_INT64, 1, extents, builder->outputs.bytes, error);
}

/* The JSON of a table's columns, unless all are plain numbers. The caller frees it. */
static int describe_table(const struct source *source, char **text, struct error *error)
{
    const struct column_types *types = &source->types;
    bool is_plain = true;

    for (int i = 0; types->count > 0 && i < source->extents[0]; i++) {
        const struct column_type *type = &types->items[source->kept ? source->kept[i] : i];

        is_plain &= type->kind == COLUMN_NUMBER && !type->has_missing;
    }
    if (is_plain)
        return 0;

    json_t *list = column_types_write(types, source->kept, (size_t)source->extents[0], false);
    *text = json_dumps(list, 0);
    json_decref(list);
    return *text ? 0 : error_failure(error, "out of memory for the table's categories");
}

static int fill(hid_t file, struct shard_builder *builder, int64_t index,
                struct shard_totals totals, char *table, struct error *error)
{
    const char *column = builder->targets->column;

    if (h5_set_integer(file, "shard", index, error) < 0 ||
        h5_set_integer(file, "shards", totals.shards, error) < 0 ||
        write_targets(file, builder, error) < 0 ||
        (column && !totals.lacks_target_column &&
         h5_set_text(file, SHARD_TARGET_COLUMN, column, error) < 0) ||
        write_names(file, SHARD_TABLE, &(struct name_list){&table, table != NULL}, error) < 0 ||
        write_names(file, "columns", &builder->source->columns, error) < 0 ||
        write_names(file, "names", &builder->tags[TAG_NAME], error) < 0 ||
        write_names(file, "group", &builder->tags[TAG_GROUP], error) < 0)
        return -1;

    if (builder->source->encoding == INPUT_ENCODED)
        return write_pictures(file, builder, totals.channels, error);
    return write_inputs(file, builder, error);
}

void *shard_builder_finish(struct shard_builder *builder, int64_t index, struct shard_totals totals,
                           size_t *size, struct error *error)
{
    /* The lowest version that will do, so that packing again finds an earlier release's bytes. */
    const bool has_doubles =
        builder->source->encoding == INPUT_DOUBLES || builder->targets->needs_doubles;
    char *table = NULL;

    if (describe_table(builder->source, &table, error) < 0)
        return NULL;

    h5_lock();
    const hid_t file = h5_create(SHARD_FORMAT, table ? 4 : has_doubles ? 2 : 1, error);
    const bool filled = file >= 0 && fill(file, builder, index, totals, table, error) == 0;
    free(table);

    /* Before the image is made, so that the samples are in memory twice at most. */
    shard_builder_clear(builder);
    void *image = filled ? h5_image(file, size, error) : NULL;

    h5_close(file);
    h5_unlock();
    return image;
}

static bool overwrite_integer(hid_t file, const char *name, int64_t value)
{
    if (H5Aexists(file, name) == 0)
        return true;

    const hid_t attribute = H5Aopen(file, name, H5P_DEFAULT);
    const bool written = attribute >= 0 && H5Awrite(attribute, H5T_NATIVE_INT64, &value) >= 0;

    h5_close(attribute);
    return written;
}

static bool overwrite_totals(const char *path, struct shard_totals totals)
{
    const hid_t access = H5Pcreate(H5P_FILE_ACCESS);

    H5Pset_file_locking(access, false, true);
    const hid_t file = H5Fopen(path, H5F_ACC_RDWR, access);
    h5_close(access);
    if (file < 0)
        return false;

    const bool written = overwrite_integer(file, "shards", totals.shards) &&
                         overwrite_integer(file, "channels", totals.channels);
    return H5Fclose(file) >= 0 && written;
}

int shard_write_totals(const char *path, struct shard_totals totals, struct error *error)
{
    h5_lock();
    const bool written = overwrite_totals(path, totals);
    h5_unlock();

    const int descriptor = written ? open(path, O_WRONLY | O_CLOEXEC) : -1;
    const int result = descriptor >= 0 && fsync(descriptor) == 0
                           ? 0
                           : error_failure(error, "cannot write %s: %m", path);
    if (descriptor >= 0)
        close(descriptor);
    return result;
}

int shard_read_totals(const char *path, struct shard_totals *totals, struct error *error)
{
    h5_lock();
    const hid_t file = h5_open_format(path, SHARD_FORMAT, SHARD_VERSION, error);
    int result = file < 0 ? -1 : h5_get_integer(file, "shards", &totals->shards, error);

    totals->channels = 0;
    totals->lacks_target_column = result == 0 && H5Aexists(file, SHARD_TARGET_COLUMN) <= 0;
    if (result == 0 && H5Aexists(file, "channels") > 0)
        result = h5_get_integer(file, "channels", &totals->channels, error);
    h5_close(file);
    h5_unlock();
    return result;
}

/* Fills an empty list. */
static int read_names(hid_t file, const char *name, struct name_list *names, struct error *error)
{
    const int64_t count = h5_exists(file, name) ? h5_count(file, name, error) : 0;

    if (count <= 0)
        return (int)count;

    names->items = memory_allocate(count, sizeof *names->items, error);
    if (!names->items)
        return -1;

    names->count = names->capacity = (size_t)count;
    return h5_read_texts(file, name, names->items, names->count, error);
}

/* Fills `extents`, and returns the rank: 0 if there is no such dataset. */
static int read_dialect(hid_t file, const char *name, hsize_t *extents, bool *has_doubles)
{
    const hid_t dataset = H5Dopen2(file, name, H5P_DEFAULT);
    const hid_t space = H5Dget_space(dataset);
    const hid_t type = H5Dget_type(dataset);
    const int rank = H5Sget_simple_extent_dims(space, extents, NULL);

    *has_doubles = H5Tget_class(type) == H5T_FLOAT && H5Tget_size(type) == sizeof(double);
    h5_close(type);
    h5_close(space);
    h5_close(dataset);
    return MAX_OF(rank, 0);
}

static int read_targets(hid_t file, const char *path, struct labelling *targets,
                        struct error *error)
{
    char *kind = h5_get_text(file, "target", error);
    hsize_t extents[H5S_MAX_RANK] = {0};
    bool known = kind && target_kind_from_name(kind, &targets->kind) &&
                 read_dialect(file, "y", extents, &targets->needs_doubles) > 0;
    int64_t outputs = (int64_t)extents[1];

    free(kind);

    if (known && targets->kind == TARGET_CLASS)
        known = h5_get_integer(file, "classes", &outputs, error) == 0;
    if (!known || outputs < 1 || outputs > SOURCE_MAX_VALUES)
        return error_input(error, "%s is damaged: it does not say what its targets are", path);

    targets->kind_given = true;
    targets->outputs = (int)outputs;
    return read_names(file, "class_names", &targets->names, error);
}

static int read_types(hid_t file, size_t count, struct column_types *types, struct error *error)
{
    const bool has_table = h5_exists(file, SHARD_TABLE);
    struct name_list texts = {0};
    int result = read_names(file, has_table ? SHARD_TABLE : "columns", &texts, error);

    if (result == 0 && has_table)
        result = column_types_parse(types, texts.count == 1 ? texts.items[0] : "", error);
    else if (result == 0)
        result = column_types_begin(types, texts.count > 0 ? texts.count : count, &texts, error);
    names_clear(&texts);
    return result;
}

int shard_read_meaning(const char *path, struct labelling *targets, struct shard_inputs *inputs,
                       struct error *error)
{
    hsize_t extents[H5S_MAX_RANK] = {0};

    h5_lock();
    const hid_t file = h5_open_format(path, SHARD_FORMAT, SHARD_VERSION, error);
    int result = file < 0 ? -1 : read_targets(file, path, targets, error);

    if (result == 0 && read_dialect(file, "x", extents, &inputs->has_doubles) == 2)
        result = read_types(file, MIN_OF(extents[1], SOURCE_MAX_VALUES), &inputs->types, error);
    h5_close(file);
    h5_unlock();
    return result;
}
