/* A file loader: samples without targets, brought batch by batch into the shape that a trained
 * model takes. They come from what is not packed: pictures, a table, or a NumPy or IDX file. A
 * sample's batch and place depend on the files alone, and memory does not grow with them, but for
 * pictures' names. */
#ifndef STINT_DATA_FILE_LOADER_FILE_LOADER_H
#define STINT_DATA_FILE_LOADER_FILE_LOADER_H

#include "data/data.h"
#include "data/file_loader/request.h"
#include "data/label_names.h"

struct file_loader;

/* Whether the path stands for HDF5 files, which are for a set to read instead. */
bool file_loader_leaves_to_set(const char *path);

/* Whether it is one such file with a table, which a file loader reads if columns have names. */
bool file_loader_finds_table(const char *path);

/* The data says what the model was trained on. The arguments outlive the file loader. */
struct file_loader *file_loader_open(const struct file_loader_request *request,
                                     const struct data *data, struct file_loader_share share,
                                     struct error *error);
void file_loader_close(struct file_loader *loader);

/* Moves on a batch, and returns how many samples it has over all ranks: 0 at the end, or -1. Writes
 * this rank's inputs, with zeros in the places left over. In `unread` a place gets 1 if its picture
 * cannot be read, else 0. */
int file_loader_next(struct file_loader *loader, void *inputs, float *unread, struct error *error);

/* Of any place in the batch. A sample without a name has its number, from 0. The caller frees it.
 */
char *file_loader_name(struct file_loader *loader, int place, struct error *error);

/* Whether the samples come with their targets; and if so, that of any place in the batch, which is
 * valid until the next call. */
bool file_loader_has_truth(const struct file_loader *loader);
struct truth file_loader_truth(struct file_loader *loader, const struct label_names *label_names,
                               int place);

/* Warns of any place that a rank has found unreadable, with the file and the cause. */
void file_loader_warn(struct file_loader *loader, int place);

/* How many samples there are, or 0 if only reading them all will tell. */
int64_t file_loader_total(const struct file_loader *loader);

#endif
