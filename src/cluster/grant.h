/* How much memory the processes of this job may take on this node, before they are killed. */
#ifndef STINT_CLUSTER_GRANT_H
#define STINT_CLUSTER_GRANT_H

#include <stddef.h>

enum grantor {
    GRANTOR_MACHINE,
    GRANTOR_SLURM,
    GRANTOR_CGROUP
};

struct grant {
    size_t bytes;
    enum grantor grantor;
};

/* The least of what Slurm has granted, the cgroup's limit and the machine's memory. */
struct grant grant_detect(void);

/* The lowest limit on the cgroups that `listing` names, as /proc/self/cgroup does, and on those
 * above them, in the tree at `root`. SIZE_MAX if there is none. */
size_t grant_of_cgroups(const char *listing, const char *root);

#endif
