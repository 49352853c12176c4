/* Gives the deferred keys their values, once all files and arguments have been read. Private to
 * src/config/. */
#ifndef STINT_CONFIG_SETTLE_H
#define STINT_CONFIG_SETTLE_H

#include "config/table.h"

/* Ends the deferring, whatever the outcome. If `result` is -1, it does nothing else. */
int config_settle(struct config *config, int result, struct error *error);

#endif
