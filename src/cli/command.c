#include "cli/command.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int command_fail(const struct error *error)
{
    log_print(error->message);
    return error->status;
}

int command_fail_once(const struct launch *launch, const struct error *error)
{
    if (launch->rank == 0)
        return command_fail(error);

    /* A launcher kills all ranks when one fails, so rank 0 has to be the first. */
    clock_sleep(2);
    return error->status;
}

int command_misuse(const struct command *command, struct error *error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);

    error->status = STINT_BAD_INPUT;
    error_append(error, "; usage: stint %s %s", command->name, command->usage);
    return -1;
}

int command_option(const struct command *command, int argc, char **argv, const char *letters,
                   const struct option *options, struct error *error)
{
    const int option = getopt_long(argc, argv, letters, options, NULL);
    const char *word = argv[optind - 1];

    if (option == ':')
        command_misuse(command, error, "%s needs a value", word);
    else if (option == '?' && (strcmp(word, "-m") == 0 || strcmp(word, "--multirun") == 0))
        error_describe(
            error, STINT_BAD_INPUT,
            "a sweep needs no %s; give key=a,b to 'stint submit', or to 'stint sweep ... | sh'",
            word);
    else if (option == '?' && optopt != 0 && !text_starts_with(word, "--"))
        command_misuse(command, error, "unknown option '-%c'", optopt);
    else if (option == '?')
        command_misuse(command, error, "unknown option '%s'", word);
    return option == ':' ? '?' : option;
}

int command_request(const struct command *command, int count, char *const *arguments,
                    struct request *request, struct error *error)
{
    if (count < 1)
        return command_misuse(command, error, "name a config file");

    *request = (struct request){arguments[0], count - 1, arguments + 1};
    return 0;
}
