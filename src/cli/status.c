/* stint status */
#include "cli/status.h"

#include "base/clock.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/terminal.h"
#include "jobs/status/run_table.h"
#include "store/run/folder.h"
#include "track/fields.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define WATCH_SECONDS 2
#define USUAL_COLUMNS 80
#define CLEAR_SCREEN "\033[H\033[2J"

struct arguments {
    char **paths;
    size_t count;
    bool as_json;
    bool watching;
};

/* A program such as `watch` reads through a pipe, and sets COLUMNS. */
static int terminal_width(int otherwise)
{
    struct winsize size;
    int64_t columns;

    if (text_to_integer(getenv("COLUMNS"), &columns) && columns > 0 && columns <= USHRT_MAX)
        return (int)columns;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0)
        return otherwise;
    return size.ws_col > 0 ? size.ws_col : USUAL_COLUMNS;
}

/* The form follows what was asked for, so a script gets the same however many runs there are. */
static bool names_one_run(const struct arguments *arguments)
{
    struct folder folder;
    struct error ignored;

    return arguments->count == 1 && folder_locate(&folder, arguments->paths[0], &ignored) == 0 &&
           folder_holds_run(&folder);
}

/* The caller frees it. */
static char *render(const struct arguments *arguments, const json_t *table)
{
    json_t *run =
        names_one_run(arguments) ? json_array_get(json_object_get(table, "runs"), 0) : NULL;
    char *text = NULL;
    size_t size;
    FILE *output = open_memstream(&text, &size);

    if (!output)
        return NULL;
    if (run && !arguments->watching)
        run_table_verify_bests(run);

    if (arguments->as_json) {
        json_dumpf(run ? run : table, output,
                   JSON_ENSURE_ASCII | JSON_INDENT(arguments->watching ? 0 : 2));
        fputc('\n', output);
    } else if (run) {
        status_print_run(run, terminal_width(USUAL_COLUMNS), output);
    } else {
        status_print_run_table(table, terminal_width(0), output);
    }
    fclose(output);
    return text;
}

/* It runs, or its job may be waiting in Slurm's queue. */
static bool may_go_on(const json_t *run)
{
    const json_t *stint = last_stint_of(run);
    const double status = has_number(stint, "status") ? number_in(stint, "status") : STINT_FAILED;

    return has_state(run, "running") || has_state(run, "submitted") ||
           (text_in(stint, "job", NULL) && (status == STINT_CONTINUE || status == STINT_FAILED));
}

static bool any_may_go_on(const json_t *table)
{
    const json_t *runs = json_object_get(table, "runs");

    for (size_t i = 0; i < json_array_size(runs); i++) {
        if (may_go_on(json_array_get(runs, i)))
            return true;
    }
    return false;
}

static int show(const struct arguments *arguments, struct error *error)
{
    const bool in_place = arguments->watching && !arguments->as_json && isatty(STDOUT_FILENO);
    char *shown = NULL;
    int result = 0;

    for (bool again = true; again;) {
        json_t *table = run_table_read(arguments->paths, arguments->count, error);
        char *text = table ? render(arguments, table) : NULL;

        if (!text)
            result = table ? error_failure(error, "out of memory") : -1;
        else if (!shown || strcmp(shown, text) != 0)
            printf("%s%s",
                   in_place                       ? CLEAR_SCREEN
                   : shown && !arguments->as_json ? "\n"
                                                  : "",
                   text);

        again = text && arguments->watching && any_may_go_on(table) && fflush(stdout) == 0;
        json_decref(table);
        free(shown);
        shown = text;
        if (again)
            clock_sleep(WATCH_SECONDS);
    }
    free(shown);
    return result;
}

static int run(const struct command *command, int argc, char **argv)
{
    static const struct option options[] = {
        {"json", no_argument, NULL, 'j'},
        {"watch", no_argument, NULL, 'w'},
        {0},
    };
    struct arguments arguments = {0};
    struct error error;

    terminal_prepare();
    for (int option; (option = command_option(command, argc, argv, ":", options, &error)) != -1;) {
        if (option == '?')
            return terminal_fail(&error);
        arguments.as_json |= option == 'j';
        arguments.watching |= option == 'w';
    }
    if (optind == argc) {
        command_misuse(command, &error, "name a run's folder");
        return terminal_fail(&error);
    }

    arguments.paths = argv + optind;
    arguments.count = (size_t)(argc - optind);
    return show(&arguments, &error) < 0 ? terminal_fail(&error) : STINT_OK;
}

const struct command status_command = {
    .name = "status",
    .usage = "RUN ... [--json] [--watch]",
    .summary = "Show a run's progress, scores and stints, or a table of many runs.",
    .details = "  RUN      a run's folder, or a folder of runs, such as a sweep's\n"
               "  --json   for scripts: state (submitted, running, stopped, finished or failed),\n"
               "           step, steps, digest, best, scores, goodput, stints and more\n"
               "  --watch  follows the runs for as long as any is running or may be requeued\n",
    .run = run,
};
