#include "support/unit.h"

#include "cluster/launch.h"

#include <stdio.h>
#include <unistd.h>

static struct launch launch_under(const char *variables)
{
    char copy[512];
    char *rest = copy;

    snprintf(copy, sizeof copy, "%s", variables);
    clearenv();
    for (char *name; (name = strsep(&rest, "=")) && rest;)
        setenv(name, strsep(&rest, " "), true);
    return launch_detect();
}

#define STEP "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=3 "

TEST(the_environment_says_who_this_is)
{
    static const struct {
        const char *variables;
        enum launcher launcher;
        int rank;
        int size;
        int cpus;
        const char *refusal;
    } cases[] = {
        {"", LAUNCHER_NONE, 0, 1, 0, NULL},
        {"OMP_NUM_THREADS=3", LAUNCHER_NONE, 0, 1, 3, NULL},
        {"OMPI_COMM_WORLD_SIZE=3 OMPI_COMM_WORLD_RANK=2", LAUNCHER_MPIRUN, 2, 3, 0, NULL},
        {STEP "PMIX_RANK=3 SLURM_CPUS_PER_TASK=6", LAUNCHER_SRUN, 3, 4, 6, NULL},
        {STEP "OMPI_COMM_WORLD_SIZE=8 OMPI_COMM_WORLD_RANK=5", LAUNCHER_MPIRUN, 5, 8, 0, NULL},
        {STEP, LAUNCHER_SRUN, 3, 4, 0, "--mpi=pmix"},
        {"SLURM_JOB_ID=7 SLURM_NTASKS=4", LAUNCHER_NONE, 0, 1, 0, "without srun"},
        {"SLURM_JOB_ID=7 SLURM_CPUS_ON_NODE=5", LAUNCHER_NONE, 0, 1, 5, NULL},
        {"PMI_SIZE=2 PMI_RANK=1", LAUNCHER_MPIRUN, 1, 2, 0, "not Open MPI's"},
        {STEP "PMI_SIZE=8 PMI_RANK=5 MPI_LOCALNRANKS=2", LAUNCHER_MPIRUN, 5, 8, 0,
         "not Open MPI's"},
        {STEP "PMI_SIZE=4 PMI_RANK=3 PALS_APID=7.0", LAUNCHER_SRUN, 3, 4, 0, "--mpi=cray_shasta"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct launch launch = launch_under(cases[i].variables);
        struct error error = {0};

        assert_int_equal(launch.launcher, cases[i].launcher);
        assert_int_equal(launch.rank, cases[i].rank);
        assert_int_equal(launch.size, cases[i].size);
        assert_int_equal(launch.cpus, cases[i].cpus);
        assert_int_equal(launch_check(&launch, false, &error), cases[i].refusal ? -1 : 0);
        assert_contains(error.message, cases[i].refusal ? cases[i].refusal : "");
    }
}

TEST(fabrics_are_skipped_only_on_one_node_and_where_the_user_has_not_chosen)
{
    const bool has_fabric = access("/dev/infiniband", F_OK) == 0 || access("/dev/cxi0", F_OK) == 0;
    static const struct {
        const char *variables;
        bool skips;
    } cases[] = {
        {"OMPI_COMM_WORLD_SIZE=3 OMPI_COMM_WORLD_LOCAL_SIZE=3", true},
        {"OMPI_COMM_WORLD_SIZE=3 OMPI_COMM_WORLD_LOCAL_SIZE=2", false},
        {"OMPI_COMM_WORLD_SIZE=3 OMPI_COMM_WORLD_LOCAL_SIZE=3 OMPI_MCA_mtl=psm2", false},
        {STEP "SLURM_STEP_TASKS_PER_NODE=4", true},
        {STEP "SLURM_STEP_TASKS_PER_NODE=2(x2)", false},
        {"", false},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        launch_skip_fabrics(launch_under(cases[i].variables).on_one_node);
        assert_int_equal(getenv("OMPI_MCA_pml") != NULL, cases[i].skips && !has_fabric);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_environment_says_who_this_is),
        cmocka_unit_test(fabrics_are_skipped_only_on_one_node_and_where_the_user_has_not_chosen),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
