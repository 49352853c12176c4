#include "cluster/alarm.h"

#include "cluster/transport.h"

#include <stdio.h>

/* Small enough for MPI to send whether or not anyone receives it. */
struct alarm {
    enum stint_status status;
    char message[1000];
};

void alarm_raise(const struct cluster *cluster, const struct error *error)
{
    static struct alarm raised;

    raised.status = error->status;
    snprintf(raised.message, sizeof raised.message, "rank %d on %s: %.700s", cluster->rank,
             cluster->host, error->message);
    for (int peer = 0; peer < cluster->size; peer++) {
        if (peer != cluster->rank)
            transport_post(peer, &raised, sizeof raised);
    }
}

bool alarm_hear(const struct cluster *cluster, struct error *error)
{
    struct alarm heard;

    if (cluster->size == 1 || !transport_collect(&heard, sizeof heard))
        return false;
    error_describe(error, heard.status, "%s", heard.message);
    return true;
}
