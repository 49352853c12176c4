#include "data/file_loader/file_loader.h"

#include "base/h5.h"
#include "base/log.h"
#include "base/text.h"
#include "data/file_loader/kind.h"
#include "data/frame/frame.h"
#include "data/pack/pictures.h"
#include "data/read/listing.h"

#include <inttypes.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

static int create_workers(struct file_loader *loader, struct error *error)
{
    loader->workers =
        memory_allocate((size_t)loader->share.threads, sizeof *loader->workers, error);

    for (int i = 0; loader->workers && i < loader->share.threads; i++) {
        struct file_loader_worker *worker = &loader->workers[i];

        if (!(worker->augmenting = augment_workspace_create(error)) ||
            !(worker->checking = image_workspace_create(error)))
            return -1;
    }
    return loader->workers ? 0 : -1;
}

bool file_loader_leaves_to_set(const char *path)
{
    struct listing listing;
    struct error ignored;

    if (file_exists(path) && !file_is_folder(path)) {
        h5_lock();
        const bool is_hdf5 = H5Fis_hdf5(path) > 0;
        h5_unlock();
        return is_hdf5;
    }

    const bool has_files = listing_make(&listing, path, "", &ignored) == 0;
    listing_release(&listing);
    return has_files;
}

bool file_loader_finds_table(const char *path)
{
    return !file_is_folder(path) && frame_is_in(path);
}

struct file_loader *file_loader_open(const struct file_loader_request *request,
                                     const struct data *data, struct file_loader_share share,
                                     struct error *error)
{
    const char *path = request->path;
    const bool has_pictures =
        file_is_folder(path) || pictures_recognise(path_folder(path).text, path_name(path));
    struct file_loader *loader = memory_allocate(1, sizeof *loader, error);

    if (!loader)
        return NULL;

    *loader = (struct file_loader){has_pictures ? &pictures_loader : &stream_loader, request, data,
                                   share, .batch_first = -share.batch_size};
    if (create_workers(loader, error) < 0 || loader->kind->open(loader, error) < 0) {
        file_loader_close(loader);
        return NULL;
    }
    return loader;
}

void file_loader_close(struct file_loader *loader)
{
    if (!loader)
        return;

    if (loader->state)
        loader->kind->close(loader);
    for (int i = 0; loader->workers && i < loader->share.threads; i++) {
        augment_workspace_destroy(loader->workers[i].augmenting);
        image_workspace_destroy(loader->workers[i].checking);
    }
    free(loader->workers);
    free(loader);
}

/* Of several failures, the first place's is told. */
static int read_in_parallel(const struct file_loader *loader, char *inputs, float *unread,
                            struct error *error)
{
    const struct file_loader_share *share = &loader->share;
    const size_t bytes = sample_input_bytes(data_sample_shape(loader->data));
    const int samples =
        (int)MIN_OF(MAX_OF(loader->total - loader->batch_first, 0), share->batch_size);
    const int own = MIN_OF(samples - share->first, share->count);
    int failed = INT_MAX;

#pragma omp parallel for schedule(dynamic) num_threads(share->threads)
    for (int i = 0; i < own; i++) {
        struct error fault;
        const int read = loader->kind->read(loader, &loader->workers[omp_get_thread_num()],
                                            loader->batch_first + share->first + i,
                                            inputs + (size_t)i * bytes, &fault);

        unread[i] = (float)(read == 0);
        if (read < 0) {
#pragma omp critical
            if (i < failed) {
                failed = i;
                *error = fault;
            }
        }
    }
    return failed == INT_MAX ? samples : -1;
}

int file_loader_next(struct file_loader *loader, void *inputs, float *unread, struct error *error)
{
    const size_t count = (size_t)loader->share.count;

    memset(inputs, 0, count * sample_input_bytes(data_sample_shape(loader->data)));
    memset(unread, 0, count * sizeof *unread);
    loader->batch_first += loader->share.batch_size;
    return loader->kind->read ? read_in_parallel(loader, inputs, unread, error)
                              : loader->kind->next(loader, inputs, error);
}

char *file_loader_name(struct file_loader *loader, int place, struct error *error)
{
    const int64_t sample = loader->batch_first + place;
    char *name = loader->kind->name(loader, sample, error);

    if (!name || name[0])
        return name;
    free(name);
    return text_format(error, "%" PRId64, sample);
}

bool file_loader_has_truth(const struct file_loader *loader)
{
    return loader->has_truth;
}

struct truth file_loader_truth(struct file_loader *loader, const struct label_names *label_names,
                               int place)
{
    return loader->kind->truth(loader, label_names, loader->batch_first + place);
}

/* Only the flag came from the rank that tried, so this one tries too. */
void file_loader_warn(struct file_loader *loader, int place)
{
    struct error fault;
    void *input = memory_allocate(1, sample_input_bytes(data_sample_shape(loader->data)), &fault);

    if (input && loader->kind->read(loader, loader->workers, loader->batch_first + place, input,
                                    &fault) > 0) {
        char *name = file_loader_name(loader, place, &fault);

        error_describe(&fault, STINT_FAILED, "%s, which could not be read at first", name);
        free(name);
    }
    log_warning("skipped %s", fault.message);
    free(input);
}

int64_t file_loader_total(const struct file_loader *loader)
{
    return loader->total;
}
