#include "cluster/consensus.h"

#include "base/memory.h"
#include "cluster/signals.h"
#include "cluster/slurm/time_limit.h"

int consensus_reach(const struct cluster *cluster, struct consensus *consensus, int result,
                    struct error *error)
{
    time_limit_check();

    double values[] = {result < 0,         signals_received(),        consensus->stop,
                       consensus->finish,  consensus->checkpoint_due, consensus->saved,
                       consensus->writing, consensus->data_wait};

    cluster_most(cluster, values, COUNT_OF(values));
    *consensus =
        (struct consensus){(unsigned)values[1], values[2] != 0, values[3] != 0, values[4] != 0,
                           values[5] != 0,      values[6] != 0, values[7]};
    return values[0] != 0 ? cluster_agree(cluster, result, error) : 0;
}
