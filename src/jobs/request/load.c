#include "jobs/request/load.h"

#include "base/text.h"
#include "config/load.h"
#include "jobs/request/inherit.h"
#include "jobs/request/pretrained.h"
#include "jobs/request/schema.h"
#include "jobs/request/sweep.h"
#include "jobs/request/unresolve.h"
#include "store/run/folder.h"
#include "store/run/stop_request.h"

#include <stdlib.h>
#include <string.h>

static bool is_a_runs_own(const struct request *request)
{
    struct folder beside;
    struct error ignored;

    return strcmp(path_name(request->config_path), FOLDER_CONFIG) == 0 &&
           folder_locate(&beside, path_folder(request->config_path).text, &ignored) == 0 &&
           folder_holds_run(&beside);
}

static int settle_folder(struct config *config, const struct request *request,
                         const struct job *job, struct error *error)
{
    struct path path;

    /* A run's own config means that run, wherever its folder has been moved or copied to. */
    if (is_a_runs_own(request) && !request_names_folder(request) && !sweep_is_requested(request))
        return config_set(config, "run.dir", path_folder(request->config_path).text, error);

    if (config_has(config, "run.dir"))
        return 0;
    if (request_usual_folder(request, job->id, &path, error) < 0)
        return -1;
    return config_set(config, "run.dir", path.text, error);
}

/* The run's own HDF5 files would be taken for shards when it resumes. */
static int refuse_folder_of_data(const struct config *config, struct error *error)
{
    const struct config_key *key;
    struct path folder;
    struct path data;

    if (!realpath(config_text(config, "run.dir"), folder.text))
        return 0;

    for (size_t i = 0; (key = config_key_at(config, i)); i++) {
        if (text_ends_with(key->name, ".path") && config_has(config, key->name) &&
            realpath(config_text(config, key->name), data.text) &&
            strcmp(folder.text, data.text) == 0)
            return error_input(error,
                               "run.dir and %s are both %s; give the run a folder of its own",
                               key->name, data.text);
    }
    return 0;
}

/* Reading a checkpoint can be slow, and a stop that comes meanwhile is meant for this stint. */
static int consult_folder(struct config *config, const char *config_path, struct error *error)
{
    const bool is_unchecked = pretrained_names_model(config);

    stop_request_note_earlier(config_text(config, "run.dir"));

    const int begun = inherit_from_run(config, error);
    if (begun < 0 || (!begun && pretrained_complete(config, error) < 0))
        return -1;
    return is_unchecked ? config_check(config, config_path, error) : 0;
}

/* For a requeued job whose run has stored its config. */
static bool find_stored(const struct job *job, struct path *stored)
{
    struct path folder;
    struct error ignored;

    return job_find_run(job, &folder) &&
           path_format(stored, &ignored, "%s/" FOLDER_CONFIG, folder.text) == 0 &&
           file_exists(stored->text);
}

bool request_keeps_key(const struct request *request, const struct job *job, const char *folder,
                       const char *key)
{
    struct path paths[2];

    if (find_stored(job, &paths[0]))
        return true;
    if (!is_a_runs_own(request) ||
        (folder && (!realpath(folder, paths[0].text) ||
                    !realpath(path_folder(request->config_path).text, paths[1].text) ||
                    strcmp(paths[0].text, paths[1].text) != 0)))
        return false;

    /* As in `model.file=x`, or in `model={file: x}`. */
    for (int i = 0; i < request->override_count; i++) {
        const char *name = request->overrides[i] + strspn(request->overrides[i], "+");
        const size_t length = strcspn(name, "=");

        if (strncmp(name, key, length) == 0 && strchr(".", key[length]))
            return false;
    }
    return true;
}

static struct config *load(const struct request *request, const struct job *job,
                           struct error *error)
{
    struct request chosen = *request;
    struct path stored;

    if (find_stored(job, &stored))
        chosen = (struct request){stored.text, 0, NULL};

    struct config *config = sweep_load(&chosen, error);
    if (config && ((is_a_runs_own(&chosen) && unresolve_followers(config, &chosen, error) < 0) ||
                   settle_folder(config, &chosen, job, error) < 0 ||
                   refuse_folder_of_data(config, error) < 0 ||
                   consult_folder(config, chosen.config_path, error) < 0)) {
        config_destroy(config);
        return NULL;
    }
    return config;
}

int request_share_config(struct config **config, const char *name, const struct cluster *cluster,
                         struct error *error)
{
    const bool leader = cluster->rank == 0;
    char *text = *config ? config_dump(*config, CONFIG_AS_GIVEN, error) : NULL;
    int result = cluster_agree(cluster, leader && !text ? -1 : 0, error);

    if (result == 0)
        result = cluster_share_text(cluster, &text, error);
    if (result == 0) {
        if (!leader)
            *config = config_parse(run_schema, name, text, error);
        result = cluster_agree(cluster, *config ? 0 : -1, error);
    }
    free(text);
    return result;
}

struct config *request_config(const struct request *request, const struct job *job,
                              const struct cluster *cluster, struct error *error)
{
    struct config *config = cluster->rank == 0 ? load(request, job, error) : NULL;

    if (request_share_config(&config, request->config_path, cluster, error) < 0) {
        config_destroy(config);
        return NULL;
    }
    return config;
}
