/* Who a process is, in terms that another process can check, on this host or elsewhere. */
#ifndef STINT_CLUSTER_PROCESS_H
#define STINT_CLUSTER_PROCESS_H

#include "base/json.h"

#include <stdbool.h>
#include <stdint.h>

struct process {
    char host[256];
    int pid;
    int user;
    bool under_mpirun;

    /* A pid means one process only within a boot and a namespace, and with its time of birth. */
    char space[128]; /* "" if unknown */
    int64_t birth;

    /* "" and 0 outside Slurm. */
    char cluster[64];
    char job[48];       /* as users name it */
    int64_t job_number; /* which each task of an array has of its own */
    int restarts;
};

struct process process_self(void);

/* The caller releases the result. */
json_t *process_to_json(const struct process *process);
bool process_from_json(struct process *process, json_t *value);

/* Whether its pid means the same here. */
bool process_is_local(const struct process *process);

/* True only if that is certain: it is local and gone, or this process is in a later stint of its
 * job. */
bool process_is_dead(const struct process *process);

/* True only if Slurm says that its stint of its job is over. May take some seconds. */
bool process_job_has_ended(const struct process *process);

#endif
