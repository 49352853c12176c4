/* For LD_PRELOAD: a file system without locks, and a disk that is slow or hangs.
 *
 *   AILING_LOCKS=ERRNO    every lock fails with that number; with 0, none excludes anyone
 *   AILING_READS=SECONDS  each pread() takes that long
 *   AILING_COPIES=SECONDS sendfile() takes that long for each kilobyte
 *   AILING_WHILE=FILE     both are slow only while the file exists, and then make it a byte long
 *   AILING_RANK=N         and only on that rank */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <unistd.h>

/* mpirun itself has no rank. */
static bool is_the_rank(void)
{
    const char *ailing = getenv("AILING_RANK");
    const char *rank = getenv("PMIX_RANK");

    return !ailing || (rank && strcmp(rank, ailing) == 0);
}

/* Whether it did. */
static bool dawdle(const char *setting)
{
    const char *seconds = getenv(setting);
    const char *file = getenv("AILING_WHILE");

    if (!seconds || !is_the_rank() || (file && truncate(file, 1) != 0))
        return false;
    for (long left = (long)(strtod(seconds, NULL) * 100); left > 0; left--) {
        if (file && access(file, F_OK) != 0)
            break;
        usleep(10000);
    }
    return true;
}

ssize_t pread(int descriptor, void *bytes, size_t size, off_t offset)
{
    dawdle("AILING_READS");
    return syscall(SYS_pread64, descriptor, bytes, size, offset);
}

ssize_t sendfile(int to, int from, off_t *offset, size_t size)
{
    return syscall(SYS_sendfile, to, from, offset,
                   dawdle("AILING_COPIES") && size > 1000 ? 1000 : size);
}

static int refuse_lock(const char *number)
{
    errno = (int)strtol(number, NULL, 10);
    return errno ? -1 : 0;
}

int flock(int descriptor, int operation)
{
    const char *number = getenv("AILING_LOCKS");

    return number ? refuse_lock(number) : (int)syscall(SYS_flock, descriptor, operation);
}

int fcntl(int descriptor, int command, ...)
{
    const char *number = getenv("AILING_LOCKS");
    va_list arguments;

    va_start(arguments, command);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);

    if (number && (command == F_SETLK || command == F_SETLKW || command == F_OFD_SETLK ||
                   command == F_OFD_SETLKW))
        return refuse_lock(number);
    return (int)syscall(SYS_fcntl, descriptor, command, argument);
}
