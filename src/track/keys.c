#include "track/keys.h"

#include "track/mlflow/server.h"

#include <stdlib.h>

#define WITH_MLFLOW "track.mlflow=auto|true"

const struct config_key track_keys[] = {
    {.name = "track.tensorboard",
     .type = CONFIG_FLAG,
     .traits = CONFIG_FREE,
     .fallback = "true",
     .help = "Write TensorBoard's files, which Aim reads too, in RUN/tensorboard."},
    {.name = "track.mlflow",
     .type = CONFIG_FLAG,
     .traits = CONFIG_FREE | CONFIG_AUTO,
     .fallback = "auto",
     .help = "Send the run to MLflow; auto does if mlflow.uri or MLFLOW_TRACKING_URI is set."},
    {.name = "track.polyaxon",
     .type = CONFIG_FLAG,
     .traits = CONFIG_FREE,
     .fallback = "false",
     .help = "Write an offline run for Polyaxon in RUN/polyaxon, whenever a stint ends."},
    {.name = "track.every_steps",
     .type = CONFIG_INTEGER,
     .traits = CONFIG_FREE,
     .fallback = "1",
     .least = 1,
     .most = 1e15,
     .aliases = "log_every_n_steps logging_steps log_interval",
     .help = "Trackers get the training loss, rate and times at each multiple of this step."},
    {.name = "track.every_seconds",
     .type = CONFIG_REAL,
     .traits = CONFIG_FREE,
     .fallback = "5",
     .least = 0.01,
     .most = 1e6,
     .aliases = "flush_secs",
     .help = "How often new metrics are sent to the trackers. Pictures and files are sent every "
             "twelfth time."},
    {.name = "track.wait_seconds",
     .type = CONFIG_REAL,
     .traits = CONFIG_FREE,
     .fallback = "60",
     .most = 1e6,
     .help = "How long a stint waits at its end for trackers that are behind. It waits at most 3 "
             "seconds if the run will be continued, or after a signal."},
    {.name = "mlflow.uri",
     .type = CONFIG_TEXT,
     .traits = CONFIG_FREE,
     .only_with = WITH_MLFLOW,
     .aliases = "tracking_uri url",
     .help = "The server, as http[s]://host[:port][/path]; by default MLFLOW_TRACKING_URI."},
    {.name = "mlflow.experiment",
     .type = CONFIG_TEXT,
     .traits = CONFIG_FREE,
     .only_with = WITH_MLFLOW,
     .aliases = "experiment_name",
     .help = "The experiment, which is made if need be; by default MLFLOW_EXPERIMENT_NAME, "
             "MLFLOW_EXPERIMENT_ID or Default."},
    {.name = "mlflow.run_name",
     .type = CONFIG_TEXT,
     .traits = CONFIG_FREE,
     .only_with = WITH_MLFLOW,
     .help = "The run's name in MLflow; by default that of its folder."},
    {.name = "mlflow.timeout_seconds",
     .type = CONFIG_REAL,
     .traits = CONFIG_FREE,
     .fallback = "10",
     .least = 1,
     .most = 1e6,
     .only_with = WITH_MLFLOW,
     .help = "A request fails if the server is silent for this long. It is tried again later."},
    {0},
};

/* With every tracker off, the other keys of their section can do nothing. */
static int refuse_idle_keys(const struct config *config, struct error *error)
{
    if (config_flag(config, "track.tensorboard") || config_flag(config, "track.polyaxon") ||
        mlflow_is_allowed(config))
        return 0;

    for (const struct config_key *key = track_keys; key->name; key++) {
        if (key->type != CONFIG_FLAG && !key->only_with &&
            strtod(config_text(config, key->name), NULL) != strtod(key->fallback, NULL))
            return error_input(error,
                               "%s has no effect while every tracker is off; remove it, or pass "
                               "%s=null",
                               key->name, key->name);
    }
    return 0;
}

int track_check(const struct config *config, struct error *error)
{
    return refuse_idle_keys(config, error) < 0 ? -1 : mlflow_server_check(config, error);
}
