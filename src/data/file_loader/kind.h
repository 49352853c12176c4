/* What the kinds of file loader share, for the files of this folder alone. */
#ifndef STINT_DATA_FILE_LOADER_KIND_H
#define STINT_DATA_FILE_LOADER_KIND_H

#include "data/data.h"
#include "data/file_loader/request.h"
#include "data/image/image.h"
#include "data/label_names.h"
#include "data/state.h"

struct file_loader_worker {
    struct augment_workspace *augmenting;
    struct image_workspace *checking;
};

struct file_loader {
    const struct file_loader_kind *kind;
    const struct file_loader_request *request;
    const struct data *data;
    struct file_loader_share share;
    struct file_loader_worker *workers; /* one for each thread */
    bool has_truth;
    int64_t total;
    int64_t batch_first; /* the number of the batch's first sample */
    void *state;
};

/* Returns 1 after writing the input, 0 for a picture that cannot be read, or -1. */
typedef int file_loader_reader(const struct file_loader *loader,
                               const struct file_loader_worker *worker, int64_t sample, void *input,
                               struct error *error);

struct file_loader_kind {
    int (*open)(struct file_loader *loader, struct error *error);
    void (*close)(struct file_loader *loader); /* also after a failed open */

    /* A kind has one of these two. The first needs `total`, and is called from many threads. The
     * second reads a whole batch, and returns as file_loader_next() does. */
    file_loader_reader *read;
    int (*next)(struct file_loader *loader, char *inputs, struct error *error);

    /* "" for none. */
    char *(*name)(struct file_loader *loader, int64_t sample, struct error *error);

    struct truth (*truth)(struct file_loader *loader, const struct label_names *label_names,
                          int64_t sample);
};

extern const struct file_loader_kind pictures_loader;
extern const struct file_loader_kind stream_loader;

/* Crops and resizes a sample in the training set's stored shape, or an encoded one, as validation
 * does. */
int file_loader_deliver(const struct file_loader *loader, const struct file_loader_worker *worker,
                        const void *stored, size_t bytes, bool encoded, void *input,
                        struct error *error);

/* Refuses samples of a shape that the model does not take. */
int file_loader_check_shape(const struct file_loader *loader, const struct set_facts *facts,
                            struct error *error);

#endif
