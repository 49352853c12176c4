/* stint sweep */
#include "cli/command.h"

#include "base/shell.h"
#include "jobs/request/sweep.h"

#include <stdio.h>

struct arguments {
    struct request request;
    const char *parent;
    bool folds;
    bool count;
};

static int parse(const struct command *command, int argc, char **argv, struct arguments *arguments,
                 struct error *error)
{
    static const struct option options[] = {
        {"folds", no_argument, NULL, 'k'},
        {"count", no_argument, NULL, 'c'},
        {"from", required_argument, NULL, 'f'},
        {0},
    };

    for (int option; (option = command_option(command, argc, argv, ":", options, error)) != -1;) {
        if (option == '?')
            return -1;
        if (option == 'f')
            arguments->parent = optarg;
        arguments->folds |= option == 'k';
        arguments->count |= option == 'c';
    }
    return command_request(command, argc - optind, argv + optind, &arguments->request, error);
}

static void print_word(const char *word)
{
    putchar(' ');
    shell_write_word(stdout, word);
}

static void print_run(const struct request *request, const char *parent)
{
    fputs("stint train", stdout);
    print_word(request->config_path);
    for (int i = 0; i < request->override_count; i++)
        print_word(request->overrides[i]);
    if (parent) {
        print_word("--from");
        print_word(parent);
    }
    putchar('\n');
}

static int run(const struct command *command, int argc, char **argv)
{
    struct arguments arguments = {0};
    struct error error;

    if (parse(command, argc, argv, &arguments, &error) < 0)
        return command_fail(&error);

    struct sweep *sweep = sweep_create(&arguments.request, arguments.folds, &error);
    if (!sweep)
        return command_fail(&error);

    if (arguments.count)
        printf("%d\n", sweep_runs(sweep));
    for (int i = 0; !arguments.count && i < sweep_runs(sweep); i++) {
        const struct request request = sweep_request(sweep, i);

        print_run(&request, arguments.parent);
    }
    sweep_destroy(sweep);
    return STINT_OK;
}

const struct command sweep_command = {
    .name = "sweep",
    .usage = "CONFIG [key=value,value ...] [--folds] [--count] [--from CHECKPOINT]",
    .summary = "Check and list the runs of a sweep or a cross-validation.",
    .details = "  key=a,b      a run for each value; a list is one value in [brackets]\n"
               "               and 'key=range(1,4)' is key=1,2,3\n"
               "  --folds      a run for each fold too: five, unless data.split.folds is set\n"
               "  --count      prints only the number of runs\n"
               "  --from FILE  has each run branch off that checkpoint\n"
               "\n"
               "Each line is the command for one run, so '| sh' trains them in turn.\n"
               "'stint submit' trains them as one job array.\n",
    .run = run,
};
