#include "jobs/evaluate/dense_output.h"

#include "data/dense/volume.h"

#include <stdlib.h>

/* It is open from its first sample to its last. */
struct output_file {
    char *path;
    struct sample_range range;
    int64_t written;
    struct predictions *predictions;
};

/* In a rank's parcel, this comes before each sample's values. */
struct label {
    int64_t sample;
    uint64_t count;
};

enum {
    LABEL_FLOATS = sizeof(struct label) / sizeof(float)
};

struct dense_output {
    const struct label_names *label_names;
    const struct cluster *cluster;
    float *parcel;
    size_t parcel_floats;
    size_t parcel_capacity;
    uint64_t *sizes; /* of each rank's parcel */

    /* On rank 0. */
    struct output_file *files;
    size_t file_count;
    size_t file_capacity;
};

static int add_file(struct dense_output *output, const char *folder, const char *name,
                    struct sample_range range, struct error *error)
{
    char *path = text_format(error, "%s%s%s", folder, name[0] ? "/" : "", name);

    if (!path || memory_reserve(&output->files, &output->file_capacity, output->file_count + 1,
                                sizeof *output->files, error) < 0) {
        free(path);
        return -1;
    }
    output->files[output->file_count++] = (struct output_file){path, range};
    return 0;
}

static int list_files(struct dense_output *output, const char *folder,
                      const struct sample_range *all, struct error *error)
{
    const char *last = NULL;

    for (int64_t sample = 0; sample < all->count; sample++) {
        const char *name = volume_origin(all->data, all->set, sample).name;
        const struct sample_range range = {all->data, all->set, sample, 1};

        if (output->file_count > 0 && name == last)
            output->files[output->file_count - 1].range.count++;
        else if (add_file(output, folder, name, range, error) < 0)
            return -1;
        last = name;
    }
    return 0;
}

struct dense_output *dense_output_create(const char *path, bool is_folder,
                                         const struct label_names *label_names,
                                         const struct sample_range *all,
                                         const struct cluster *cluster, struct error *error)
{
    struct dense_output *output = memory_allocate(1, sizeof *output, error);

    if (!output)
        return NULL;

    *output = (struct dense_output){label_names, cluster};
    output->sizes = memory_allocate((size_t)cluster->size, sizeof *output->sizes, error);
    if (output->sizes &&
        (cluster->rank != 0 || (is_folder ? list_files(output, path, all, error)
                                          : add_file(output, path, "", *all, error)) == 0))
        return output;
    dense_output_destroy(output);
    return NULL;
}

void dense_output_destroy(struct dense_output *output)
{
    if (!output)
        return;

    for (size_t i = 0; i < output->file_count; i++) {
        predictions_destroy(output->files[i].predictions);
        free(output->files[i].path);
    }
    free(output->files);
    free(output->sizes);
    free(output->parcel);
    free(output);
}

static int write_sample(const struct dense_output *output, int64_t sample, const void *values,
                        struct error *error)
{
    struct output_file *file = output->files;

    for (size_t count = output->file_count; count > 1; count -= count / 2)
        file += file[count / 2].range.first <= sample ? count / 2 : 0;

    if (!file->predictions && file_make_folder(path_folder(file->path).text, error) == 0)
        file->predictions =
            predictions_create_dense(file->path, output->label_names, &file->range, error);
    if (!file->predictions || predictions_add_dense(file->predictions, sample, values, error) < 0)
        return -1;
    if (++file->written < file->range.count)
        return 0;

    const int result = predictions_finish(file->predictions, error);
    predictions_destroy(file->predictions);
    file->predictions = NULL;
    return result;
}

static int make_room(struct dense_output *output, size_t floats, struct error *error)
{
    return memory_reserve(&output->parcel, &output->parcel_capacity, floats, sizeof(float), error);
}

int dense_output_add(struct dense_output *output, int64_t sample, const void *values, size_t count,
                     struct error *error)
{
    const struct label label = {sample, count};

    if (output->cluster->rank == 0)
        return write_sample(output, sample, values, error);
    if (make_room(output, output->parcel_floats + LABEL_FLOATS + count, error) < 0)
        return -1;

    memcpy(mempcpy(output->parcel + output->parcel_floats, &label, sizeof label), values,
           count * sizeof(float));
    output->parcel_floats += LABEL_FLOATS + count;
    return 0;
}

static int write_parcel(const struct dense_output *output, size_t floats, struct error *error)
{
    struct label label;
    int result = 0;

    for (size_t at = 0; result == 0 && at < floats; at += LABEL_FLOATS + label.count) {
        memcpy(&label, output->parcel + at, sizeof label);
        result = write_sample(output, label.sample, output->parcel + at + LABEL_FLOATS, error);
    }
    return result;
}

int dense_output_gather(struct dense_output *output, struct error *error)
{
    const struct cluster *cluster = output->cluster;
    const bool is_leader = cluster->rank == 0;
    size_t most = 0;
    int result = 0;

    output->sizes[cluster->rank] = output->parcel_floats;
    output->parcel_floats = 0;
    cluster_gather(cluster, output->sizes, sizeof *output->sizes);
    for (int rank = 0; rank < cluster->size; rank++)
        most = MAX_OF(most, output->sizes[rank]);
    if (most == 0)
        return 0;
    if (cluster_agree(cluster, is_leader ? make_room(output, most, error) : 0, error) < 0)
        return -1;

    for (int rank = 1; rank < cluster->size; rank++) {
        const struct transfer transfer = {is_leader ? rank : 0, is_leader, output->parcel,
                                          output->sizes[rank]};

        if (transfer.count == 0 || !(is_leader || rank == cluster->rank))
            continue;
        cluster_transfer(cluster, &transfer, 1);
        if (is_leader && result == 0)
            result = write_parcel(output, transfer.count, error);
    }
    return cluster_agree(cluster, result, error);
}
