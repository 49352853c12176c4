/* Preloaded, keeps rank 1 listening in each wait of MPI_Init() until long after the wait is over,
 * as a busy node might. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void opal_progress(void);

void opal_progress(void)
{
    static int slow_calls = 2;
    void (*progress)(void) = dlsym(RTLD_NEXT, "opal_progress");
    int (*initialized)(int *) = dlsym(RTLD_DEFAULT, "MPI_Initialized");
    const char *rank = getenv("PMIX_RANK");
    int done;

    initialized(&done);
    progress();
    if (done || !rank || strcmp(rank, "1") != 0 || slow_calls-- <= 0)
        return;

    for (int i = 0; i < 1000; i++) {
        usleep(1000);
        progress();
    }
}
