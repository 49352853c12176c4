#include "cluster/grant.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static size_t count_in(const char *variable)
{
    int64_t count;

    return text_to_integer(getenv(variable), &count) && count > 0 && count <= INT32_MAX
               ? (size_t)count
               : 0;
}

/* A job inherits the variable of the job that submitted it, so of several the largest counts. A
 * shell of salloc's has them too, but is not on the job's nodes. */
static size_t grant_of_slurm(void)
{
    const size_t per_node = count_in("SLURM_MEM_PER_NODE");
    const size_t by_cpus = count_in("SLURM_MEM_PER_CPU") * count_in("SLURM_CPUS_ON_NODE");
    const size_t by_gpus = count_in("SLURM_MEM_PER_GPU") * count_in("SLURM_GPUS_ON_NODE");
    const size_t mebibytes = MAX_OF(per_node, MAX_OF(by_cpus, by_gpus));
    const bool whole_node = getenv("SLURM_MEM_PER_NODE") && per_node == 0;

    if (!getenv("SLURMD_NODENAME") || whole_node || mebibytes == 0 || mebibytes > SIZE_MAX >> 20)
        return SIZE_MAX;
    return mebibytes << 20;
}

/* In a container the tree may begin at the process's own cgroup, and lack the folders above. */
static size_t lowest_limit(const char *tree, char *group, const char *name)
{
    size_t lowest = SIZE_MAX;

    for (char *end = strchr(group, '\0'); end; end = strrchr(group, '/')) {
        struct error ignored;
        struct path path;

        *end = '\0';
        char *text = path_format(&path, &ignored, "%s%s/%s", tree, group, name) == 0
                         ? file_read(path.text, 64, NULL, &ignored)
                         : NULL;
        const size_t limit = text ? strtoull(text, NULL, 10) : 0; /* or the word "max" */

        if (limit > 0)
            lowest = MIN_OF(lowest, limit);
        free(text);
    }
    return lowest;
}

size_t grant_of_cgroups(const char *listing, const char *root)
{
    struct error ignored;
    struct path memory_tree;
    size_t lowest = SIZE_MAX;

    if (path_format(&memory_tree, &ignored, "%s/memory", root) < 0)
        return lowest;

    char *text = file_read(listing, 1 << 16, NULL, &ignored);
    for (char *rest = text, *group; (group = strsep(&rest, "\n"));) {
        strsep(&group, ":");
        const char *controllers = strsep(&group, ":");
        size_t limit = SIZE_MAX;

        if (group && !controllers[0])
            limit = lowest_limit(root, group, "memory.max");
        else if (group && strcmp(controllers, "memory") == 0)
            limit = lowest_limit(memory_tree.text, group, "memory.limit_in_bytes");
        lowest = MIN_OF(lowest, limit);
    }
    free(text);
    return lowest;
}

struct grant grant_detect(void)
{
    const size_t machine = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    const size_t slurm = grant_of_slurm();
    const size_t cgroup = grant_of_cgroups("/proc/self/cgroup", "/sys/fs/cgroup");

    if (machine <= MIN_OF(slurm, cgroup))
        return (struct grant){machine, GRANTOR_MACHINE};
    if (slurm <= cgroup)
        return (struct grant){slurm, GRANTOR_SLURM};

    /* A job's cgroup is Slurm's doing. */
    return (struct grant){cgroup, getenv("SLURMD_NODENAME") ? GRANTOR_SLURM : GRANTOR_CGROUP};
}
