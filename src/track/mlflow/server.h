/* An MLflow tracking server: where it is, who we are to it, and calls of its REST interface. */
#ifndef STINT_TRACK_MLFLOW_SERVER_H
#define STINT_TRACK_MLFLOW_SERVER_H

#include "track/mlflow/credentials.h"
#include "track/mlflow/http.h"
#include "track/tracker.h"

/* A zeroed one is closed. */
struct mlflow_server {
    char *uri; /* without credentials or a final slash, so it may be shown and stored */
    char *userinfo;
    struct credentials stored;
    char *header;
    struct http_options options;
    struct http *http; /* made by the first call */

    char refusal[64]; /* the error code of the last call, such as RESOURCE_DOES_NOT_EXIST, or "" */
};

/* NULL for a variable that is empty, too. */
const char *mlflow_variable(const char *name);

/* Whether the config leaves MLflow on, should a server be named. */
bool mlflow_is_allowed(const struct config *config);

/* Refuses a config that asks for MLflow in a way that cannot work, or that holds credentials. */
int mlflow_server_check(const struct config *config, struct error *error);

/* Takes the URI from the config, else the environment, else `fallback`. With none, `uri` stays
 * NULL. It does not contact the server. `run` must outlive it. */
int mlflow_server_open(struct mlflow_server *server, const struct tracked_run *run,
                       const char *fallback, struct error *error);
void mlflow_server_close(struct mlflow_server *server);

/* `call` is such as "runs/get". They return the answer, which the caller releases. The post
 * releases `body`, and fails if that is NULL. */
json_t *mlflow_get(struct mlflow_server *server, const char *call, const char *name,
                   const char *value, struct error *error);
json_t *mlflow_post(struct mlflow_server *server, const char *call, json_t *body,
                    struct error *error);

/* A post whose answer says nothing. */
int mlflow_tell(struct mlflow_server *server, const char *call, json_t *body, struct error *error);

/* `path` is within the server's store of artifacts. */
int mlflow_put_artifact(struct mlflow_server *server, const char *path, const void *bytes,
                        size_t size, struct error *error);

#endif
