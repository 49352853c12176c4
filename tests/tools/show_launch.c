/* Prints, as one line of JSON, what stint makes of its launcher's environment. */
#include "cluster/launch.h"

#include <stdio.h>
#include <stdlib.h>

int main(void)
{
    const struct launch launch = launch_detect();
    const char *node = getenv("SLURMD_NODENAME");
    const char *gpus = getenv("CUDA_VISIBLE_DEVICES");

    printf("{\"launcher\": \"%s\", \"rank\": %d, \"size\": %d, \"local_rank\": %d, \"cpus\": %d, "
           "\"job_tasks\": %d, \"node\": \"%s\", \"gpus\": \"%s\"}\n",
           launch_name(launch.launcher), launch.rank, launch.size, launch.local_rank, launch.cpus,
           launch.job_tasks, node ? node : "", gpus ? gpus : "");
    return 0;
}
