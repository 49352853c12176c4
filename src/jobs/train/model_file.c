#include "jobs/train/model_file.h"

#include "base/log.h"
#include "config/flat.h"
#include "jobs/request/load.h"
#include "track/fields.h"

#include <stdlib.h>
#include <string.h>

#define KEY "model.file"

/* What a run has of a model before this stint. */
enum tie {
    TIE_NONE,
    TIE_BEGUN,      /* a copy of the file, and no work that starting over would lose */
    TIE_CHECKPOINT, /* of its own */
    TIE_PARENT
};

struct search {
    const char *path; /* model.file */
    struct folder folder;
    const char *parent;
    enum tie tie;
    struct import *kept; /* the run's or its parent's */
};

/* Any checkpoint will do. Only if its graph is damaged is a whole one looked for. */
static int load_own(struct search *search, struct path *path, struct error *error)
{
    struct checkpoint_summary summary = {0};

    if (import_load(&search->kept, path->text, error) == 0)
        return 0;

    const int found = folder_find_checkpoint(&search->folder, path, &summary, error);
    free(summary.config);
    return found > 0 ? import_load(&search->kept, path->text, error) : -1;
}

/* Of a parent that may be a run's folder. They all have the same graph. */
static const char *any_checkpoint(const char *parent, struct path *path)
{
    struct checkpoint_summary summary;
    struct error ignored;
    struct folder folder;

    if (!file_is_folder(parent) || folder_locate(&folder, parent, &ignored) < 0 ||
        !folder_peek_checkpoint(&folder, path, &summary))
        return parent;
    free(summary.config);
    return path->text;
}

static int find_kept(struct search *search, struct error *error)
{
    const struct path copy = folder_file(&search->folder, FOLDER_MODEL);
    const bool holds_run = folder_holds_run(&search->folder);
    struct checkpoint_summary summary;
    struct error ignored;
    struct path path;

    if (holds_run && folder_peek_checkpoint(&search->folder, &path, &summary)) {
        free(summary.config);
        search->tie = TIE_CHECKPOINT;

        /* A run that has only its best weights starts over, for which it needs the copy. */
        if (file_exists(copy.text) && (search->kept = import_open(copy.text, &ignored)))
            return 0;
        return load_own(search, &path, error);
    }

    /* What is wrong with a parent is for branching to report. */
    if (search->parent) {
        search->tie = TIE_PARENT;
        import_load(&search->kept, any_checkpoint(search->parent, &path), &ignored);
    } else if (holds_run && file_exists(copy.text)) {
        search->tie = TIE_BEGUN;
        search->kept = import_open(copy.text, error);
        return search->kept ? 0 : -1;
    }
    return 0;
}

/* A missing file of another name is more likely a mistyped new model than the run's. */
static bool names_kept_file(const struct search *search)
{
    struct error ignored;
    json_t *stored = search->tie == TIE_PARENT
                         ? NULL
                         : config_flat(folder_file(&search->folder, FOLDER_CONFIG).text, &ignored);
    const bool same =
        strcmp(path_name(text_in(stored, KEY, search->path)), path_name(search->path)) == 0;

    json_decref(stored);
    return same;
}

static int refuse_other(const struct search *search, const struct import *given,
                        struct error *error)
{
    const char *folder = search->folder.path.text;

    if (search->tie == TIE_PARENT)
        return error_input(error,
                           "--from: %s is another model than that of %s, and a branch goes on with "
                           "its parent's; branch with the parent's own " FOLDER_CONFIG ", or use "
                           "model.weights to take the weights alone",
                           search->path, search->parent);
    return error_input(error,
                       "%s began with another model than the one in %s, whose %s; give a new run "
                       "another run.dir, or continue this one with 'stint train %s'",
                       folder, search->path,
                       exported_hash(given->exported) == exported_hash(search->kept->exported)
                           ? "weights differ"
                           : "graph differs",
                       folder_file(&search->folder, FOLDER_CONFIG).text);
}

/* Returns 1 for the run's model, 0 for the file's, and else -1. A file that could not be opened has
 * left its error. With `insists`, the request means the run whatever the file holds. */
static int choose(const struct search *search, const struct import *given, bool insists,
                  struct error *error)
{
    if (!search->kept)
        return given ? 0 : -1;
    if (!file_exists(search->path))
        return insists || names_kept_file(search) ? 1 : -1;
    if (given && strcmp(given->hash, search->kept->hash) == 0)
        return 0;

    /* A branch takes every value from its parent, so only the graph counts. */
    if (insists || (given && search->tie == TIE_PARENT &&
                    exported_hash(given->exported) == exported_hash(search->kept->exported))) {
        log_warning("%s has changed; the run goes on with the model that %s began with",
                    search->path, search->tie == TIE_PARENT ? "its parent" : "it");
        return 1;
    }
    if (!given)
        return -1;
    if (search->tie != TIE_BEGUN)
        return refuse_other(search, given, error);

    log_warning("%s: %s is another model than before; the run has no checkpoint yet, so it starts "
                "over with that",
                search->folder.path.text, search->path);
    return 0;
}

static int find(struct import **import, const struct config *config, const struct request *request,
                const struct job *job, const char *parent, struct error *error)
{
    struct search search = {.path = config_text(config, KEY), .parent = parent};

    if (folder_locate(&search.folder, config_text(config, "run.dir"), error) < 0 ||
        find_kept(&search, error) < 0)
        return -1;

    const bool insists = request_keeps_key(
        request, job, search.tie == TIE_PARENT ? NULL : search.folder.path.text, KEY);
    struct import *given = import_open(search.path, error);
    const int choice = choose(&search, given, insists, error);

    *import = choice == 1 ? search.kept : given;
    import_destroy(choice == 1 ? given : search.kept);
    return MIN_OF(choice, 0);
}

struct resolved_run *model_file_resolve(struct config *config, const struct request *request,
                                        const struct job *job, const char *parent,
                                        const struct cluster *cluster, struct error *error)
{
    struct import *import = NULL;

    if (config_has(config, KEY)) {
        const int result =
            cluster->rank == 0 ? find(&import, config, request, job, parent, error) : 0;

        if (import_share(&import, result, cluster, error) < 0)
            return NULL;
    }
    return resolved_create(config, import, cluster, error);
}
