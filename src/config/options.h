/* One use of a user's part: the part, and the config that holds the values of its options. */
#ifndef STINT_CONFIG_OPTIONS_H
#define STINT_CONFIG_OPTIONS_H

struct stint_options {
    const struct user_part *part; /* NULL where no part is used */
    const struct config *config;
};

#endif
