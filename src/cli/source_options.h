/* The options of stint pack and stint predict that say how a table or an array is to be read. */
#ifndef STINT_CLI_SOURCE_OPTIONS_H
#define STINT_CLI_SOURCE_OPTIONS_H

#include "data/pack/source.h"

#include <getopt.h>

enum {
    OPTION_DROP = 512,
    OPTION_NAME,
    OPTION_HEADER,
    OPTION_DECIMAL,
    OPTION_CHANNELS,
    OPTION_INPUT,
    OPTION_TARGET,
    OPTION_DATES
};

#define SOURCE_OPTIONS                                                                             \
    {"input", required_argument, NULL, OPTION_INPUT},                                              \
        {"target", required_argument, NULL, OPTION_TARGET},                                        \
        {"dates", required_argument, NULL, OPTION_DATES},                                          \
        {"drop", required_argument, NULL, OPTION_DROP},                                            \
        {"name", required_argument, NULL, OPTION_NAME},                                            \
        {"header", required_argument, NULL, OPTION_HEADER},                                        \
        {"decimal", required_argument, NULL, OPTION_DECIMAL},                                      \
    {                                                                                              \
        "channels", required_argument, NULL, OPTION_CHANNELS                                       \
    }

/* Takes an option of SOURCE_OPTIONS, and ignores any other. */
int source_option(struct source_options *options, int option, struct error *error);

/* Reads the value of the option `name`, which is one of two words. */
int source_option_choice(const char *name, const char *yes, const char *no,
                         enum source_choice *choice, struct error *error);

#endif
