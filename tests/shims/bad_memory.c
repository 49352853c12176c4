/* For LD_PRELOAD: on the rank that BAD_MEMORY_RANK names, changes a value in the first large
 * broadcast, as a fault in its memory would. In a stint that resumes, that is the first weight. */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* Open MPI's handles are pointers. */
typedef int broadcast(void *bytes, int count, void *type, int root, void *world);

broadcast MPI_Bcast;

int MPI_Bcast(void *bytes, int count, void *type, int root, void *world)
{
    static bool done;
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    const char *chosen = getenv("BAD_MEMORY_RANK");
    const int result =
        ((broadcast *)dlsym(RTLD_NEXT, "MPI_Bcast"))(bytes, count, type, root, world);

    if (!done && count > 100000 && rank && chosen && strcmp(rank, chosen) == 0) {
        ((unsigned char *)bytes)[1] ^= 1;
        done = true;
    }
    return result;
}
