#include "cluster/signals.h"

#include "base/memory.h"

#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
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

/* What signals_release() undoes. */
static struct {
    bool caught;
    struct sigaction actions[COUNT_OF(causes)];
    struct sigaction pipe_action;
    sigset_t mask;
    bool has_receiver;
    pthread_t receiver;
    sem_t released;
} before;

static void *receive_signals(void *unused)
{
    signals_unblock();
    while (sem_wait(&before.released) != 0)
        continue;
    return unused;
}

/* Some of oneDNN's kernels point the stack into a buffer on the heap, where a handler's frame would
 * overwrite whatever lies below. So no thread takes a signal but one that does nothing else. Those
 * that start later inherit the mask. */
static void start_receiver(void)
{
    sem_init(&before.released, 0, 0);
    pthread_sigmask(SIG_BLOCK, NULL, &before.mask);
    before.has_receiver = pthread_create(&before.receiver, NULL, receive_signals, NULL) == 0;
    if (before.has_receiver)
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
    const struct sigaction ignore = {.sa_handler = SIG_IGN};
    const struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
    const char *shared = record == &own_record ? getenv(SHARED_VARIABLE) : NULL;
    const int descriptor = shared ? open(shared, O_RDWR | O_CLOEXEC) : -1;

    if (descriptor >= 0) {
        move_record(descriptor);
        close(descriptor);
    }

    for (size_t i = 0; i < COUNT_OF(causes); i++) {
        if (causes[i].number)
            sigaction(causes[i].number, &action, before.caught ? NULL : &before.actions[i]);
    }

    /* A log that has gone away, as `| tee` does on Ctrl-C, must not cost the checkpoint. */
    sigaction(SIGPIPE, &ignore, before.caught ? NULL : &before.pipe_action);

    if (!before.caught)
        start_receiver();
    before.caught = true;
}

void signals_release(void)
{
    if (!before.caught)
        return;

    if (before.has_receiver) {
        sem_post(&before.released);
        pthread_join(before.receiver, NULL);
    }
    sem_destroy(&before.released);

    for (size_t i = 0; i < COUNT_OF(causes); i++) {
        if (causes[i].number)
            sigaction(causes[i].number, &before.actions[i], NULL);
    }
    sigaction(SIGPIPE, &before.pipe_action, NULL);
    pthread_sigmask(SIG_SETMASK, &before.mask, NULL);

    record = &own_record;
    own_record.received = 0;
    own_record.term_date = 0;
    before.caught = false;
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
