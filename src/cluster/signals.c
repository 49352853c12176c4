#include "cluster/signals.h"

#include "base/memory.h"

#include <signal.h>
#include <stdatomic.h>
#include <time.h>

/* The weightiest first. */
static const struct {
    int number;
    enum signal_flag flag;
    const char *name;
} caught[] = {
    {SIGINT, SIGNAL_INT, "SIGINT"},
    {SIGTERM, SIGNAL_TERM, "SIGTERM"},
    {SIGUSR1, SIGNAL_USR1, "SIGUSR1"},
    {SIGUSR2, SIGNAL_USR2, "SIGUSR2"},
};

static atomic_uint received;
static atomic_llong term_date;

static void note_signal(int number)
{
    if (number == SIGTERM && atomic_load(&term_date) == 0)
        atomic_store(&term_date, time(NULL));

    for (size_t i = 0; i < COUNT_OF(caught); i++) {
        if (caught[i].number == number)
            atomic_fetch_or(&received, caught[i].flag);
    }
}

void signals_catch(void)
{
    const struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART};

    for (size_t i = 0; i < COUNT_OF(caught); i++)
        sigaction(caught[i].number, &action, NULL);

    /* A log that has gone away, as `| tee` does on Ctrl-C, must not cost the checkpoint. */
    signal(SIGPIPE, SIG_IGN);
}

unsigned signals_received(void)
{
    return atomic_load(&received);
}

int64_t signals_term_date(void)
{
    return atomic_load(&term_date);
}

const char *signals_name(unsigned flags)
{
    for (size_t i = 0; i < COUNT_OF(caught); i++) {
        if (flags & caught[i].flag)
            return caught[i].name;
    }
    return "no signal";
}
