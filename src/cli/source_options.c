#include "cli/source_options.h"

#include <string.h>

int source_option_choice(const char *name, const char *yes, const char *no,
                         enum source_choice *choice, struct error *error)
{
    if (strcmp(optarg, yes) != 0 && strcmp(optarg, no) != 0)
        return error_input(error, "%s is '%s', but must be %s or %s", name, optarg, yes, no);

    *choice = strcmp(optarg, yes) == 0 ? CHOICE_YES : CHOICE_NO;
    return 0;
}

int source_option(struct source_options *options, int option, struct error *error)
{
    switch (option) {
    case OPTION_DROP:
        return names_add(&options->dropped, optarg, error);
    case OPTION_TARGET:
        return names_add(&options->targets, optarg, error);
    case OPTION_INPUT:
        options->member = optarg;
        return 0;
    case OPTION_DATES:
        return source_option_choice("--dates", "day-first", "month-first", &options->day_first,
                                    error);
    case OPTION_NAME:
        options->tag_columns[TAG_NAME] = optarg;
        return 0;
    case OPTION_HEADER:
        return source_option_choice("--header", "yes", "no", &options->header, error);
    case OPTION_DECIMAL:
        return source_option_choice("--decimal", "comma", "point", &options->decimal_comma, error);
    case OPTION_CHANNELS:
        return source_option_choice("--channels", "first", "last", &options->channels_first, error);
    default:
        return 0;
    }
}
