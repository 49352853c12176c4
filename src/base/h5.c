#include "base/h5.h"

#include "base/file.h"
#include "base/h5_seal.h"
#include "base/memory.h"
#include "base/text.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NETCDF_3 "a netCDF-3 file, which is not HDF5; convert it with 'nccopy -k nc4 OLD.nc NEW.nc'"

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

void h5_lock(void)
{
    /* A thread-safe HDF5 keeps its error printer per thread. */
    static _Thread_local bool silenced;

    pthread_mutex_lock(&lock);
    if (!silenced)
        H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    silenced = true;
}

void h5_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

void h5_close(hid_t handle)
{
    if (handle >= 0)
        H5Idec_ref(handle);
}

static int unreadable(hid_t location, const char *name, const char *problem, struct error *error)
{
    struct path path = {""};

    H5Fget_name(location, path.text, sizeof path.text);
    return error_input(error, "%s: '%s' %s", path.text, name, problem);
}

/* What is often taken for HDF5, by how it begins. */
static const struct {
    const char *start;
    const char *what;
} lookalikes[] = {
    {"version https://git-lfs", "a Git LFS pointer, not the data; fetch it with 'git lfs pull'"},
    {"MATLAB 5.0",
     "in MATLAB's version 5 format, which is not HDF5; load it and save it again with save -v7.3"},
    {"MATLAB 7.3", "a truncated or damaged MATLAB file; copy it again"},
    {"CDF\1", NETCDF_3},
    {"CDF\2", NETCDF_3},
    {"CDF\5", NETCDF_3},
    {"\x0e\3\x13\1", "an HDF4 file, not HDF5; convert it with h4toh5"},
    {"\x1f\x8b", "compressed with gzip, not an HDF5 file"},
    {"PK\3\4", "a zip archive, such as NumPy's .npz or PyTorch's .pt, not an HDF5 file"},
};

/* From version 3 on, a superblock has flags for a writer that has not closed the file. */
static int explain_damage(const char *path, const char *superblock, struct error *error)
{
    if (superblock[8] >= 3 && superblock[11] != 0)
        return error_input(error,
                           "%s is still open in the program that writes it; wait for that to close "
                           "it or, if it has crashed, run 'h5clear -s' on the file",
                           path);
    return error_input(error,
                       "%s is a truncated or damaged HDF5 file, or its writer has not closed it; "
                       "wait for that, or copy it again",
                       path);
}

static int explain_unopened(const char *path, struct error *error)
{
    char start[64] = "";
    FILE *file = fopen(path, "rbe");

    if (!file)
        return error_input(error, "%s: %m", path);

    const size_t size = fread(start, 1, sizeof start - 1, file);
    fclose(file);

    if (file_is_folder(path))
        return error_input(error, "%s is a folder, not an HDF5 file", path);
    if (size == 0)
        return error_input(error, "%s is empty, not an HDF5 file; copy it again", path);
    if (text_starts_with(start, "\x89HDF"))
        return explain_damage(path, start, error);

    for (size_t i = 0; i < COUNT_OF(lookalikes); i++) {
        if (text_starts_with(start, lookalikes[i].start))
            return error_input(error, "%s is %s", path, lookalikes[i].what);
    }
    return error_input(error, "%s is not an HDF5 file", path);
}

hid_t h5_open(const char *path, struct error *error)
{
    const hid_t access = H5Pcreate(H5P_FILE_ACCESS);

    /* Whatever HDF5_DRIVER says, so that the file's handle is a descriptor. */
    H5Pset_fapl_sec2(access);
    /* That driver wants a link's real path, which a file in memory lacks. */
    if (text_starts_with(path, "/proc/self/fd/") && !realpath(path, (struct path){""}.text))
        H5Pset_fapl_stdio(access);
    /* Locks fail on many Lustre and NFS mounts. */
    H5Pset_file_locking(access, false, true);
    const hid_t file = H5Fopen(path, H5F_ACC_RDONLY, access);
    h5_close(access);

    return file < 0 ? explain_unopened(path, error) : file;
}

hid_t h5_open_format(const char *path, const char *format, int version, struct error *error)
{
    int64_t found_version = 0;
    int result = 0;

    if (h5_seal_check(path, format) == H5_SEAL_BROKEN)
        return error_input(error, "%s is damaged: it fails its checksum", path);

    const hid_t file = h5_open(path, error);
    if (file < 0)
        return -1;

    char *found = h5_get_text(file, "format", error);
    if (!found || strcmp(found, format) != 0 ||
        h5_get_integer(file, "version", &found_version, error) < 0)
        result = error_input(error, "%s is not a %s file", path, format);
    else if (found_version > version)
        result = error_input(error,
                             "%s has version %" PRId64 " of its format, and this stint reads up "
                             "to version %d; use a newer stint",
                             path, found_version, version);
    free(found);

    if (result < 0) {
        h5_close(file);
        return -1;
    }
    return file;
}

static hid_t untimed(hid_t list_class)
{
    const hid_t list = H5Pcreate(list_class);

    H5Pset_obj_track_times(list, false);
    return list;
}

hid_t h5_create(const char *format, int version, struct error *error)
{
    /* Open files in memory are told apart by name. No real file can lie under this one. */
    static unsigned long created;
    char name[48];
    const hid_t creation = untimed(H5P_FILE_CREATE);
    const hid_t access = H5Pcreate(H5P_FILE_ACCESS);

    snprintf(name, sizeof name, "/dev/null/%lu", created++);
    H5Pset_fapl_core(access, 1 << 20, false);
    /* From this format on, HDF5 checksums its own metadata. */
    H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V18);
    const hid_t file = H5Fcreate(name, H5F_ACC_TRUNC, creation, access);
    h5_close(access);
    h5_close(creation);

    if (file < 0)
        return error_failure(error, "cannot build a %s file in memory", format);
    if (h5_set_text(file, "format", format, error) < 0 ||
        h5_set_integer(file, "version", version, error) < 0) {
        h5_close(file);
        return -1;
    }
    return file;
}

void *h5_image(hid_t file, size_t *size, struct error *error)
{
    const ssize_t length = H5Fflush(file, H5F_SCOPE_LOCAL) < 0 ? -1 : H5Fget_file_image(file, 0, 0);
    void *image = length < 0 ? NULL : memory_allocate((size_t)length, 1, error);
    void **memory = NULL;

    /* H5Fget_file_image() would clear a flag in the superblock, and in HDF5 1.10 leave its checksum
     * wrong. Readers ignore that flag in this format, so the bytes are taken as they are. */
    if (!image || H5Fget_vfd_handle(file, H5P_DEFAULT, (void **)&memory) < 0) {
        free(image);
        error_describe(error, STINT_FAILED, "out of memory while building an HDF5 file");
        return NULL;
    }
    *size = (size_t)length;
    return memcpy(image, *memory, *size);
}

bool h5_exists(hid_t location, const char *name)
{
    return H5Oexists_by_name(location, name, H5P_DEFAULT) > 0;
}

static int set_attribute(hid_t object, const char *name, hid_t type, const void *value,
                         struct error *error)
{
    const hid_t space = H5Screate(H5S_SCALAR);
    const hid_t attribute = H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    const bool written = attribute >= 0 && H5Awrite(attribute, type, value) >= 0;

    h5_close(attribute);
    h5_close(space);
    return written ? 0 : error_failure(error, "cannot store the HDF5 attribute '%s'", name);
}

static int get_attribute(hid_t object, const char *name, hid_t type, void *value,
                         struct error *error)
{
    const hid_t attribute = H5Aopen(object, name, H5P_DEFAULT);
    const hid_t space = attribute < 0 ? -1 : H5Aget_space(attribute);
    const bool read = space >= 0 && H5Sget_simple_extent_npoints(space) == 1 &&
                      H5Aread(attribute, type, value) >= 0;

    h5_close(space);
    h5_close(attribute);
    return read ? 0
                : unreadable(object, name, "is missing among the attributes, or damaged", error);
}

hid_t h5_text_type(void)
{
    const hid_t type = H5Tcopy(H5T_C_S1);

    H5Tset_size(type, H5T_VARIABLE);
    H5Tset_cset(type, H5T_CSET_UTF8);
    return type;
}

int h5_set_text(hid_t object, const char *name, const char *text, struct error *error)
{
    const hid_t type = h5_text_type();
    const int result = set_attribute(object, name, type, &text, error);

    h5_close(type);
    return result;
}

int h5_set_integer(hid_t object, const char *name, int64_t value, struct error *error)
{
    return set_attribute(object, name, H5T_NATIVE_INT64, &value, error);
}

char *h5_get_text(hid_t object, const char *name, struct error *error)
{
    const hid_t type = h5_text_type();
    char *stored = NULL;
    char *text = NULL;

    if (get_attribute(object, name, type, &stored, error) == 0)
        text = text_format(error, "%s", stored ? stored : "");
    H5free_memory(stored);
    h5_close(type);
    return text;
}

int h5_get_integer(hid_t object, const char *name, int64_t *value, struct error *error)
{
    return get_attribute(object, name, H5T_NATIVE_INT64, value, error);
}

int h5_get_real(hid_t object, const char *name, double *value, struct error *error)
{
    return get_attribute(object, name, H5T_NATIVE_DOUBLE, value, error);
}

/* HDF5 can make the groups on a name's way itself, but would stamp them with the time. */
static void make_groups(hid_t location, const char *name)
{
    const hid_t creation = untimed(H5P_GROUP_CREATE);
    struct path group;

    for (const char *slash = strchr(name + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        snprintf(group.text, sizeof group.text, "%.*s", (int)(slash - name), name);
        if (!h5_exists(location, group.text))
            h5_close(H5Gcreate2(location, group.text, H5P_DEFAULT, creation, H5P_DEFAULT));
    }
    h5_close(creation);
}

hid_t h5_reserve(hid_t location, const char *name, hid_t type, int rank, const hsize_t *extents)
{
    make_groups(location, name);

    const hid_t creation = untimed(H5P_DATASET_CREATE);
    const hid_t space = H5Screate_simple(rank, extents, NULL);

    H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY);
    H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER);

    const hid_t dataset =
        H5Dcreate2(location, name, type, space, H5P_DEFAULT, creation, H5P_DEFAULT);
    h5_close(space);
    h5_close(creation);
    return dataset;
}

int h5_write(hid_t location, const char *name, hid_t type, int rank, const hsize_t *extents,
             const void *values, struct error *error)
{
    make_groups(location, name);

    const hid_t creation = untimed(H5P_DATASET_CREATE);
    const hid_t space = H5Screate_simple(rank, extents, NULL);
    const hid_t dataset =
        H5Dcreate2(location, name, type, space, H5P_DEFAULT, creation, H5P_DEFAULT);
    const bool written =
        dataset >= 0 && (H5Sget_simple_extent_npoints(space) == 0 ||
                         H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0);

    h5_close(dataset);
    h5_close(space);
    h5_close(creation);
    return written ? 0 : error_failure(error, "cannot store the HDF5 dataset '%s'", name);
}

int64_t h5_count(hid_t location, const char *name, struct error *error)
{
    const hid_t dataset = H5Dopen2(location, name, H5P_DEFAULT);
    const hid_t space = dataset < 0 ? -1 : H5Dget_space(dataset);
    const int64_t count = space < 0 ? -1 : H5Sget_simple_extent_npoints(space);

    h5_close(space);
    h5_close(dataset);
    return count < 0 ? unreadable(location, name, "is missing or damaged", error) : count;
}

int h5_read(hid_t location, const char *name, hid_t type, size_t count, void *values,
            struct error *error)
{
    const int64_t found = h5_count(location, name, error);

    if (found < 0)
        return -1;
    if ((size_t)found != count) {
        unreadable(location, name, "has", error);
        error_append(error, " %" PRId64 " values, where %zu are needed", found, count);
        return -1;
    }

    const hid_t dataset = H5Dopen2(location, name, H5P_DEFAULT);
    const bool read =
        count == 0 || H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0;

    h5_close(dataset);
    return read ? 0 : unreadable(location, name, "is damaged", error);
}

/* Selects the largest box that begins with the `first` element and holds a run of at most `count`,
 * and leaves its extents in `box`. Returns how many it holds. */
static size_t select_run(hid_t space, size_t first, size_t count, hsize_t *box)
{
    hsize_t start[H5S_MAX_RANK];
    size_t run = 1;
    bool grows = true;

    for (int axis = H5Sget_simple_extent_dims(space, box, NULL) - 1; axis >= 0; axis--) {
        const hsize_t extent = box[axis];

        start[axis] = first % extent;
        first /= extent;
        box[axis] = grows ? MIN_OF(extent - start[axis], count / run) : 1;
        grows &= box[axis] == extent;
        run *= box[axis];
    }
    H5Sselect_hyperslab(space, H5S_SELECT_SET, start, NULL, box, NULL);
    return run;
}

int h5_read_range(hid_t dataset, hid_t type, size_t first, size_t count, void *values)
{
    const hid_t space = H5Dget_space(dataset);
    const hssize_t total = H5Sget_simple_extent_npoints(space);
    bool is_read = total >= 0 && first + count <= (size_t)total;

    if (is_read && count > 0 && count == (size_t)total) {
        is_read = H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0;
        count = 0;
    }
    for (size_t done = 0, run; is_read && done < count; done += run) {
        hsize_t box[H5S_MAX_RANK];

        run = select_run(space, first + done, count - done, box);

        const hid_t memory = H5Screate_simple(H5Sget_simple_extent_ndims(space), box, NULL);
        is_read = H5Dread(dataset, type, memory, space, H5P_DEFAULT,
                          (char *)values + done * H5Tget_size(type)) >= 0;
        h5_close(memory);
    }
    h5_close(space);
    return is_read ? 0 : -1;
}
