/* Writes what the loader delivers for a config to an HDF5 file:
 *
 *     dump_batches CONFIG OUT SET BATCH_SIZE FIRST_BATCH END_BATCH [key=value ...]
 *
 * /x and /y are batches, samples, and then the axes of their fields. /samples says how many of each
 * batch are real. The statistics are /input_mean, /input_std, /target_mean and /target_std, and the
 * root's attributes are `target`, `outputs`, `fingerprint` and perhaps `class_names`. Under mpirun
 * each rank loads its part of the batches, and rank N > 0 writes that to OUT.N. */
#include "base/file.h"
#include "base/h5.h"
#include "base/log.h"
#include "cluster/join.h"
#include "data/load/loader.h"
#include "jobs/request/schema.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct dump {
    struct data *data;
    struct loader_options options;
    size_t batches;
    char *inputs;
    char *targets;
    int *samples;
};

static void print_line(const char *line)
{
    fprintf(stderr, "stint: %s\n", line);
}

static int load(struct dump *dump, struct error *error)
{
    const struct sample_shape *form = data_sample_shape(dump->data);
    const struct batch_layout layout = batch_layout(form, dump->options.count);
    const size_t input_bytes = sample_input_bytes(form) * dump->options.count;
    const size_t target_bytes = sample_target_bytes(form) * dump->options.count;
    struct batch batch;

    if (!(dump->options.buffers = memory_allocate(LOADER_BUFFERS, layout.bytes, error)) ||
        !(dump->inputs = memory_allocate(dump->batches, input_bytes, error)) ||
        !(dump->targets = memory_allocate(dump->batches, target_bytes, error)) ||
        !(dump->samples = memory_allocate(dump->batches, sizeof(int), error)))
        return -1;

    struct loader *loader = loader_create(dump->data, &dump->options, error);
    size_t done = 0;

    for (; loader && done < dump->batches && loader_take(loader, &batch, error) == 0; done++) {
        memcpy(dump->inputs + done * input_bytes, batch.buffer, input_bytes);
        memcpy(dump->targets + done * target_bytes, batch.buffer + layout.offsets[FIELD_TARGET],
               target_bytes);
        dump->samples[done] = batch.samples;
        loader_give_back(loader);
    }

    const int result = loader && done == dump->batches ? 0 : -1;
    loader_destroy(loader);
    return result;
}

static int store_field(const struct dump *dump, hid_t file, const char *name,
                       enum field_index index, struct error *error)
{
    const struct field *field = &data_sample_shape(dump->data)->fields[index];
    const hid_t type = field->element == ELEMENT_U8    ? H5T_NATIVE_UINT8
                       : field->element == ELEMENT_I32 ? H5T_NATIVE_INT32
                                                       : H5T_NATIVE_FLOAT;
    hsize_t extents[2 + MAX_RANK] = {dump->batches, dump->options.count};

    for (int axis = 0; axis < field->shape.rank; axis++)
        extents[2 + axis] = (hsize_t)field->shape.extents[axis];
    return h5_write(file, name, type, 2 + field->shape.rank, extents,
                    index == FIELD_INPUT ? dump->inputs : dump->targets, error);
}

static int store(const struct dump *dump, hid_t file, struct error *error)
{
    static const char *const kinds[] = {"class", "soft", "multi_label", "real"};
    const struct sample_shape *form = data_sample_shape(dump->data);
    const struct data_statistics *statistics = data_statistics(dump->data);
    const char *names = data_class_names(dump->data);
    const hsize_t counts[] = {sample_channels(form), form->outputs};
    const hid_t real = H5T_NATIVE_FLOAT;

    return store_field(dump, file, "x", FIELD_INPUT, error) |
           store_field(dump, file, "y", FIELD_TARGET, error) |
           h5_write(file, "samples", H5T_NATIVE_INT, 1, &(hsize_t){dump->batches}, dump->samples,
                    error) |
           h5_write(file, "input_mean", real, 1, &counts[0], statistics->input_mean, error) |
           h5_write(file, "input_deviation", real, 1, &counts[0], statistics->input_std, error) |
           h5_write(file, "target_mean", real, 1, &counts[1], statistics->target_mean, error) |
           h5_write(file, "target_deviation", real, 1, &counts[1], statistics->target_std, error) |
           h5_set_text(file, "target", kinds[form->target], error) |
           h5_set_integer(file, "outputs", form->outputs, error) |
           h5_set_text(file, "fingerprint",
                       data_fingerprint(dump->data, dump->options.set == DATA_TRAIN
                                                        ? PRINT_OF_TRAINING
                                                        : PRINT_OF_OTHERS),
                       error) |
           (names ? h5_set_text(file, "class_names", names, error) : 0);
}

static int write_dump(const struct dump *dump, const char *out, int rank, struct error *error)
{
    struct path path;
    size_t size;

    if (path_format(&path, error, rank > 0 ? "%s.%d" : "%s", out, rank) < 0)
        return -1;

    h5_lock();
    const hid_t file = h5_create("stint-batches", 1, error);
    void *image = file >= 0 && store(dump, file, error) == 0 ? h5_image(file, &size, error) : NULL;
    h5_close(file);
    h5_unlock();

    const int result = image ? file_write(path.text, image, size, error) : -1;
    free(image);
    return result;
}

static int run(const struct cluster *cluster, int argc, char **argv, struct error *error)
{
    const int batch_size = atoi(argv[4]);
    const int first = batch_size * cluster->rank / cluster->size;
    struct dump dump = {
        .options = {.batch_size = batch_size,
                    .first = first,
                    .count = batch_size * (cluster->rank + 1) / cluster->size - first,
                    .first_batch = atoll(argv[5]),
                    .end_batch = atoll(argv[6]),
                    .threads = cluster->cpus},
        .batches = (size_t)(atoll(argv[6]) - atoll(argv[5]))};
    struct config *config = config_load(run_schema, argv[1], argc - 7, argv + 7, error);
    int result = -1;

    dump.data = config ? data_open(config, cluster, error) : NULL;
    if (dump.data && strcmp(argv[3], "train") != 0 &&
        (dump.options.set = data_find_set(dump.data, argv[3])) < 0)
        error_describe(error, STINT_BAD_INPUT, "there is no set %s", argv[3]);
    else if (dump.data && data_measure(dump.data, error) == 0 && load(&dump, error) == 0)
        result = write_dump(&dump, argv[2], cluster->rank, error);

    free(dump.options.buffers);
    free(dump.inputs);
    free(dump.targets);
    free(dump.samples);
    data_close(dump.data);
    config_destroy(config);
    return cluster_agree(cluster, result, error);
}

int main(int argc, char **argv)
{
    const struct launch launch = launch_detect();
    struct cluster cluster;
    struct error error;

    if (argc < 7) {
        print_line("usage: dump_batches CONFIG OUT SET BATCH_SIZE FIRST END [key=value ...]");
        return STINT_BAD_INPUT;
    }
    if (cluster_join(&cluster, &launch, &error) < 0) {
        print_line(error.message);
        return (int)error.status;
    }
    if (cluster.rank == 0)
        log_set_sink(print_line);

    const int result = run(&cluster, argc, argv, &error);
    if (result < 0)
        log_note("%s", error.message);
    cluster_leave(&cluster);
    return result < 0 ? (int)error.status : STINT_OK;
}
