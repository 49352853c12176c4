/* usage: with_runs own-mpi|plain CONFIG [OVERRIDES ...]
 *
 * Trains a run for each OVERRIDES, whose words may also be from=CHECKPOINT, stop=STEPS and signal.
 * Every rank writes the outcomes to outcomes-<rank>.txt. With own-mpi it starts MPI, and uses it
 * meanwhile. */
#include <inttypes.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <stint.h>
#include <string.h>
#include <unistd.h>

#ifdef STINT_MPI
#include <mpi.h>
#endif

static void write_line(const char *line, void *file)
{
    fprintf(file, "log %s\n", line);
}

static enum stint_status count_step(struct stint_event *event, void *count)
{
    (void)event;
    ++*(int *)count;
    return STINT_OK;
}

static void train(const char *config, char *words, FILE *output)
{
    struct stint_run *run = stint_run_create(config);
    int steps = 0;
    double loss;

    for (char *word; (word = strsep(&words, " "));) {
        if (strncmp(word, "from=", 5) == 0)
            stint_run_branch(run, word + 5);
        else if (strncmp(word, "stop=", 5) == 0)
            stint_run_stop_after(run, strtol(word + 5, NULL, 10));
        else if (strcmp(word, "signal") == 0)
            kill(getpid(), SIGUSR1);
        else
            stint_run_override(run, word);
    }
    stint_run_add_hook(run, &(struct stint_hook){STINT_API_VERSION, "count", STINT_ON_STEP_END,
                                                 STINT_EACH_RANK, &steps, count_step});

    const enum stint_status status = stint_run_train(run);
    fprintf(output, "run %d\t%s\t%d\t%" PRId64 "\t%s\t%s", status, stint_error(), steps,
            stint_run_step(run), stint_run_folder(run), stint_run_digest(run));

    double score;
    int64_t step;
    const char *metric = stint_run_best(run, &score, &step);
    stint_run_score(run, "train", "loss", &loss);
    fprintf(output, "\t%s\t%.17g\t%" PRId64 "\t%.17g\n", metric ? metric : "", score, step, loss);
    stint_run_destroy(run);
}

static int train_all(int count, char **arguments)
{
    struct sigaction action;
    char path[32];

    if (stint_join() != STINT_OK)
        return STINT_FAILED;

    snprintf(path, sizeof path, "outcomes-%d.txt", stint_rank());
    FILE *output = fopen(path, "w");
    if (!output)
        return STINT_FAILED;

    stint_set_log(write_line, output);
    fprintf(output, "ranks %d\n", stint_ranks());
    for (int i = 1; i < count; i++)
        train(arguments[0], arguments[i], output);
    stint_leave();
    stint_set_log(NULL, NULL);
    fclose(output);

    sigaction(SIGTERM, NULL, &action);
    return action.sa_handler == SIG_DFL ? STINT_OK : STINT_FAILED;
}

#ifdef STINT_MPI
/* A receive that is open for any message must get none of stint's. */
static int train_within_mpi(int count, char **arguments)
{
    MPI_Request request;
    int rank;
    int received = -1;

    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);

    const int status = train_all(count, arguments);
    MPI_Send(&rank, 1, MPI_INT, rank, 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Finalize();
    return received == rank ? status : STINT_FAILED;
}
#endif

int main(int argc, char **argv)
{
    if (argc < 3)
        return STINT_BAD_INPUT;
    setlocale(LC_NUMERIC, "");
#ifdef STINT_MPI
    if (strcmp(argv[1], "own-mpi") == 0)
        return train_within_mpi(argc - 2, argv + 2);
#endif
    return train_all(argc - 2, argv + 2);
}
