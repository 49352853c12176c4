#include "cluster/spawn.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "cluster/launch.h"
#include "cluster/signals.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef STINT_MPI
#define HAS_MPI true
#else
#define HAS_MPI false
#endif

enum {
    NOT_FOUND = 127
};

static void become_launcher(char *const *command)
{
    /* mpirun answers Ctrl-C and TERM by killing its ranks a second later, which is too soon for a
     * checkpoint. In a session of its own it gets neither, and it goes when its parent does. */
    setsid();
    signals_unblock();
    prctl(PR_SET_PDEATHSIG, SIGTERM);

    /* The user named the number of ranks and the machine: this one, even inside a Slurm job. */
    unsetenv("SLURM_JOBID");
    setenv("OMPI_ALLOW_RUN_AS_ROOT", "1", true);
    setenv("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1", true);

    launch_skip_fabrics(true);
    /* Status 75 is no failure to report. Not as --quiet, which Open MPI 5 refuses. */
    setenv("OMPI_MCA_orte_execute_quiet", "1", true);

    execvp(command[0], command);
    _exit(NOT_FOUND);
}

static int run_launcher(char *const *command, struct error *error)
{
    const pid_t child = fork();
    int status;

    if (child == 0)
        become_launcher(command);
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return error_failure(error, "cannot run mpirun: %m");

    if (WIFSIGNALED(status))
        return error_failure(error, "mpirun was ended by signal %d", WTERMSIG(status));
    if (WEXITSTATUS(status) == NOT_FOUND)
        return error_input(error, "--ranks needs Open MPI's mpirun on PATH; load its module");
    return WEXITSTATUS(status);
}

int spawn_ranks(int ranks, struct error *error)
{
    struct phrase count = text_real(ranks);
    struct path program = {""};
    char *const launcher[] = {"mpirun", "--oversubscribe", "--bind-to", "none", "--stdin", "none",
                              "-n",     count.text,        program.text};

    if (!HAS_MPI)
        return error_input(error, "--ranks %d needs MPI, and this stint was built without it",
                           ranks);
    if (readlink("/proc/self/exe", program.text, sizeof program.text - 1) < 0)
        return error_failure(error, "cannot find this program's own file: %m");
    if (signals_share(error) < 0)
        return -1;

    /* Not argv, from which a user's own main() may have taken its flags. */
    size_t size;
    char *words = file_read("/proc/self/cmdline", SIZE_MAX, &size, error);
    char **command =
        words ? memory_allocate(COUNT_OF(launcher) + size, sizeof *command, error) : NULL;
    int status = -1;

    if (command) {
        size_t used = COUNT_OF(launcher);

        memcpy(command, launcher, sizeof launcher);
        for (size_t at = strlen(words) + 1; at < size; at += strlen(words + at) + 1)
            command[used++] = words + at;
        status = run_launcher(command, error);
    }
    free(command);
    free(words);
    return status;
}
