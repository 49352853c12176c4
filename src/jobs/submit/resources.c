#include "jobs/submit/resources.h"

#include "train/slots.h"

#include <stdlib.h>
#include <string.h>

enum {
    UNKNOWN_NODE_CPUS = 4,
    MAX_RANKS = 1 << 20,
    MAX_CPUS = 4096
};

static int count_of(const struct resources *resources, const char *name)
{
    return (int)MIN_OF(sbatch_count(resources->flags, name), MAX_RANKS);
}

static bool has(const struct resources *resources, const char *name)
{
    return sbatch_value(resources->flags, name) != NULL;
}

static int gpus_in(const struct resources *resources, const char *name)
{
    return (int)MIN_OF(sbatch_gpus_in(sbatch_value(resources->flags, name)), MAX_RANKS);
}

static int times(int first, int second)
{
    return (int)MIN_OF((int64_t)first * second, MAX_RANKS);
}

struct resources resources_begin(const struct sbatch_flags *flags)
{
    struct resources resources = {.flags = flags};
    const int nodes = MAX_OF(count_of(&resources, "nodes"), 1);
    const int node_tasks = count_of(&resources, "ntasks-per-node");
    const int tasks = count_of(&resources, "ntasks");
    const int task_gpus =
        count_of(&resources, "gpus-per-task") + gpus_in(&resources, "tres-per-task");
    const int gpu_tasks = count_of(&resources, "ntasks-per-gpu");
    const int node_gpus = count_of(&resources, "gpus-per-node") + gpus_in(&resources, "gres") +
                          count_of(&resources, "gpus-per-socket");
    int gpus = count_of(&resources, "gpus");

    if (gpus == 0 && task_gpus > 0)
        gpus = times(task_gpus, tasks > 0 ? tasks : times(nodes, MAX_OF(node_tasks, 1)));
    if (gpus == 0)
        gpus =
            node_gpus > 0 || gpu_tasks == 0 ? times(nodes, node_gpus) : DIVIDE_UP(tasks, gpu_tasks);

    resources.has_gpus = gpus > 0;
    resources.nodes = site_find_nodes(flags, resources.has_gpus);
    if (gpus == 0 && has(&resources, "exclusive") && resources.nodes.gpus > 0) {
        /* A whole node comes with its GPUs. */
        resources.has_gpus = true;
        resources.node_ranks = resources.nodes.gpus;
        resources.ranks = times(nodes, resources.node_ranks);
    } else if (resources.has_gpus) {
        resources.ranks = gpus;
        resources.node_ranks = node_gpus > 0 ? node_gpus : gpus == 1;
    } else {
        resources.node_ranks = node_tasks > 0 ? node_tasks : tasks <= 1;
        resources.ranks = tasks > 0 ? tasks : times(nodes, resources.node_ranks);
    }
    return resources;
}

/* At the least, so that no run is refused that might fit. */
static int least_node_ranks(const struct resources *resources)
{
    return MAX_OF(resources->node_ranks, 1);
}

static int cpus_per_task(const struct resources *resources)
{
    const char *list = sbatch_value(resources->flags, "tres-per-task");
    const char *item = list ? strstr(list, "cpu") : NULL;
    int64_t count = count_of(resources, "cpus-per-task");

    if (count == 0 && item && item[3])
        count = strtoll(item + 4, NULL, 10);
    return (int)MAX_OF(0, MIN_OF(count, MAX_CPUS));
}

/* A rank's CPUs if the user has chosen them, and else 0. */
static int chosen_cpus(const struct resources *resources)
{
    const int node_cpus = has(resources, "exclusive") ? MAX_OF(resources->nodes.cpus, 1)
                                                      : count_of(resources, "mincpus");
    const int cpus = MAX_OF(cpus_per_task(resources), count_of(resources, "cpus-per-gpu"));

    return MIN_OF(cpus > 0 ? cpus : DIVIDE_UP(node_cpus, least_node_ranks(resources)), MAX_CPUS);
}

/* As many as the run keeps busy, within a rank's share of a node. */
static int useful_cpus(const struct resources *resources, const struct check *check)
{
    const struct resolved_run *resolved = check->resolved;
    const struct site_nodes *nodes = &resources->nodes;
    const int node_count = count_of(resources, "nodes");
    int sharers = resources->node_ranks;

    if (resources->has_gpus && nodes->gpus > 0)
        sharers = nodes->gpus;
    else if (sharers == 0)
        sharers = DIVIDE_UP(resources->ranks, MAX_OF(node_count, 1));

    const int share = nodes->cpus > 0 ? MAX_OF(nodes->cpus / sharers, 1) : UNKNOWN_NODE_CPUS;
    const int slots = DIVIDE_UP(resolved->slots, resources->ranks);

    if (config_has(resolved->config, "run.threads"))
        return (int)MIN_OF(config_integer(resolved->config, "run.threads"), share);
    if (config_choice(resolved->config, "run.device") != DEVICE_CUDA)
        return DIVIDE_UP(slots, DIVIDE_UP(slots, share)) *
               MAX_OF(MIN_OF(share / slots, check_slot_threads(check)), 1);
    return MIN_OF(check_gpu_cpus(check), share);
}

/* The flag by which the user has chosen the memory, or NULL. */
static const char *memory_flag(const struct resources *resources)
{
    static const char *const names[] = {"mem", "mem-per-cpu", "mem-per-gpu"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (has(resources, names[i]))
            return names[i];
    }
    return NULL;
}

/* At most what a rank with that many CPUs will have; 0 if nothing tells. */
static size_t memory_limit(const struct resources *resources, int cpus)
{
    const char *name = memory_flag(resources);
    const size_t bytes = name ? sbatch_bytes(resources->flags, name) : 0;

    if (bytes == 0 || strcmp(name, "mem") == 0)
        return (bytes > 0 ? bytes : resources->nodes.bytes) / (size_t)least_node_ranks(resources);
    return strcmp(name, "mem-per-cpu") == 0 ? bytes * (size_t)cpus : bytes;
}

int resources_add_run(struct resources *resources, struct check *check, struct error *error)
{
    const bool on_gpu = config_choice(check->config, "run.device") == DEVICE_CUDA;
    const int chosen = chosen_cpus(resources);
    const int cpus = chosen > 0 ? chosen : useful_cpus(resources, check);
    const size_t limit = memory_limit(resources, cpus);
    const int threads = MAX_OF(cpus, (int)config_integer(check->config, "run.threads"));
    const size_t whole = footprint_whole(check_footprint(check, resources->ranks, threads, on_gpu));
    const size_t least = footprint_least(check_footprint(check, resources->ranks, 1, on_gpu));
    const char *flag = memory_flag(resources);

    if (limit > 0 && least > limit) {
        error_describe(error, STINT_BAD_INPUT, "a rank needs at least %s of memory, but ",
                       text_bytes((double)least).text);
        if (flag && sbatch_bytes(resources->flags, flag) > 0)
            error_append(
                error, "--%s=%s gives it %s; leave that flag out, and stint asks for enough", flag,
                sbatch_value(resources->flags, flag), text_bytes((double)limit).text);
        else
            error_append(error,
                         "the partition's nodes have at most %s for it; choose another "
                         "--partition, or a smaller %smodel",
                         text_bytes((double)limit).text,
                         check->resolved->model->fixed_samples ? "" : "train.micro_batch or ");
        return -1;
    }

    /* Of a sweep, the first run speaks for all. */
    if (resources->cpus == 0)
        slots_warn_of_idle_ranks(check->resolved->model, &check->resolved->plan_options,
                                 resources->ranks, on_gpu);
    resources->cpus = MAX_OF(resources->cpus, cpus);
    resources->bytes = MAX_OF(resources->bytes, whole);
    return 0;
}

struct phrase resources_cpu_flag(const struct resources *resources)
{
    struct phrase flag = {""};

    if (chosen_cpus(resources) == 0)
        snprintf(flag.text, sizeof flag.text, "--cpus-per-%s=%d",
                 resources->has_gpus ? "gpu" : "task", resources->cpus);
    return flag;
}

struct phrase resources_memory_flag(const struct resources *resources)
{
    const struct site_nodes *nodes = &resources->nodes;
    const int gpu_tasks = MAX_OF(count_of(resources, "ntasks-per-gpu"), 1);
    const char *name = "mem";
    size_t bytes = resources->bytes * (size_t)resources->node_ranks;
    size_t parts = 1; /* of that size, on a node */
    struct phrase flag = {""};

    if (resources->has_gpus) {
        name = "mem-per-gpu";
        bytes = resources->bytes * (size_t)gpu_tasks;
        parts = (size_t)least_node_ranks(resources);
    } else if (resources->node_ranks == 0) {
        name = "mem-per-cpu";
        bytes = resources->bytes / (size_t)resources->cpus;
        parts = (size_t)resources->cpus;
    }

    /* Nodes that name no memory refuse a job that does. */
    if (memory_flag(resources) || (nodes->cpus > 0 && nodes->bytes == 0))
        return flag;

    /* A node that nobody shares may as well give all of it. */
    if (has(resources, "exclusive"))
        return (struct phrase){"--mem=0"};

    /* Caches shrink to what a node has. A tenth is left for its system, and for rounding up. */
    if (nodes->bytes > 0)
        bytes = MIN_OF(bytes, nodes->bytes / parts / 10 * 9);
    snprintf(flag.text, sizeof flag.text, "--%s=%.24s", name, footprint_text(bytes).text);
    return flag;
}
