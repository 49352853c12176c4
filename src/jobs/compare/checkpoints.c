/* Finds the tensors in which two checkpoints differ, and by how much. */
#include "jobs/compare/findings.h"

#include "base/h5.h"
#include "base/text.h"
#include "cluster/watchdog.h"
#include "store/checkpoint/import.h"
#include "store/checkpoint/parts.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    BLOCK_VALUES = 1 << 18
};

/* Of one tensor's values so far. */
struct measure {
    int64_t differing;
    double largest;
    double scale;
};

struct gap {
    char *text;     /* begins with the tensor's name */
    double largest; /* infinite where the values cannot be paired */
};

struct search {
    const struct findings *findings;
    const struct path *paths;
    hid_t files[2];
    int64_t versions[2];
    int side; /* whose datasets are being visited */
    size_t tensors;
    struct gap *gaps;
    size_t count;
    size_t capacity;
    struct error *error;
};

/* Takes over the text, which is NULL if making it failed. */
static int add_gap(struct search *search, double largest, char *text)
{
    if (!text || memory_reserve(&search->gaps, &search->capacity, search->count + 1,
                                sizeof *search->gaps, search->error) < 0) {
        free(text);
        return -1;
    }
    search->gaps[search->count++] = (struct gap){text, largest};
    return 0;
}

/* Groups and text are not. A name may go through groups that the file lacks. */
static bool is_tensor(hid_t file, const char *name)
{
    const hid_t dataset = H5Dopen2(file, name, H5P_DEFAULT);
    const hid_t type = dataset < 0 ? -1 : H5Dget_type(dataset);
    const H5T_class_t class = type < 0 ? H5T_NO_CLASS : H5Tget_class(type);

    h5_close(type);
    h5_close(dataset);
    return class == H5T_FLOAT || class == H5T_INTEGER;
}

static bool have_one_shape(const hid_t files[2], const char *name)
{
    const hid_t first = H5Dopen2(files[0], name, H5P_DEFAULT);
    const hid_t second = H5Dopen2(files[1], name, H5P_DEFAULT);
    const bool same = datasets_have_one_shape(first, second);

    h5_close(first);
    h5_close(second);
    return same;
}

static int measure_block(const struct search *search, const hid_t datasets[2], size_t first,
                         size_t count, double *values, struct measure *measure)
{
    const double *references = values + count;

    if (h5_read_range(datasets[0], H5T_NATIVE_DOUBLE, first, count, values) < 0 ||
        h5_read_range(datasets[1], H5T_NATIVE_DOUBLE, first, count, values + count) < 0)
        return -1;

    for (size_t i = 0; i < count; i++) {
        const double distance = fabs(values[i] - references[i]);

        measure->scale = fmax(measure->scale, fabs(references[i]));
        if (!values_agree(search->findings->options, values[i], references[i])) {
            measure->differing++;
            measure->largest = isnan(distance) ? INFINITY : fmax(measure->largest, distance);
        }
    }
    watchdog_progress();
    return 0;
}

static int search_tensor(struct search *search, const char *name)
{
    struct error *error = search->error;
    const int64_t count = h5_count(search->files[0], name, error);
    double *values =
        count < 0 ? NULL
                  : memory_allocate(2 * (size_t)MIN_OF(count, BLOCK_VALUES), sizeof *values, error);
    hid_t datasets[2] = {-1, -1};
    struct measure measure = {0};
    int result = values ? 0 : -1;

    for (int side = 0; side < 2 && result == 0; side++) {
        datasets[side] =
            parts_open_dataset(search->files[side], search->paths[side].text, name, NULL, error);
        result = datasets[side] < 0 ? -1 : 0;
    }
    for (int64_t done = 0; result == 0 && done < count; done += BLOCK_VALUES)
        result = measure_block(search, datasets, (size_t)done,
                               (size_t)MIN_OF(count - done, BLOCK_VALUES), values, &measure);
    h5_close(datasets[0]);
    h5_close(datasets[1]);
    free(values);

    if (result < 0 || measure.differing == 0)
        return result;
    return add_gap(search, measure.largest,
                   text_format(error, "%s: %s of %s value%s, by up to %.3g (the largest is %.3g)",
                               name, text_count(measure.differing).text, text_count(count).text,
                               text_plural(count), measure.largest, measure.scale));
}

/* What a checkpoint notes about its data is no result, and version 1 notes it differently. Nor
 * is its graph. */
static bool is_comparable(const struct search *search, const char *name)
{
    if (strcmp(name, IMPORT_GRAPH) == 0)
        return false;
    return (search->versions[0] == 1) == (search->versions[1] == 1) ||
           !text_starts_with(name, "data/") ||
           !(text_ends_with(name, "/description") || text_ends_with(name, "_digest"));
}

static herr_t visit(hid_t file, const char *name, const H5L_info_t *link, void *context)
{
    struct search *search = context;
    const bool shared = is_tensor(search->files[!search->side], name);

    (void)link;
    if (!is_tensor(file, name) || !is_comparable(search, name) || (shared && search->side == 1))
        return 0;

    search->tensors++;
    if (!shared)
        return add_gap(search, INFINITY,
                       text_format(search->error, "%s: only in %s", name,
                                   search->findings->names[search->side]));
    if (!have_one_shape(search->files, name))
        return add_gap(search, INFINITY, text_format(search->error, "%s: in its shape", name));
    return search_tensor(search, name);
}

static int search_files(struct search *search)
{
    const struct path *paths = search->paths;
    int result = -1;

    h5_lock();
    search->files[0] = h5_open(paths[0].text, search->error);
    search->files[1] = search->files[0] < 0 ? -1 : h5_open(paths[1].text, search->error);
    if (search->files[1] >= 0) {
        /* visit() may have a better message. */
        error_describe(search->error, STINT_BAD_INPUT, "the tensors of %s and %s cannot be read",
                       paths[0].text, paths[1].text);
        result = 0;
    }

    for (search->side = 0; search->side < 2 && result >= 0; search->side++)
        result = H5Lvisit(search->files[search->side], H5_INDEX_NAME, H5_ITER_INC, visit, search);
    h5_close(search->files[0]);
    h5_close(search->files[1]);
    h5_unlock();
    return result < 0 ? -1 : 0;
}

/* The model's own come first. */
static int worst_first(const void *left, const void *right)
{
    const struct gap *first = left;
    const struct gap *second = right;
    const int by_group =
        text_starts_with(second->text, "model/") - text_starts_with(first->text, "model/");

    if (by_group != 0)
        return by_group;
    if (first->largest != second->largest)
        return first->largest > second->largest ? -1 : 1;
    return strcmp(first->text, second->text);
}

static void list_gaps(struct findings *findings, const char *title, const struct search *search)
{
    const size_t listed =
        findings->options->lists_all ? search->count : MIN_OF(search->count, MAX_LISTED);

    qsort(search->gaps, search->count, sizeof *search->gaps, worst_first);
    fprintf(findings->details, "\n  %s differ in %zu of %zu tensors", title, search->count,
            search->tensors);
    for (size_t i = 0; i < listed; i++)
        fprintf(findings->details, "\n    %s", search->gaps[i].text);
    if (listed < search->count)
        fprintf(findings->details, "\n    and %zu more", search->count - listed);
}

int compare_checkpoints(struct findings *findings, const char *title, const struct path paths[2],
                        struct error *error)
{
    struct search search = {.findings = findings, .paths = paths, .error = error};
    struct checkpoint_header headers[2];

    for (int side = 0; side < 2; side++) {
        struct checkpoint_summary summary;

        if (checkpoint_describe(paths[side].text, &summary, error) < 0)
            return -1;
        headers[side] = summary.header;
        search.versions[side] = summary.version;
        free(summary.config);
    }

    const int result = search_files(&search);
    if (headers[0].step != headers[1].step)
        fprintf(findings->details, "\n  %s are of steps %" PRId64 " and %" PRId64, title,
                headers[0].step, headers[1].step);
    if (search.count > 0)
        list_gaps(findings, title, &search);
    if (search.count > 0 && (strcmp(headers[0].processor, headers[1].processor) != 0 ||
                             strcmp(headers[0].libraries, headers[1].libraries) != 0))
        fprintf(findings->details, "\n  %s come from %s with %s, and from %s with %s", title,
                headers[0].processor, headers[0].libraries, headers[1].processor,
                headers[1].libraries);

    findings->differ |= search.count > 0 || headers[0].step != headers[1].step;
    findings->tensors += (int64_t)search.tensors;
    for (size_t i = 0; i < search.count; i++)
        free(search.gaps[i].text);
    free(search.gaps);
    return result;
}
