/* Finds the command and runs it. */
#include "cli/command.h"

#include "base/callback.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/keys.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct command *const commands[] = {
    &train_command,   &check_command,   &submit_command,  &sweep_command,   &status_command,
    &stop_command,    &requeue_command, &pack_command,    &inspect_command, &eval_command,
    &predict_command, &export_command,  &compare_command, &report_command,  &sync_command,
    &bench_command,   &doctor_command,  &init_command,
};

static void print_commands(FILE *output)
{
    fputs("stint trains neural networks as Slurm batch jobs. However often a run is interrupted,\n"
          "and on however many ranks it continues, it ends with the same bits.\n\n"
          "usage: stint COMMAND ...\n\n",
          output);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(output, "  %-9s%s\n", commands[i]->name, commands[i]->summary);
    fputs("\n'stint help COMMAND' explains a command, and 'stint help config' lists every key.\n",
          output);
}

static int print_help(const struct command *command)
{
    printf("usage: stint %s %s\n\n%s\n", command->name, command->usage, command->summary);
    if (command->details)
        printf("\n%s", command->details);
    return STINT_OK;
}

/* This is docs/commands.md. */
static int print_reference(void)
{
    puts(
        "# Commands\n\n`stint help commands` prints this page, and `stint help COMMAND` prints one "
        "part of it.\n\n| command | what it does |\n|---|---|");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        printf("| [%s](#stint-%s) | %s |\n", commands[i]->name, commands[i]->name,
               commands[i]->summary);

    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        printf("\n## stint %s\n\n```text\n", commands[i]->name);
        print_help(commands[i]);
        puts("```");
    }
    return STINT_OK;
}

static const struct command *find_command(const char *name, struct error *error)
{
    const struct command *nearest = commands[0];

    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(name, commands[i]->name) == 0)
            return commands[i];
        if (text_distance(name, commands[i]->name) < text_distance(name, nearest->name))
            nearest = commands[i];
    }
    error_describe(error, STINT_BAD_INPUT,
                   "unknown command '%s'; did you mean '%s'? 'stint help' lists them all", name,
                   nearest->name);
    return NULL;
}

static bool asks_for_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static int dispatch(int argc, char **argv)
{
    const bool help = strcmp(argv[0], "help") == 0 || asks_for_help(argv[0]);
    struct error error;

    if (strcmp(argv[0], "--version") == 0 || strcmp(argv[0], "version") == 0) {
        puts("stint " STINT_VERSION);
        return STINT_OK;
    }
    if (help && argc == 1) {
        print_commands(stdout);
        return STINT_OK;
    }

    if (help && strcmp(argv[1], "config") == 0)
        return keys_print(argc > 2 ? argv[2] : "", &error) < 0 ? command_fail(&error) : STINT_OK;
    if (help && strcmp(argv[1], "commands") == 0)
        return print_reference();

    const struct command *command = find_command(argv[help], &error);
    if (!command)
        return command_fail(&error);

    for (int i = 0; i < argc; i++) {
        if (help || asks_for_help(argv[i]))
            return print_help(command);
    }
    return command->run(command, argc, argv);
}

/* The next file to be opened would take a closed stream's number, and receive what is printed. What
 * stands in for the stream cannot be written to either. */
static void reserve_closed_streams(void)
{
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++) {
        if (fcntl(descriptor, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
            return;
    }
}

/* A write that failed earlier has left only a flag, and a network file system reports a full disk
 * only when a descriptor is closed. */
static int flush_output(struct error *error)
{
    const bool failed_earlier = ferror(stdout);

    if (fflush(stdout) != 0 || close(dup(STDOUT_FILENO)) != 0)
        return error_failure(error, "cannot write to standard output: %m");
    if (failed_earlier)
        return error_failure(error, "cannot write to standard output; is it closed, or on a disk "
                                    "that is full?");
    return 0;
}

int stint_main(int argc, char **argv)
{
    struct error error;

    reserve_closed_streams();
    if (argc < 2) {
        print_commands(stderr);
        return STINT_BAD_INPUT;
    }

    log_set_sink(log_deliver);
    optind = 0; /* the caller may have read options of its own */
    locale_t locale = callback_use_plain_locale();
    const int status = dispatch(argc - 1, argv + 1);
    uselocale(locale);

    if (flush_output(&error) == 0)
        return status;

    const int failure = command_fail(&error);
    return status == STINT_OK ? failure : status;
}
