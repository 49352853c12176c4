/* Keeps credentials out of text that is stored or shown. */
#ifndef STINT_BASE_SECRET_H
#define STINT_BASE_SECRET_H

#include <stdbool.h>

#define SECRET_STARS "***"

/* Whether a variable or an option is named like a secret: API_KEY, dbPassword, hf-token. */
bool secret_is_name(const char *name);

/* Removes "user:password@" from every URI in the text, in place. */
void secret_strip_uris(char *text);

/* For a command line or a script, in place. It strips the URIs, and puts stars for the value of any
 * variable or option that is named like a secret, such as MLFLOW_TRACKING_TOKEN=... or --password
 * ..., and wherever else it finds the value of such a variable of this process, or the password in
 * any variable's URI. */
void secret_hide(char *text);

#endif
