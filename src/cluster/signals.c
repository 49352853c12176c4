#include "cluster/signals.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* Names the file that holds what a parent shares. */
#define SHARED_VARIABLE "STINT_SIGNALS"

/* The weightiest first. */
static const struct cause {
    enum signal_flag flag;
    int number; /* 0 if the system has no such signal */
    const char *name;
    enum stint_status status;
} causes[] = {
    {SIGNAL_CLAIM_LOST, 0, "taken over", STINT_FAILED},
    {SIGNAL_STOP_REQUEST, 0, "stint stop", STINT_STOPPED},
    {SIGNAL_INT, SIGINT, "SIGINT", STINT_INTERRUPTED},
    {SIGNAL_TERM, SIGTERM, "SIGTERM", STINT_CONTINUE},
    {SIGNAL_USR2, SIGUSR2, "SIGUSR2", STINT_CONTINUE},
    {SIGNAL_USR1, SIGUSR1, "SIGUSR1", STINT_CONTINUE},
    {SIGNAL_TIME_LIMIT, 0, "time limit", STINT_CONTINUE},
    {0, 0, "no signal", STINT_CONTINUE},
};

struct record {
    atomic_uint received;
    atomic_llong term_date;
};

static struct record own_record;
static struct record *_Atomic record = &own_record;

void signals_raise(unsigned flags)
{
    /* In both places, and in this order, since the record may be moving just now. */
    atomic_fetch_or(&own_record.received, flags);
    atomic_fetch_or(&record->received, flags);
}

void signals_lower(unsigned flags)
{
    atomic_fetch_and(&own_record.received, ~flags);
    atomic_fetch_and(&record->received, ~flags);
}

static void note_signal(int number)
{
    if (number == SIGTERM && atomic_load(&record->term_date) == 0)
        atomic_store(&record->term_date, time(NULL));

    for (const struct cause *cause = causes; cause->flag; cause++) {
        if (cause->number == number)
            signals_raise(cause->flag);
    }
}

static void mask_signals(int how)
{
    sigset_t set;

    sigemptyset(&set);
    for (const struct cause *cause = causes; cause->flag; cause++) {
        if (cause->number)
            sigaddset(&set, cause->number);
    }
    pthread_sigmask(how, &set, NULL);
}

static void *receive_signals(void *unused)
{
    signals_unblock();
    while (pause() < 0)
        continue;
    return unused;
}

/* Some of oneDNN's kernels point the stack into a buffer on the heap, where a handler's frame would
 * overwrite whatever lies below. So no thread takes a signal but one that does nothing else. Those
 * that start later inherit the mask. */
static void start_receiver(void)
{
    pthread_t receiver;

    if (pthread_create(&receiver, NULL, receive_signals, NULL) != 0)
        return;
    pthread_detach(receiver);
    mask_signals(SIG_BLOCK);
}

void signals_unblock(void)
{
    mask_signals(SIG_UNBLOCK);
}

/* Moves the record into a file, with what it holds so far. */
static bool move_record(int descriptor)
{
    struct record *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);

    if (shared == MAP_FAILED)
        return false;
    record = shared;
    atomic_fetch_or(&shared->received, own_record.received);
    return true;
}

int signals_share(struct error *error)
{
    const int descriptor = memfd_create("signals", MFD_CLOEXEC);
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)getpid(), descriptor);
    if (descriptor < 0 || ftruncate(descriptor, sizeof own_record) != 0 ||
        !move_record(descriptor) || setenv(SHARED_VARIABLE, path, true) != 0)
        return error_failure(error, "cannot pass signals on to the ranks: %m");
    return 0;
}

void signals_catch(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
    const char *shared = record == &own_record ? getenv(SHARED_VARIABLE) : NULL;
    const int descriptor = shared ? open(shared, O_RDWR | O_CLOEXEC) : -1;

    if (descriptor >= 0) {
        move_record(descriptor);
        close(descriptor);
    }

    for (const struct cause *cause = causes; cause->flag; cause++) {
        if (cause->number)
            sigaction(cause->number, &action, NULL);
    }
    pthread_once(&once, start_receiver);

    /* A log that has gone away, as `| tee` does on Ctrl-C, must not cost the checkpoint. */
    signal(SIGPIPE, SIG_IGN);
}

unsigned signals_received(void)
{
    return atomic_load(&record->received);
}

int64_t signals_term_date(void)
{
    return atomic_load(&record->term_date);
}

static const struct cause *weightiest(unsigned flags)
{
    const struct cause *cause = causes;

    while (cause->flag && !(flags & cause->flag))
        cause++;
    return cause;
}

const char *signals_name(unsigned flags)
{
    return weightiest(flags)->name;
}

enum stint_status signals_status(unsigned flags)
{
    return weightiest(flags)->status;
}
