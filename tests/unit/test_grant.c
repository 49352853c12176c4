#include "support/unit.h"

#include "cluster/grant.h"

static size_t limit_under(const char *listing)
{
    return grant_of_cgroups(scratch_file("listing", listing).text, scratch_path("tree").text);
}

TEST(the_lowest_limit_on_the_way_up_counts)
{
    scratch_file("tree/slurm/job_7/step_0/task_0/memory.max", "max\n");
    scratch_file("tree/slurm/job_7/step_0/memory.max", "9000\n");
    scratch_file("tree/slurm/job_7/memory.max", "5000\n");
    scratch_file("tree/memory/slurm/job_8/memory.limit_in_bytes", "3000\n");
    scratch_file("tree/memory/slurm/memory.limit_in_bytes", "9223372036854771712\n");

    assert_int_equal(limit_under("0::/slurm/job_7/step_0/task_0\n"), 5000);
    assert_int_equal(limit_under("5:cpu,cpuacct:/slurm/job_7\n4:memory:/slurm/job_8\n0::/\n"),
                     3000);
    assert_int_equal(limit_under("0::/user.slice\n"), SIZE_MAX);
    assert_int_equal(limit_under("nonsense"), SIZE_MAX);
    assert_int_equal(grant_of_cgroups(scratch_path("missing").text, scratch_path("tree").text),
                     SIZE_MAX);

    /* As a container sees it. */
    scratch_file("tree/memory.max", "7000\n");
    assert_int_equal(limit_under("0::/docker/1234\n"), 7000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_lowest_limit_on_the_way_up_counts),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
