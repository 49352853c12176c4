#include "store/checkpoint/ranges.h"

#include "cluster/watchdog.h"
#include "store/checkpoint/parts.h"

#include <stdlib.h>
#include <string.h>

/* Filters that are wanted whole are read into place, and the one at either end beside it. `room` is
 * for two. */
static int read_span(hid_t dataset, const struct tensor *tensor, size_t first, size_t end,
                     float *values, float *room)
{
    const size_t filter = MAX_OF(stored_filter_floats(tensor), 1);

    while (first < end) {
        const size_t skipped = first % filter;
        const size_t whole = skipped == 0 ? (end - first) / filter * filter : 0;
        const size_t read = MAX_OF(whole, filter);
        const size_t taken = MIN_OF(read - skipped, end - first);
        float *place = whole > 0 ? values : room + filter;

        if (h5_read_range(dataset, H5T_NATIVE_FLOAT, first - skipped, read, place) < 0)
            return -1;
        stored_to_state(tensor, place, read, room);
        if (whole == 0)
            memcpy(values, place + skipped, taken * sizeof *values);
        values += taken;
        first += taken;
    }
    return 0;
}

static int read_tensor(hid_t file, const char *path, const struct stored_tensor *stored,
                       const struct checkpoint_range *ranges, size_t count, struct error *error)
{
    const struct tensor *tensor = stored->tensor;
    float *room = memory_allocate(2 * stored_filter_floats(tensor), sizeof *room, error);
    hid_t dataset = -1;
    int result = room ? 0 : -1;

    for (size_t i = 0; result == 0 && i < count; i++) {
        const struct checkpoint_range *range = &ranges[i];
        const size_t first = MAX_OF(range->offset, tensor->offset);
        const size_t end = MIN_OF(range->offset + range->count, tensor->offset + tensor->count);

        if (range->vector != stored->vector || first >= end)
            continue;
        watchdog_progress();
        if (dataset < 0 &&
            (dataset = parts_open_dataset(file, path, stored->name, NULL, error)) < 0)
            result = -1;
        else if (read_span(dataset, tensor, first - tensor->offset, end - tensor->offset,
                           range->values + (first - range->offset), room) < 0)
            result =
                error_input(error, "%s: '/%s' is damaged or has another shape", path, stored->name);
    }
    h5_close(dataset);
    free(room);
    return result;
}

static int check_identity(hid_t file, const struct checkpoint_identity *verified,
                          struct error *error)
{
    struct checkpoint_identity found;

    if (checkpoint_identify(file, verified->path.text, &found, error) < 0)
        return -1;
    if (found.step == verified->step && strcmp(found.checksum, verified->checksum) == 0)
        return 0;
    return error_failure(
        error, "%s was replaced while it was read; try again, or name a numbered checkpoint",
        verified->path.text);
}

int checkpoint_read_ranges(const struct checkpoint_identity *verified, const struct model *model,
                           const char *const *moment_names, const struct checkpoint_range *ranges,
                           size_t count, struct error *error)
{
    const struct checkpoint_arrays arrays = {model, .moment_names = moment_names, .elsewhere = ~0U};
    const char *path = verified->path.text;
    struct stored_list list;
    int result = stored_list(&list, &arrays, error);

    h5_lock();
    const hid_t file =
        result < 0 ? -1 : h5_open_format(path, CHECKPOINT_FORMAT, CHECKPOINT_VERSION, error);

    result = file < 0 ? -1 : check_identity(file, verified, error);
    for (size_t i = 0; result == 0 && i < list.count; i++)
        result = read_tensor(file, path, &list.items[i], ranges, count, error);
    h5_close(file);
    h5_unlock();
    free(list.items);
    return result;
}
