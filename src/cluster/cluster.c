#include "cluster/cluster.h"

#include "base/clock.h"
#include "base/memory.h"
#include "cluster/transport.h"
#include "cluster/watchdog.h"

#include <limits.h>
#include <omp.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static double waited_seconds;
static double waiting_since;

static void begin_wait(void)
{
    waiting_since = clock_seconds();
    watchdog_progress();
    watchdog_wait("the other ranks");
}

static void end_wait(void)
{
    waited_seconds += clock_seconds() - waiting_since;
}

/* Calls the transport, unless this rank is alone. */
#define TOGETHER(cluster, call)                                                                    \
    ((cluster)->size > 1 ? begin_wait(), (call), end_wait() : (void)0, watchdog_progress())

double cluster_waited_seconds(void)
{
    return waited_seconds;
}

/* Each CPU that this rank may run on counts for one over the number of local ranks that may. */
static int share_of_cpus(const struct cluster *cluster, int granted)
{
    int users[CPU_SETSIZE] = {0};
    cpu_set_t mine;
    double share = 0;

    CPU_ZERO(&mine);
    sched_getaffinity(0, sizeof mine, &mine);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        users[cpu] = CPU_ISSET(cpu, &mine) != 0;
    TOGETHER(cluster, transport_reduce(TRANSPORT_SUM_INTS, true, users, CPU_SETSIZE));

    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        share += CPU_ISSET(cpu, &mine) ? 1.0 / users[cpu] : 0;

    /* Under OMP_PROC_BIND this thread is already bound to one CPU, and OpenMP knows the rest. */
    if (omp_get_num_procs() > CPU_COUNT(&mine))
        share *= (double)omp_get_num_procs() / MAX_OF(CPU_COUNT(&mine), 1);

    const int cpus = MAX_OF(1, (int)(share + 1e-6));
    return granted > 0 ? MIN_OF(cpus, granted) : cpus;
}

/* Ranks that are bound to one socket need not be neighbours. */
static int turn_on_cpus(const struct cluster *cluster)
{
    const int own = cluster->local_rank % CPU_SETSIZE;
    int firsts[CPU_SETSIZE] = {0};
    cpu_set_t mine;
    int turn = 0;

    CPU_ZERO(&mine);
    sched_getaffinity(0, sizeof mine, &mine);
    while (firsts[own] < CPU_SETSIZE && !CPU_ISSET(firsts[own], &mine))
        firsts[own]++;
    TOGETHER(cluster, transport_reduce(TRANSPORT_SUM_INTS, true, firsts, CPU_SETSIZE));

    for (int rank = 0; rank < own; rank++)
        turn += firsts[rank] == firsts[own];
    return turn;
}

struct cluster cluster_alone(void)
{
    struct cluster cluster = {.size = 1, .local_size = 1, .nodes = 1};
    const char *node = getenv("SLURMD_NODENAME");

    if (node)
        strncpy(cluster.host, node, sizeof cluster.host - 1);
    else
        gethostname(cluster.host, sizeof cluster.host - 1);
    cluster.cpus = share_of_cpus(&cluster, launch_detect().cpus);
    return cluster;
}

struct whereabouts {
    int first_on_node; /* the least rank there */
    int rank;
};

static int by_node(const void *left, const void *right)
{
    const struct whereabouts *first = left;
    const struct whereabouts *second = right;

    if (first->first_on_node != second->first_on_node)
        return first->first_on_node - second->first_on_node;
    return first->rank - second->rank;
}

static void list_nodes(struct cluster *cluster, struct whereabouts *all)
{
    struct whereabouts *own = &all[cluster->rank];

    *own = (struct whereabouts){cluster->rank, cluster->rank};
    TOGETHER(cluster, transport_reduce(TRANSPORT_MIN_INT, true, &own->first_on_node, 1));
    cluster_gather(cluster, all, sizeof *all);
    qsort(all, (size_t)cluster->size, sizeof *all, by_node);

    cluster->nodes = 0;
    for (int position = 0; position < cluster->size; position++) {
        cluster->ranks_by_node[position] = all[position].rank;
        if (all[position].rank == all[position].first_on_node)
            cluster->node_starts[cluster->nodes++] = position;
        if (all[position].rank == cluster->rank)
            cluster->position = position;
    }
    cluster->node_starts[cluster->nodes] = cluster->size;
}

static int find_nodes(struct cluster *cluster, struct error *error)
{
    const size_t size = (size_t)cluster->size;
    struct whereabouts *all = memory_allocate(size, sizeof *all, error);

    cluster->ranks_by_node = memory_allocate(size, sizeof(int), error);
    cluster->node_starts = memory_allocate(size + 1, sizeof(int), error);

    const bool allocated = all && cluster->ranks_by_node && cluster->node_starts;
    const int result = cluster_agree(cluster, allocated ? 0 : -1, error);

    if (result == 0 && allocated)
        list_nodes(cluster, all);
    free(all);
    return result;
}

int cluster_meet(struct cluster *cluster, const struct launch *launch, struct error *error)
{
    const bool program_started_mpi = transport_started_ranks() > 0;

    if (transport_start(cluster, error) < 0)
        return -1;
    if (cluster->size != launch->size && !program_started_mpi) {
        transport_stop();
        error_describe(error, STINT_BAD_INPUT, "%s started %d tasks, but MPI sees %d",
                       launch_name(launch->launcher), launch->size, cluster->size);
        launch_append_remedy(launch, error);
        return -1;
    }

    if (find_nodes(cluster, error) < 0) {
        cluster_leave(cluster);
        return -1;
    }
    cluster->cpus = share_of_cpus(cluster, launch->cpus);
    cluster->cpu_turn = turn_on_cpus(cluster);
    return 0;
}

void cluster_leave(struct cluster *cluster)
{
    TOGETHER(cluster, transport_stop());
    free(cluster->ranks_by_node);
    free(cluster->node_starts);
    cluster->ranks_by_node = cluster->node_starts = NULL;
}

int cluster_agree(const struct cluster *cluster, int result, struct error *error)
{
    int first_failed = result < 0 ? cluster->rank : INT_MAX;

    TOGETHER(cluster, transport_reduce(TRANSPORT_MIN_INT, false, &first_failed, 1));
    if (first_failed == INT_MAX)
        return 0;

    if (first_failed == cluster->rank && cluster->rank != 0)
        error_prepend(error, "rank %d on %s: ", cluster->rank, cluster->host);
    TOGETHER(cluster, transport_broadcast(first_failed, error, sizeof *error));
    return -1;
}

unsigned cluster_any(const struct cluster *cluster, unsigned flags)
{
    TOGETHER(cluster, transport_reduce(TRANSPORT_OR_UNSIGNED, false, &flags, 1));
    return flags;
}

void cluster_most(const struct cluster *cluster, double *values, size_t count)
{
    TOGETHER(cluster, transport_reduce(TRANSPORT_MAX_DOUBLES, false, values, count));
}

void cluster_broadcast(const struct cluster *cluster, int root, void *bytes, size_t size)
{
    TOGETHER(cluster, transport_broadcast(root, bytes, size));
}

int cluster_share(const struct cluster *cluster, void **bytes, size_t *size, struct error *error)
{
    cluster_broadcast(cluster, 0, size, sizeof *size);
    if (cluster->rank != 0)
        *bytes = *size > 0 ? memory_allocate(*size, 1, error) : NULL;
    if (cluster_agree(cluster, *size > 0 && !*bytes ? -1 : 0, error) < 0)
        return -1;

    cluster_broadcast(cluster, 0, *bytes, *size);
    return 0;
}

int cluster_share_array(const struct cluster *cluster, void *array, size_t *count, size_t size,
                        struct error *error)
{
    size_t bytes = *count * size;
    void *items;

    memcpy(&items, array, sizeof items);
    const int result = cluster_share(cluster, &items, &bytes, error);
    memcpy(array, &items, sizeof items);
    *count = items ? bytes / size : 0;
    return result;
}

int cluster_share_text(const struct cluster *cluster, char **text, struct error *error)
{
    void *bytes = cluster->rank == 0 ? *text : NULL;
    size_t size = bytes ? strlen(bytes) + 1 : 0;
    const int result = cluster_share(cluster, &bytes, &size, error);

    *text = bytes;
    return result;
}

void cluster_gather(const struct cluster *cluster, void *parts, size_t size)
{
    TOGETHER(cluster, transport_gather(parts, size));
}

void cluster_sum_floats(const struct cluster *cluster, float *values, size_t count)
{
    TOGETHER(cluster, transport_reduce(TRANSPORT_SUM_FLOATS, false, values, count));
}

void cluster_sum_counts(const struct cluster *cluster, double *counts, size_t count)
{
    TOGETHER(cluster, transport_reduce(TRANSPORT_SUM_DOUBLES, false, counts, count));
}

void cluster_transfer(const struct cluster *cluster, const struct transfer *transfers, size_t count)
{
    cluster_begin_transfer(cluster, transfers, count);
    cluster_end_transfer(cluster);
}

void cluster_begin_transfer(const struct cluster *cluster, const struct transfer *transfers,
                            size_t count)
{
    TOGETHER(cluster, transport_begin_transfer(transfers, count));
}

bool cluster_try_transfer(const struct cluster *cluster)
{
    bool over = true;

    TOGETHER(cluster, over = transport_try_transfer());
    return over;
}

void cluster_end_transfer(const struct cluster *cluster)
{
    TOGETHER(cluster, transport_end_transfer());
}
