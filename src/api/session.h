/* This process's place among the ranks, which all of its runs share. */
#ifndef STINT_API_SESSION_H
#define STINT_API_SESSION_H

#include "cluster/cluster.h"

/* Collective, and does nothing a second time. `alone_on_purpose` is as for launch_check(). */
int session_join(bool alone_on_purpose, struct error *error);

/* Collective. Signals stay caught, so that none changes the exit status of a program that ends. */
void session_leave(void);

/* NULL unless it has joined. */
const struct cluster *session_cluster(void);

#endif
