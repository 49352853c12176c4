/* Calls that the linker diverts (--wrap) in a program with the emulator. */
#include "cuda/emulator/emulator.h"

#include "backend/backend.h"
#include "base/clock.h"

#include <dlfcn.h>
#include <sched.h>
#include <stdlib.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): the names are the linker's */
__typeof__(backend_create) __real_backend_create, __wrap_backend_create;

struct backend *__wrap_backend_create(const struct backend_options *options, struct error *error)
{
    struct backend *backend = __real_backend_create(options, error);
    const char *bucket = getenv("STINT_EMULATED_BUCKET");

    if (backend && bucket)
        backend->bucket_bytes = strtoul(bucket, NULL, 10);
    return backend;
}

__typeof__(dlopen) __real_dlopen, __wrap_dlopen;

/* The emulated machine lacks NVIDIA's own libraries, wherever the real one has them. Those are
 * known by a function that their stand-ins lack. */
void *__wrap_dlopen(const char *file, int flags)
{
    void *library = __real_dlopen(file, flags);

    if (library && (dlsym(library, "cudnnGetProperty") || dlsym(library, "cublasLtGetProperty") ||
                    dlsym(library, "ncclCommSplit")))
        return __real_dlopen("a library for the emulated GPU", flags);
    return library;
}

#ifdef STINT_MPI
#include <mpi.h>

/* A real GPU goes on while its host waits in MPI, and another rank may depend on that. The delay
 * keeps a short wait from running work sooner than need be. */
static int wait_and_serve(int count, MPI_Request *requests)
{
    const double start = clock_seconds();
    int done = 0;

    while (MPI_Testall(count, requests, &done, MPI_STATUSES_IGNORE) == MPI_SUCCESS && !done) {
        if (clock_seconds() - start < 0.01) {
            sched_yield();
            continue;
        }
        emulator_serve_peers();
        clock_sleep(200e-6);
    }
    return MPI_SUCCESS;
}

__typeof__(MPI_Allreduce) __wrap_MPI_Allreduce;
__typeof__(MPI_Allgather) __wrap_MPI_Allgather;
__typeof__(MPI_Bcast) __wrap_MPI_Bcast;
__typeof__(MPI_Barrier) __wrap_MPI_Barrier;
__typeof__(MPI_Waitall) __wrap_MPI_Waitall;

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it does not know MPI_Testall() */
int __wrap_MPI_Allreduce(const void *from, void *to, int count, MPI_Datatype type, MPI_Op operation,
                         MPI_Comm ranks)
{
    MPI_Request request;

    MPI_Iallreduce(from, to, count, type, operation, ranks, &request);
    return wait_and_serve(1, &request);
}

int __wrap_MPI_Allgather(const void *from, int from_count, MPI_Datatype from_type, void *to,
                         int to_count, MPI_Datatype to_type, MPI_Comm ranks)
{
    MPI_Request request;

    MPI_Iallgather(from, from_count, from_type, to, to_count, to_type, ranks, &request);
    return wait_and_serve(1, &request);
}

int __wrap_MPI_Bcast(void *values, int count, MPI_Datatype type, int root, MPI_Comm ranks)
{
    MPI_Request request;

    MPI_Ibcast(values, count, type, root, ranks, &request);
    return wait_and_serve(1, &request);
}

int __wrap_MPI_Barrier(MPI_Comm ranks)
{
    MPI_Request request;

    MPI_Ibarrier(ranks, &request);
    return wait_and_serve(1, &request);
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

__typeof__(MPI_Comm_split_type) __wrap_MPI_Comm_split_type;

int __wrap_MPI_Comm_split_type(MPI_Comm ranks, int type, int key, MPI_Info info, MPI_Comm *node)
{
    const char *number = getenv("STINT_EMULATED_NODE");

    (void)type;
    (void)info;
    return MPI_Comm_split(ranks, number ? (int)strtol(number, NULL, 10) : 0, key, node);
}

int __wrap_MPI_Waitall(int count, MPI_Request requests[], MPI_Status *statuses)
{
    (void)statuses;
    return wait_and_serve(count, requests);
}
#endif
/* NOLINTEND(bugprone-reserved-identifier) */
