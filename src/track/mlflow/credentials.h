/* The login in ~/.mlflow/credentials, the INI file that MLflow's own client reads. */
#ifndef STINT_TRACK_MLFLOW_CREDENTIALS_H
#define STINT_TRACK_MLFLOW_CREDENTIALS_H

#include "base/error.h"

/* Each is NULL if the file lacks it. */
struct credentials {
    char *username;
    char *password;
};

/* Fills a login that starts as zeros. A missing file gives none. Release it even if this fails. */
int credentials_read(struct credentials *credentials, struct error *error);
void credentials_release(struct credentials *credentials);

#endif
