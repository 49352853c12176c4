#include "cli/spawned_output.h"

#include "cluster/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct copying {
    FILE *from;
    FILE *to;
    int cause; /* of the first write that failed, or 0 */
};

/* After a failure it reads on, so that no rank waits for it. */
static void *copy_lines(void *context)
{
    struct copying *copying = context;
    char line[BUFSIZ];

    while (fgets(line, sizeof line, copying->from)) {
        if (copying->cause == 0 && (fputs(line, copying->to) < 0 || fflush(copying->to) != 0))
            copying->cause = errno;
    }
    return NULL;
}

/* Closes `inlet`, the end of the pipe that the ranks are to write to. */
static int spawn_into(int inlet, struct copying *copying, int ranks, struct error *error)
{
    pthread_t thread;
    const int cause = pthread_create(&thread, NULL, copy_lines, copying);

    if (cause == 0)
        dup2(inlet, STDOUT_FILENO);
    close(inlet);
    if (cause != 0)
        return error_failure(error, "cannot start a thread for the ranks' output: %s",
                             strerror(cause));

    const int status = spawn_ranks(ranks, error);
    dup2(fileno(copying->to), STDOUT_FILENO);
    pthread_join(thread, NULL);

    if (status == STINT_OK && copying->cause != 0)
        return error_failure(error, "cannot write to standard output: %s",
                             strerror(copying->cause));
    return status;
}

int spawned_output_run(int ranks, struct error *error)
{
    struct copying copying = {.to = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "w")};
    int ends[2];

    if (copying.to && pipe2(ends, O_CLOEXEC) == 0)
        copying.from = fdopen(ends[0], "r");

    const int status = copying.from ? spawn_into(ends[1], &copying, ranks, error)
                                    : error_failure(error, "cannot pass on to standard output: %m");

    if (copying.from)
        fclose(copying.from);
    if (copying.to)
        fclose(copying.to);
    return status;
}
