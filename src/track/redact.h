/* What trackers and the report may not see of a run. A secret cannot be told by its looks, so this
 * goes by where text comes from: whatever stint has not parsed itself is left out. */
#ifndef STINT_TRACK_REDACT_H
#define STINT_TRACK_REDACT_H

#include "base/json.h"

#include <stdbool.h>

/* Cuts the command line of a user's own program down to the program's name. Returns whether it is
 * of such a program. */
bool redact_command(json_t *words);

/* Does that in each of a status's stints, and leaves out the messages with which such a program
 * failed. */
void redact_stints(json_t *status);

/* In pairs from config_flat(), puts stars for the text options of registered data sources, which
 * are where a config holds logins. Returns whether there were any. */
bool redact_settings(json_t *settings);

#endif
