/* The config keys of the trackers. */
#ifndef STINT_TRACK_KEYS_H
#define STINT_TRACK_KEYS_H

#include "config/config.h"

extern const struct config_key track_keys[];

/* Refuses what the schema cannot, with this process's environment. Call it before the config is
 * stored or shown, since it may hold a password. */
int track_check(const struct config *config, struct error *error);

#endif
