/* For LD_PRELOAD: makes a program's Nth write, sync or rename go wrong.
 *
 *   FAULTS=ACTION:CALLS:N[:COUNT]  acts on COUNT calls (1 if absent), from the Nth on
 *     ACTION  eio, enospc: the call fails.  kill, stop: the process gets that signal first.
 *             tear: half of a write is done, then kill.  hold: the thread waits until the file
 *             FAULTS_LOG has been removed.
 *     CALLS   write, sync, rename (which includes link) or any of those; or unlink
 *   FAULTS_UNDER=FOLDER  counts only calls on files under this absolute path
 *   FAULTS_NAMED=TEXT    and of those, only the ones whose path has this text
 *   FAULTS_LOG=FILE      gets a line for each call that is acted on */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static char action[16];
static char calls[16];
static long first;
static long count = 1;
static const char *under;
static const char *named;
static const char *log_path;
static atomic_long seen;

static const char *setting(const char *name)
{
    const char *value = getenv(name);

    return value ? value : "";
}

__attribute__((constructor)) static void configure(void)
{
    int numbers = 0;

    if (sscanf(setting("FAULTS"), "%15[a-z]:%15[a-z]:%n", action, calls, &numbers) == 2) {
        char *end;

        first = strtol(setting("FAULTS") + numbers, &end, 10);
        count = *end == ':' ? strtol(end + 1, NULL, 10) : 1;
    }
    under = setting("FAULTS_UNDER");
    named = setting("FAULTS_NAMED");
    log_path = setting("FAULTS_LOG");
}

static bool is_due(const char *call, const char *path)
{
    const bool is_any = strcmp(calls, "any") == 0 && strcmp(call, "unlink") != 0;

    if (first == 0 || (!is_any && strcmp(calls, call) != 0) ||
        strncmp(path, under, strlen(under)) != 0 || !strstr(path, named))
        return false;

    const long number = ++seen;
    if (number < first || number - first >= count)
        return false;

    FILE *log = fopen(log_path, "ae");
    if (log) {
        fprintf(log, "%s %s\n", call, path);
        fclose(log);
    }
    return true;
}

static bool is_due_on(const char *call, int descriptor)
{
    char link_name[32];
    char path[PATH_MAX] = "";

    snprintf(link_name, sizeof link_name, "/proc/self/fd/%d", descriptor);
    return first > 0 && readlink(link_name, path, sizeof path - 1) > 0 && is_due(call, path);
}

/* Whether the call fails. */
static bool act(void)
{
    if (strcmp(action, "kill") == 0 || strcmp(action, "tear") == 0)
        raise(SIGKILL);
    if (strcmp(action, "stop") == 0)
        raise(SIGSTOP);
    while (strcmp(action, "hold") == 0 && access(log_path, F_OK) == 0)
        usleep(2000);

    errno = strcmp(action, "eio") == 0 ? EIO : ENOSPC;
    return action[0] == 'e';
}

ssize_t pwrite(int descriptor, const void *bytes, size_t size, off_t offset)
{
    if (is_due_on("write", descriptor)) {
        if (strcmp(action, "tear") == 0)
            syscall(SYS_pwrite64, descriptor, bytes, size > 512 ? size / 2 : 0, offset);
        if (act())
            return -1;
    }
    return syscall(SYS_pwrite64, descriptor, bytes, size, offset);
}

int fsync(int descriptor)
{
    return is_due_on("sync", descriptor) && act() ? -1 : (int)syscall(SYS_fsync, descriptor);
}

int rename(const char *source, const char *path)
{
    return is_due("rename", path) && act() ? -1 : renameat(AT_FDCWD, source, AT_FDCWD, path);
}

int link(const char *source, const char *path)
{
    return is_due("rename", path) && act() ? -1 : linkat(AT_FDCWD, source, AT_FDCWD, path, 0);
}

int unlink(const char *path)
{
    return is_due("unlink", path) && act() ? -1 : unlinkat(AT_FDCWD, path, 0);
}
