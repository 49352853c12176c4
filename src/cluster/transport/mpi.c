/* The only file that calls MPI. */
#include "cluster/transport.h"

#include "base/memory.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* MPI counts in ints, so longer messages go in pieces of this many items. */
#define PIECE ((size_t)1 << 30)

/* MPI's own state is the process's, and so is this. */
static MPI_Comm node = MPI_COMM_NULL;
static MPI_Request *requests;
static size_t request_capacity;

struct phrase cluster_library(void)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    struct phrase phrase;
    int length;

    MPI_Get_library_version(version, &length);
    snprintf(phrase.text, sizeof phrase.text, "%.*s", (int)strcspn(version, ",\n"), version);
    return phrase;
}

int transport_start(struct cluster *cluster, struct error *error)
{
    int provided;

    if (MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided) != MPI_SUCCESS)
        return error_failure(error, "MPI did not start");

    MPI_Comm_rank(MPI_COMM_WORLD, &cluster->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &cluster->size);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &cluster->local_rank);
    MPI_Comm_size(node, &cluster->local_size);
    return 0;
}

void transport_stop(void)
{
    free(requests);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Comm_free(&node);
    MPI_Finalize();
}

void transport_reduce(enum transport_reduction reduction, bool local, void *values, size_t count)
{
    const struct {
        MPI_Datatype type;
        MPI_Op operation;
        size_t size;
    } kinds[] = {
        [TRANSPORT_OR_UNSIGNED] = {MPI_UNSIGNED, MPI_BOR, sizeof(unsigned)},
        [TRANSPORT_SUM_INTS] = {MPI_INT, MPI_SUM, sizeof(int)},
        [TRANSPORT_LEAST_INT] = {MPI_INT, MPI_MIN, sizeof(int)},
        [TRANSPORT_MOST_DOUBLES] = {MPI_DOUBLE, MPI_MAX, sizeof(double)},
        [TRANSPORT_SUM_FLOATS] = {MPI_FLOAT, MPI_SUM, sizeof(float)},
    };

    for (size_t done = 0; done < count; done += PIECE)
        MPI_Allreduce(MPI_IN_PLACE, (char *)values + done * kinds[reduction].size,
                      (int)MIN_OF(PIECE, count - done), kinds[reduction].type,
                      kinds[reduction].operation, local ? node : MPI_COMM_WORLD);
}

void transport_broadcast(int root, void *bytes, size_t size)
{
    for (size_t done = 0; done < size; done += PIECE)
        MPI_Bcast((char *)bytes + done, (int)MIN_OF(PIECE, size - done), MPI_BYTE, root,
                  MPI_COMM_WORLD);
}

void transport_gather(void *parts, size_t size)
{
    int ranks;

    if (size <= PIECE) {
        MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, parts, (int)size, MPI_BYTE,
                      MPI_COMM_WORLD);
        return;
    }

    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int rank = 0; rank < ranks; rank++)
        transport_broadcast(rank, (char *)parts + (size_t)rank * size, size);
}

void transport_transfer(const struct transfer *transfers, size_t count)
{
    struct error error;
    size_t started = 0;

    for (const struct transfer *transfer = transfers; transfer < transfers + count; transfer++) {
        for (size_t done = 0; done < transfer->count; done += PIECE) {
            const int length = (int)MIN_OF(PIECE, transfer->count - done);

            /* The array reaches its size in the first step. The peers are waiting, so there is no
             * way to report a failure but MPI's own. */
            if (memory_reserve(&requests, &request_capacity, started + 1, sizeof(MPI_Request),
                               &error) < 0)
                MPI_Abort(MPI_COMM_WORLD, STINT_FAILED);

            if (transfer->receive)
                MPI_Irecv(transfer->values + done, length, MPI_FLOAT, transfer->peer, 0,
                          MPI_COMM_WORLD, &requests[started++]);
            else
                MPI_Isend(transfer->values + done, length, MPI_FLOAT, transfer->peer, 0,
                          MPI_COMM_WORLD, &requests[started++]);
        }
    }
    MPI_Waitall((int)started, requests, MPI_STATUSES_IGNORE);
}

/* Transfers have the tag 0. */
#define POSTED_TAG 1

void transport_post(int peer, const void *bytes, size_t size)
{
    MPI_Request request;

    MPI_Isend(bytes, (int)size, MPI_BYTE, peer, POSTED_TAG, MPI_COMM_WORLD, &request);
    MPI_Request_free(&request);
} /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker): it does not know MPI_Request_free() */

bool transport_collect(void *bytes, size_t size)
{
    MPI_Message message;
    int arrived;

    MPI_Improbe(MPI_ANY_SOURCE, POSTED_TAG, MPI_COMM_WORLD, &arrived, &message, MPI_STATUS_IGNORE);
    if (arrived)
        MPI_Mrecv(bytes, (int)size, MPI_BYTE, &message, MPI_STATUS_IGNORE);
    return arrived;
}
