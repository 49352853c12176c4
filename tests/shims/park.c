/* For LD_PRELOAD: lets a test catch a short run midway, on a machine of any speed.
 *
 * If the file RUN.parked does not exist, a stint makes it while writing its second checkpoint, and
 * leaves that unfinished until it has taken a signal or something is written to the file. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static void (*handlers[NSIG])(int);
static atomic_bool signalled;

static void handle(int number)
{
    handlers[number](number);
    signalled = true;
}

int sigaction(int number, const struct sigaction *action, struct sigaction *before)
{
    __typeof__(sigaction) *real = dlsym(RTLD_NEXT, "sigaction");

    if (strcmp(program_invocation_short_name, "stint") != 0 || !action ||
        (number != SIGTERM && number != SIGUSR1) || action->sa_flags != SA_RESTART)
        return real(number, action, before);

    struct sigaction diverted = *action;
    handlers[number] = action->sa_handler;
    diverted.sa_handler = handle;
    return real(number, &diverted, before);
}

static void park(const char *marker)
{
    const int descriptor = open(marker, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    struct stat status;

    if (descriptor < 0)
        return;
    while (!signalled && fstat(descriptor, &status) == 0 && status.st_size == 0)
        usleep(10000);
    close(descriptor);
}

int fsync(int descriptor)
{
    static atomic_int checkpoints;
    char link_name[32];
    char path[PATH_MAX] = "";

    snprintf(link_name, sizeof link_name, "/proc/self/fd/%d", descriptor);
    char *draft =
        readlink(link_name, path, sizeof path - 1) > 0 ? strstr(path, "/checkpoints/.step-") : NULL;

    if (draft && ++checkpoints == 2 && !signalled) {
        memcpy(draft, ".parked", sizeof ".parked");
        park(path);
    }
    return (int)syscall(SYS_fsync, descriptor);
}
