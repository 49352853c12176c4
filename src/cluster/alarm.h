/* An alarm tells the other ranks of a failure without waiting for them. It is for ranks that may be
 * waiting for this one somewhere else than in a collective of cluster.h, such as on a GPU. */
#ifndef STINT_CLUSTER_ALARM_H
#define STINT_CLUSTER_ALARM_H

#include "cluster/cluster.h"

/* From the main thread, at most once in a process. A long message is cut short. */
void alarm_raise(const struct cluster *cluster, const struct error *error);

/* True once for each alarm that has come, with its error, which names the rank and host. */
bool alarm_hear(const struct cluster *cluster, struct error *error);

#endif
