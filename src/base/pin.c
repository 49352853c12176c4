#include "base/pin.h"

#include "base/file.h"
#include "base/memory.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

struct pins {
    cpu_set_t allowed;
    int skipped;
    int count;
    int order[CPU_SETSIZE];
};

/* Whether it has the lowest number among the CPUs of its core. */
static bool leads_core(int cpu)
{
    char path[96];
    struct error ignored;
    size_t size;

    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
    char *siblings = file_read(path, SIZE_MAX, &size, &ignored);
    const bool leads = !siblings || strtol(siblings, NULL, 10) == cpu;

    free(siblings);
    return leads;
}

struct pins *pins_create(int skipped, struct error *error)
{
    struct pins *pins = memory_allocate(1, sizeof *pins, error);

    if (!pins)
        return NULL;

    pins->skipped = skipped;
    sched_getaffinity(0, sizeof pins->allowed, &pins->allowed);
    for (int leading = 1; leading >= 0; leading--) {
        for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
            if (CPU_ISSET(cpu, &pins->allowed) && leads_core(cpu) == leading)
                pins->order[pins->count++] = cpu;
        }
    }
    return pins;
}

void pins_destroy(struct pins *pins)
{
    free(pins);
}

void pins_hold(const struct pins *pins, int thread)
{
    cpu_set_t one;

    if (!pins || pins->count == 0)
        return;

    CPU_ZERO(&one);
    CPU_SET(pins->order[(pins->skipped + thread) % pins->count], &one);
    sched_setaffinity(0, sizeof one, &one);
}

void pins_let_go(const struct pins *pins)
{
    if (pins && pins->count > 0)
        sched_setaffinity(0, sizeof pins->allowed, &pins->allowed);
}
