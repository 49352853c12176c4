#include "data/read/files.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_OPEN = 512,
    MAX_OPEN_IN_HDF5 = 32, /* each takes up to a few megabytes */
    SHARE_OF_LIMIT = 8     /* there are several sets, and up to two descriptors a file */
};

struct rank_place {
    struct open_file file;
    pthread_mutex_t opening; /* guards `file`, so that a slow open holds up no other seat */
    size_t opened;           /* the file that is open, if there is a descriptor */
    size_t wanted;           /* the file that the seat was last given to */
    int users;
};

struct files {
    pthread_mutex_t lock;
    pthread_cond_t seat_freed;
    struct rank_place *seats;
    size_t seat_count;
    size_t next_seat;
    struct rank_place **seat_of; /* for each file; may be NULL or out of date */
};

static void close_file(struct open_file *file)
{
    if (file->descriptor >= 0)
        close(file->descriptor);
    file->descriptor = -1;
    if (file->handle < 0)
        return;

    h5_lock();
    for (int i = 0; i < FILE_MAX_DATASETS; i++)
        h5_close(file->datasets[i]);
    h5_close(file->handle);
    h5_unlock();
    file->handle = -1;
}

struct files *files_create(size_t count, bool uses_hdf5, struct error *error)
{
    struct files *files = memory_allocate(1, sizeof *files, error);
    struct rlimit limit = {.rlim_cur = 256};

    if (!files)
        return NULL;
    pthread_mutex_init(&files->lock, NULL);
    pthread_cond_init(&files->seat_freed, NULL);

    getrlimit(RLIMIT_NOFILE, &limit);
    const size_t most = uses_hdf5 ? MAX_OPEN_IN_HDF5 : MAX_OPEN;
    const size_t allowed = MIN_OF(most, limit.rlim_cur / SHARE_OF_LIMIT);
    const size_t seats = MAX_OF(MIN_OF(allowed, count), 1);

    files->seats = memory_allocate(seats, sizeof *files->seats, error);
    files->seat_of = memory_allocate(count, sizeof(struct rank_place *), error);
    if (!files->seats || !files->seat_of) {
        files_destroy(files);
        return NULL;
    }

    files->seat_count = seats;
    for (size_t i = 0; i < seats; i++) {
        files->seats[i].file = (struct open_file){.descriptor = -1, .handle = -1};
        pthread_mutex_init(&files->seats[i].opening, NULL);
    }
    return files;
}

void files_destroy(struct files *files)
{
    if (!files)
        return;

    for (size_t i = 0; files->seats && i < files->seat_count; i++) {
        close_file(&files->seats[i].file);
        pthread_mutex_destroy(&files->seats[i].opening);
    }
    pthread_cond_destroy(&files->seat_freed);
    pthread_mutex_destroy(&files->lock);
    free(files->seat_of);
    free(files->seats);
    free(files);
}

/* The file's seat, else the next that is not in use, else NULL. */
static struct rank_place *find_seat(struct files *files, size_t index)
{
    struct rank_place *seat = files->seat_of[index];

    if (seat && seat->wanted == index)
        return seat;

    for (size_t tried = 0; tried < files->seat_count; tried++) {
        seat = &files->seats[files->next_seat++ % files->seat_count];
        if (seat->users == 0) {
            seat->wanted = index;
            files->seat_of[index] = seat;
            return seat;
        }
    }
    return NULL;
}

static struct file_stamp stamp_of(const struct stat *status)
{
    const uint64_t billion = 1000000000;

    return (struct file_stamp){
        .bytes = status->st_size,
        .written = (int64_t)((uint64_t)status->st_mtim.tv_sec * billion + status->st_mtim.tv_nsec),
        .changed = (int64_t)((uint64_t)status->st_ctim.tv_sec * billion + status->st_ctim.tv_nsec),
        .inode = status->st_ino};
}

int file_stamp_take(struct file_stamp *stamp, const char *path, struct error *error)
{
    struct stat status;

    if (stat(path, &status) != 0)
        return error_input(error, "%s: %m", path);
    *stamp = stamp_of(&status);
    return 0;
}

/* A file that has kept its size may only have been touched, as against a purge of scratch space. So
 * that is a failure after which a job is requeued, and the next stint compares the samples. */
static int compare_stamps(const struct file_stamp *was, struct file_stamp is, const char *path,
                          struct error *error)
{
    if (is.bytes != was->bytes)
        return error_input(error, "%s changed while it was in use; put it back as it was", path);
    if (is.written != was->written)
        return error_failure(error,
                             "%s changed while it was in use, or was touched; repeat the command, "
                             "and a run goes on if its samples are as they were",
                             path);
    return 0;
}

int file_stamp_check(const struct file_stamp *stamp, const char *path, struct error *error)
{
    struct stat status;

    return stat(path, &status) == 0 ? compare_stamps(stamp, stamp_of(&status), path, error) : 0;
}

int file_check(const struct open_file *file, struct error *error)
{
    struct stat status;

    if (fstat(file->descriptor, &status) != 0)
        return error_failure(error, "cannot read %s: %m", file->path);
    return compare_stamps(file->stamp, stamp_of(&status), file->path, error);
}

static int open_file(struct open_file *file, const char *path, const struct file_stamp *stamp,
                     struct error *error)
{
    close_file(file);
    file->path = path;
    file->stamp = stamp;
    file->descriptor = open(path, O_RDONLY | O_CLOEXEC);
    return file->descriptor < 0 ? error_failure(error, "cannot read %s: %m", path) : 0;
}

struct open_file *files_take(struct files *files, size_t index, const char *path,
                             const struct file_stamp *stamp, struct error *error)
{
    struct rank_place *seat;
    int result = 0;

    pthread_mutex_lock(&files->lock);
    while (!(seat = find_seat(files, index)))
        pthread_cond_wait(&files->seat_freed, &files->lock);
    seat->users++;
    pthread_mutex_unlock(&files->lock);

    pthread_mutex_lock(&seat->opening);
    if (seat->file.descriptor < 0 || seat->opened != index)
        result = open_file(&seat->file, path, stamp, error);
    seat->opened = index;
    pthread_mutex_unlock(&seat->opening);

    if (result < 0) {
        files_give_back(files, &seat->file);
        return NULL;
    }
    return &seat->file;
}

void files_give_back(struct files *files, struct open_file *file)
{
    struct rank_place *seat = (struct rank_place *)file;

    pthread_mutex_lock(&files->lock);
    if (--seat->users == 0)
        pthread_cond_broadcast(&files->seat_freed);
    pthread_mutex_unlock(&files->lock);
}

int file_read_at(const struct open_file *file, int64_t address, size_t size, void *bytes,
                 struct error *error)
{
    for (size_t done = 0; done < size;) {
        const ssize_t got =
            pread(file->descriptor, (char *)bytes + done, size - done, address + (off_t)done);

        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0)
            return error_failure(error, "cannot read %s: %m", file->path);
        if (got == 0)
            return error_input(error, "%s is truncated or damaged; copy it again", file->path);
        done += (size_t)got;
    }
    return 0;
}

hid_t file_dataset(struct open_file *file, int which, const char *name, struct error *error)
{
    if (file->handle < 0) {
        /* Another file may have taken the name since the descriptor was opened. */
        const hid_t handle = h5_open(file->path, error);

        if (file_stamp_check(file->stamp, file->path, error) < 0 || handle < 0) {
            h5_close(handle);
            return -1;
        }
        file->handle = handle;
        for (int i = 0; i < FILE_MAX_DATASETS; i++)
            file->datasets[i] = -1;
    }

    if (file->datasets[which] < 0 || file->names[which] != name) {
        const hid_t access = H5Pcreate(H5P_DATASET_ACCESS);

        h5_close(file->datasets[which]);
        file->names[which] = name;

        /* The set has a cache of its own, within a budget. */
        H5Pset_chunk_cache(access, 0, 0, 0);
        file->datasets[which] = H5Dopen2(file->handle, name, access);
        h5_close(access);
    }
    if (file->datasets[which] < 0)
        return error_input(error, "%s: %s is missing or damaged", file->path, name);
    return file->datasets[which];
}
