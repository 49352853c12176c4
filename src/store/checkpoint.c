/* Writes checkpoints. */
#include "store/checkpoint.h"

#include "base/file.h"
#include "cluster/watchdog.h"
#include "store/checkpoint_parts.h"
#include "store/checksum.h"

#include <stdio.h>
#include <stdlib.h>

static int list_vector(struct parts *parts, const char *group, const struct model *model,
                       float *vector, bool only_trained, struct error *error)
{
    for (int i = 0; vector && i < model->tensor_count; i++) {
        const struct tensor *tensor = &model->tensors[i];

        if (only_trained && tensor->kind != TENSOR_TRAINED)
            continue;
        if (memory_reserve(&parts->items, &parts->capacity, parts->count + 1, sizeof(struct part),
                           error) < 0)
            return -1;

        struct part *part = &parts->items[parts->count++];
        *part = (struct part){.shape = {H5_KIND_FLOAT, .rank = tensor->rank}, .tensor = tensor};
        part->vector = vector;
        snprintf(part->name, sizeof part->name, "%s/%s", group, tensor->name);
        for (int axis = 0; axis < tensor->rank; axis++)
            part->shape.extents[axis] = (uint64_t)tensor->extents[axis];
    }
    return 0;
}

int parts_list(struct parts *parts, const struct checkpoint_arrays *arrays, struct error *error)
{
    const struct model *model = arrays->model;

    *parts = (struct parts){0};
    if (list_vector(parts, "model", model, arrays->state, false, error) < 0 ||
        list_vector(parts, "ema", model, arrays->average, false, error) < 0)
        return -1;

    for (size_t i = 0; arrays->moments && arrays->moment_names[i]; i++) {
        char group[48];

        snprintf(group, sizeof group, "optimizer/%s", arrays->moment_names[i]);
        if (list_vector(parts, group, model, arrays->moments + i * model->trained_end, true,
                        error) < 0)
            return -1;
    }
    return 0;
}

struct writing {
    struct file_draft draft;
    uint64_t end;
    struct h5_outline *outline;
    struct checksums checksums;
    float *scratch;
    size_t scratch_capacity;
    struct error *error;
};

static int write_dataset(struct writing *writing, const char *name, const struct h5_shape *shape,
                         const void *values)
{
    const uint64_t offset = writing->end;

    watchdog_progress();
    writing->end += h5_shape_bytes(shape);
    checksums_add(&writing->checksums, name, shape, values);
    h5_outline_dataset(writing->outline, name, shape, offset);
    return file_draft_write(&writing->draft, offset, values, h5_shape_bytes(shape), writing->error);
}

static int write_part(struct writing *writing, const struct part *part)
{
    if (part_in_place(part))
        return write_dataset(writing, part->name, &part->shape, part_in_place(part));

    if (memory_reserve(&writing->scratch, &writing->scratch_capacity, part->tensor->count,
                       sizeof(float), writing->error) < 0)
        return -1;
    tensor_export(part->tensor, part->vector, writing->scratch);
    return write_dataset(writing, part->name, &part->shape, writing->scratch);
}

static int write_outline(struct writing *writing, struct checkpoint_contents *contents)
{
    struct h5_encoding encoding;
    char checksum[CHECKSUM_TEXT_BYTES];

    checksum_spell(writing->checksums.model, contents->header.digest);
    checksum_spell(writing->checksums.whole, checksum);
    position_write(writing->outline, &contents->header);
    h5_outline_text(writing->outline, "checksum", checksum);
    for (size_t i = 0; i < contents->texts.count; i++)
        h5_outline_text(writing->outline, contents->texts.items[i].name,
                        contents->texts.items[i].values);

    if (h5_outline_encode(writing->outline, writing->end, 0, &encoding, writing->error) < 0 ||
        file_draft_write(&writing->draft, writing->end, encoding.bytes, encoding.size,
                         writing->error) < 0)
        return -1;
    return file_draft_write(&writing->draft, 0, encoding.front, sizeof encoding.front,
                            writing->error);
}

static int write_contents(struct writing *writing, struct checkpoint_contents *contents)
{
    struct parts parts;
    int result = parts_list(&parts, &contents->arrays, writing->error);

    for (size_t i = 0; result == 0 && i < parts.count; i++)
        result = write_part(writing, &parts.items[i]);
    for (size_t i = 0; result == 0 && i < contents->extras.count; i++) {
        const struct extra *extra = &contents->extras.items[i];

        result = write_dataset(writing, extra->name, &extra->shape, extra->values);
    }
    free(parts.items);
    return result < 0 ? -1 : write_outline(writing, contents);
}

int checkpoint_write(const char *path, struct checkpoint_contents *contents, struct error *error)
{
    struct writing writing = {
        .end = H5_FRONT_BYTES,
        .outline = h5_outline_create(CHECKPOINT_FORMAT, CHECKPOINT_VERSION, error),
        .error = error,
    };
    int result = writing.outline ? file_draft_begin(&writing.draft, path, error) : -1;

    if (result == 0)
        result = file_draft_end(&writing.draft, write_contents(&writing, contents), error);
    h5_outline_destroy(writing.outline);
    free(writing.scratch);
    return result;
}
