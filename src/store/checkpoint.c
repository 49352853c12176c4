#include "store/checkpoint.h"

#include "base/file.h"
#include "store/checksum.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FORMAT "stint-checkpoint"
#define VERSION 1

/* One list of a checkpoint's contents serves to write it and to read it. After a failure the rest
 * of the list is skipped. */
struct passage {
    hid_t file;
    bool writing;
    struct error *error;
    int result;
};

static void pass_text(struct passage *passage, const char *name, char *text, size_t size)
{
    if (passage->result < 0)
        return;
    if (passage->writing) {
        passage->result = h5_set_text(passage->file, name, text, passage->error);
        return;
    }

    char *stored = h5_get_text(passage->file, name, passage->error);
    passage->result = stored ? 0 : -1;
    snprintf(text, size, "%s", stored ? stored : "");
    free(stored);
}

static void pass_floats(struct passage *passage, const char *name, int rank, const int *extents,
                        float *values)
{
    hsize_t wide[4];
    size_t count = 1;

    for (int axis = 0; axis < rank; axis++) {
        wide[axis] = (hsize_t)extents[axis];
        count *= (size_t)extents[axis];
    }

    if (passage->result == 0 && passage->writing)
        passage->result =
            h5_write(passage->file, name, H5T_NATIVE_FLOAT, rank, wide, values, passage->error);
    else if (passage->result == 0)
        passage->result =
            h5_read(passage->file, name, H5T_NATIVE_FLOAT, count, values, passage->error);
}

static void pass_tensor(struct passage *passage, const char *group, const struct tensor *tensor,
                        float *vector)
{
    float *values = memory_allocate(tensor->count, sizeof *values, passage->error);
    char name[2 * NAME_BYTES];

    if (!values) {
        passage->result = -1;
        return;
    }

    snprintf(name, sizeof name, "%s/%s", group, tensor->name);
    if (passage->writing)
        tensor_export(tensor, vector, values);
    pass_floats(passage, name, tensor->rank, tensor->extents, values);
    if (!passage->writing)
        tensor_import(tensor, values, vector);
    free(values);
}

static void pass_header(struct passage *passage, struct checkpoint_header *header)
{
    if (passage->result == 0)
        passage->result = passage->writing ? position_write(passage->file, header, passage->error)
                                           : position_read(passage->file, header, passage->error);
}

static void pass_arrays(struct passage *passage, const struct checkpoint_arrays *arrays)
{
    const struct model *model = arrays->model;
    const struct sample_form *form = &model->form;
    const struct data_statistics *statistics = arrays->statistics;

    for (int i = 0; i < model->tensor_count; i++) {
        const struct tensor *tensor = &model->tensors[i];

        pass_tensor(passage, "/model", tensor, arrays->state);
        if (arrays->average)
            pass_tensor(passage, "/ema", tensor, arrays->average);
        for (size_t m = 0; tensor->kind == TENSOR_TRAINED && arrays->moment_names[m]; m++) {
            char group[64];

            snprintf(group, sizeof group, "/optimizer/%s", arrays->moment_names[m]);
            pass_tensor(passage, group, tensor, arrays->moments + m * model->trained_end);
        }
    }

    pass_floats(passage, "/data/input_mean", 1, &form->channels, statistics->input_mean);
    pass_floats(passage, "/data/input_deviation", 1, &form->channels, statistics->input_deviation);
    pass_floats(passage, "/data/target_mean", 1, &form->outputs, statistics->target_mean);
    pass_floats(passage, "/data/target_deviation", 1, &form->outputs, statistics->target_deviation);
}

static void write_counters(struct passage *passage, const char *group, const struct model *model,
                           int64_t step)
{
    for (int i = 0; passage->result == 0 && i < model->layer_count; i++) {
        char name[2 * NAME_BYTES];

        snprintf(name, sizeof name, "%s/%s.num_batches_tracked", group, model->layers[i].name);
        if (model->layers[i].kind == LAYER_BATCH_NORM)
            passage->result =
                h5_write(passage->file, name, H5T_NATIVE_INT64, 0, NULL, &step, passage->error);
    }
}

/* What resuming does not need, but using the model elsewhere does: the form of a sample, and the
 * counters that PyTorch expects of a batch norm. */
static void write_for_readers(struct passage *passage, const struct checkpoint_arrays *arrays,
                              int64_t step)
{
    const struct model *model = arrays->model;
    const int64_t shape[] = {model->form.height, model->form.width, model->form.channels};
    const int64_t scale = form_input_scale(&model->form);

    if (passage->result == 0)
        passage->result = h5_write(passage->file, "/data/input_shape", H5T_NATIVE_INT64, 1,
                                   (hsize_t[]){COUNT_OF(shape)}, shape, passage->error);
    if (passage->result == 0)
        passage->result = h5_write(passage->file, "/data/input_scale", H5T_NATIVE_INT64, 0, NULL,
                                   &scale, passage->error);

    write_counters(passage, "/model", model, step);
    if (arrays->average)
        write_counters(passage, "/ema", model, step);
}

int checkpoint_write(const char *path, struct checkpoint_header *header,
                     const struct checkpoint_arrays *arrays, const char *config,
                     const char *class_names, struct error *error)
{
    struct checksums checksums = {0};
    size_t size = 0;

    h5_lock();
    struct passage passage = {h5_create(FORMAT, VERSION, error), true, error, 0};

    passage.result = passage.file < 0 ? -1 : 0;
    pass_arrays(&passage, arrays);
    write_for_readers(&passage, arrays, header->step);
    if (passage.result == 0)
        passage.result = checksums_compute(passage.file, &checksums, error);

    memcpy(header->digest, checksums.model, sizeof header->digest);
    pass_header(&passage, header);
    pass_text(&passage, "checksum", checksums.whole, 0);
    pass_text(&passage, "config", (char *)config, 0);
    if (class_names)
        pass_text(&passage, "class_names", (char *)class_names, 0);

    void *image = passage.result == 0 ? h5_image(passage.file, &size, error) : NULL;
    h5_close(passage.file);
    h5_unlock();

    const int result = image ? file_write(path, image, size, error) : -1;
    free(image);
    return result;
}

/* Holds the HDF5 lock until end_reading(). */
static struct passage begin_reading(const char *path, struct error *error)
{
    h5_lock();
    const hid_t file = h5_open_format(path, FORMAT, VERSION, error);

    return (struct passage){file, false, error, file < 0 ? -1 : 0};
}

static int end_reading(const struct passage *passage)
{
    h5_close(passage->file);
    h5_unlock();
    return passage->result;
}

int checkpoint_read_header(const char *path, struct checkpoint_header *header, struct error *error)
{
    struct passage passage = begin_reading(path, error);

    *header = (struct checkpoint_header){0};
    pass_header(&passage, header);
    return end_reading(&passage);
}

int checkpoint_describe(const char *path, struct checkpoint_summary *summary, struct error *error)
{
    struct passage passage = begin_reading(path, error);
    struct checksums actual = {0};
    char stored[sizeof actual.whole] = "";

    *summary = (struct checkpoint_summary){0};
    pass_header(&passage, &summary->header);
    pass_text(&passage, "checksum", stored, sizeof stored);

    if (passage.result == 0 && checksums_compute(passage.file, &actual, error) < 0) {
        error_prepend(error, "%s: ", path);
        passage.result = -1;
    }
    if (passage.result == 0 && strcmp(actual.whole, stored) != 0)
        passage.result = error_input(error, "%s is damaged: it fails its checksum", path);
    if (passage.result == 0) {
        summary->model_tensors = actual.model_tensors;
        summary->model_values = actual.model_values;
        summary->config = h5_get_text(passage.file, "config", error);
        passage.result = summary->config ? 0 : -1;
    }
    return end_reading(&passage);
}

int checkpoint_read_arrays(const char *path, const struct checkpoint_arrays *arrays,
                           struct error *error)
{
    struct passage passage = begin_reading(path, error);

    pass_arrays(&passage, arrays);
    return end_reading(&passage);
}

bool checkpoint_is_one(const char *path, bool *newer)
{
    struct error error;
    int64_t version = 0;

    h5_lock();
    const hid_t file = h5_open_format(path, FORMAT, INT_MAX, &error);
    *newer =
        file >= 0 && h5_get_integer(file, "version", &version, &error) == 0 && version > VERSION;
    h5_close(file);
    h5_unlock();
    return file >= 0;
}
