/* stint submit */
#include "cli/command.h"

#include "base/log.h"
#include "base/memory.h"
#include "jobs/submit/submit.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

/* Takes one of stint's own options out of the flags that have just been read. */
static int take_own(struct submit_options *options, const struct command *command,
                    struct error *error)
{
    struct sbatch_flag *flag = &options->flags.items[options->flags.count - 1];
    int64_t steps;

    if (strcmp(flag->spelling, "--from") == 0)
        options->parent = flag->value;
    else if (strcmp(flag->spelling, "--stop-after") == 0)
        options->stop_after = flag->value;
    else
        return 0;

    if (!flag->value)
        return command_misuse(command, error, "%s needs a value", flag->spelling);
    if (flag->value == options->stop_after && (!text_to_integer(flag->value, &steps) || steps < 0))
        return error_input(error, "--stop-after takes a number of steps, not '%s'", flag->value);
    free(flag->spelling);
    options->flags.count--;
    return 0;
}

/* Moves the config and its overrides to the front of `words`. */
static int parse(const struct command *command, char **words, struct request *request,
                 struct submit_options *options, struct error *error)
{
    int count = 0;

    for (int at = 0, taken; words[at]; at += taken) {
        taken = 1;
        if (words[at][0] != '-' || !words[at][1])
            words[count++] = words[at];
        else if (strcmp(words[at], "--folds") == 0)
            options->folds = true;
        else if (strcmp(words[at], "--") != 0 &&
                 ((taken = sbatch_take_flag(&options->flags, words + at, error)) < 0 ||
                  take_own(options, command, error) < 0))
            return -1;
    }
    return command_request(command, count, words, request, error);
}

/* The runs of a sweep have most of their notes in common. */
static json_t *notes;

static void note_once(const char *line)
{
    if (json_object_get(notes, line))
        return;
    json_object_set_new_nocheck(notes, line, json_null());
    log_deliver(line);
}

static void print_job(const struct submit_outcome *outcome, const struct sbatch_flags *flags)
{
    const struct sbatch *sbatch = &outcome->sbatch;

    if (!sbatch->job[0] || sbatch_value(flags, "quiet"))
        return;
    if (sbatch_value(flags, "parsable"))
        printf("%s%s%s\n", sbatch->job, sbatch->cluster[0] ? ";" : "", sbatch->cluster);
    else if (outcome->is_array)
        printf("submitted job %s for %d run%s in %s\n", sbatch->job, outcome->runs,
               text_plural(outcome->runs), outcome->folder.text);
    else
        printf("submitted job %s for the run %s\n", sbatch->job, outcome->folder.text);
    fflush(stdout);
}

static int run(const struct command *command, int argc, char **argv)
{
    struct submit_options options = {0};
    struct submit_outcome outcome;
    struct request request;
    struct error error;
    int status = STINT_OK;

    /* argv belongs to the caller's main(), which need not have ended it. */
    char **words = memory_allocate((size_t)argc, sizeof *words, &error);
    if (!words)
        return command_fail(&error);
    memcpy(words, argv + 1, (size_t)(argc - 1) * sizeof *words);

    notes = json_object();
    log_set_sink(note_once);
    if (parse(command, words, &request, &options, &error) < 0 ||
        submit_job(&outcome, &request, &options, &error) < 0) {
        status = command_fail(&error);
    } else if (outcome.runs > 0) {
        print_job(&outcome, &options.flags);
        status = sbatch_finish(&outcome.sbatch);
    }
    log_set_sink(log_deliver);
    json_decref(notes);
    sbatch_release(&options.flags);
    free(words);
    return status;
}

const struct command submit_command = {
    .name = "submit",
    .usage = "[sbatch's flags] CONFIG [key=value ...] [--folds] [--from RUN]",
    .summary = "Check a run, fix its config, and submit it to Slurm.",
    .details = "  key=a,b         a run for each value, all in one job array\n"
               "  --folds         a run for each fold too: five, unless data.split.folds is set\n"
               "  --array LIST    only those of the runs; with %N, only N at a time\n"
               "  --from RUN      branches new runs off that run, or off a checkpoint\n"
               "  --stop-after N  ends each stint after N steps, as a preemption would\n"
               "  --parsable      prints only the job's id, and not the run's folder\n"
               "\n"
               "Any other flag goes to sbatch: --partition, --time, --nodes, --gpus,\n"
               "--gpus-per-node and the rest. Unless you do, it asks for the CPUs and memory\n"
               "that the run needs. The job trains RUN/config.yaml, so you may edit CONFIG.\n",
    .run = run,
};
