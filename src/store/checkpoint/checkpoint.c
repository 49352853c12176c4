/* Writes checkpoints. */
#include "store/checkpoint/checkpoint.h"

#include "base/file.h"
#include "base/thread_pool.h"
#include "cluster/watchdog.h"
#include "store/checkpoint/parts.h"

#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

/* The calling thread writes the tensors, while a second one converts and hashes them. */
enum {
    WRITER,
    PREPARER,
    THREADS
};

/* Tensors that are not in PyTorch's order are converted into these in turn. */
enum {
    TRAYS = 2
};

struct writing {
    struct file_draft draft;
    uint64_t end;
    struct h5_outline *outline;
    struct checksums checksums;
    struct stored_list list;
    float *trays;
    size_t tray_floats;
    sem_t full_trays;
    sem_t empty_trays;
    int result; /* of writing the tensors */
    struct error *error;
};

static int write_dataset(struct writing *writing, const char *name, const struct h5_shape *shape,
                         const void *values)
{
    const uint64_t offset = writing->end;

    watchdog_progress();
    writing->end += h5_shape_bytes(shape);
    h5_outline_dataset(writing->outline, name, shape, offset);
    return file_draft_write(&writing->draft, offset, values, h5_shape_bytes(shape), writing->error);
}

static float *await_tray(const struct writing *writing, sem_t *trays, size_t turn)
{
    while (sem_wait(trays) != 0)
        continue;
    return writing->trays + turn % TRAYS * writing->tray_floats;
}

static void prepare_tensors(struct writing *writing)
{
    for (size_t i = 0, turn = 0; i < writing->list.count; i++) {
        const struct stored_tensor *stored = &writing->list.items[i];
        float *values = stored->values;

        if (stored_filter_floats(stored->tensor) > 0) {
            values = await_tray(writing, &writing->empty_trays, turn++);
            tensor_export(stored->tensor, stored->values - stored->tensor->offset, values);
            sem_post(&writing->full_trays);
        }
        checksums_add(&writing->checksums, stored->name, &stored->shape, values);
    }
}

/* After a failure it still empties the trays, so that the other thread comes to an end. */
static void write_tensors(struct writing *writing)
{
    for (size_t i = 0, turn = 0; i < writing->list.count; i++) {
        const struct stored_tensor *stored = &writing->list.items[i];
        const bool in_order = stored_filter_floats(stored->tensor) == 0;
        const float *values =
            in_order ? stored->values : await_tray(writing, &writing->full_trays, turn++);

        if (writing->result == 0)
            writing->result = write_dataset(writing, stored->name, &stored->shape, values);
        if (!in_order)
            sem_post(&writing->empty_trays);
    }
}

static void take_role(void *context, size_t role, int member)
{
    (void)member;
    (role == WRITER ? write_tensors : prepare_tensors)(context);
}

static int write_arrays(struct writing *writing, const struct checkpoint_arrays *arrays)
{
    if (stored_list(&writing->list, arrays, writing->error) < 0)
        return -1;

    for (size_t i = 0; i < writing->list.count; i++) {
        const struct stored_tensor *stored = &writing->list.items[i];

        if (stored_filter_floats(stored->tensor) > 0)
            writing->tray_floats = MAX_OF(writing->tray_floats, stored->tensor->count);
    }
    writing->trays =
        memory_allocate_aligned(TRAYS * writing->tray_floats * sizeof(float), writing->error);

    struct thread_pool *pool = writing->trays ? thread_pool_create(THREADS, writing->error) : NULL;
    if (!pool)
        return -1;

    sem_init(&writing->full_trays, 0, 0);
    sem_init(&writing->empty_trays, 0, TRAYS);
    thread_pool_run(pool, THREADS, THREADS, take_role, writing);
    thread_pool_destroy(pool);
    sem_destroy(&writing->full_trays);
    sem_destroy(&writing->empty_trays);
    return writing->result;
}

static int write_outline(struct writing *writing, struct checkpoint_contents *contents)
{
    char checksum[CHECKSUM_TEXT_BYTES];

    checksum_spell(writing->checksums.model, contents->header.digest);
    checksum_spell(writing->checksums.whole, checksum);
    header_write(writing->outline, &contents->header);
    h5_outline_text(writing->outline, "checksum", checksum);
    for (size_t i = 0; i < contents->texts.count; i++)
        h5_outline_text(writing->outline, contents->texts.items[i].name,
                        contents->texts.items[i].values);
    return h5_outline_finish(writing->outline, &writing->draft, writing->end, writing->error);
}

static int index_parts(struct writing *writing, const struct checkpoint_contents *contents)
{
    for (size_t i = 0; i < contents->parts->count; i++) {
        part_index(writing->outline, contents->header.step, &contents->parts->items[i],
                   &contents->part_checksums[i]);
        checksums_merge(&writing->checksums, &contents->part_checksums[i]);
    }
    return 0;
}

static int write_contents(struct writing *writing, struct checkpoint_contents *contents)
{
    int result =
        contents->parts ? index_parts(writing, contents) : write_arrays(writing, &contents->arrays);

    for (size_t i = 0; result == 0 && i < contents->extras.count; i++) {
        const struct extra *extra = &contents->extras.items[i];

        checksums_add(&writing->checksums, extra->name, &extra->shape, extra->values);
        result = write_dataset(writing, extra->name, &extra->shape, extra->values);
    }
    return result < 0 ? -1 : write_outline(writing, contents);
}

int checkpoint_write(const char *path, struct checkpoint_contents *contents, struct error *error)
{
    const struct model *model = contents->arrays.model;
    const int version = contents->parts            ? CHECKPOINT_VERSION_IN_PARTS
                        : model && model->exported ? CHECKPOINT_VERSION_WITH_GRAPH
                                                   : CHECKPOINT_VERSION_PLAIN;
    struct writing writing = {
        .end = H5_FRONT_BYTES,
        .outline = h5_outline_create(CHECKPOINT_FORMAT, version, error),
        .error = error,
    };
    int result = writing.outline ? file_draft_begin(&writing.draft, path, error) : -1;

    if (result == 0)
        result = file_draft_end(&writing.draft, write_contents(&writing, contents), error);
    h5_outline_destroy(writing.outline);
    free(writing.list.items);
    free(writing.trays);
    return result;
}
