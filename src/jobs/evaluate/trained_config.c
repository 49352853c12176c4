#include "jobs/evaluate/trained_config.h"

#include "backend/backend.h"
#include "base/text.h"
#include "data/augment/augment.h"
#include "data/tokens/keys.h"
#include "jobs/request/inherit.h"
#include "jobs/request/migration.h"
#include "jobs/request/schema.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Keys, and sections of them. A validation set may be cut from the training set. */
static const char *const heeded[] = {
    "data.val",
    "data.test",
    "data.train.path",
    "data.cache",
    "data.threads",
    /* How other files than the run's own are read. */
    "data.check_scale",
    "data.classes",
    "data.conventions",
    "data.strict",

    "data.val_sets",
    "data.test_sets",
    "data.missing_inputs",
    "data.context",
    "eval.overlap",
    "metrics",
    "run.device",
    "run.threads",
    "train.batch",
    "train.micro_batch",
    "train.precision",
    "train.shard",
    "augment.size",
    "augment.resize",
    "augment.crop",
    "augment.interpolation",
};

const char *trained_plain_override(const char *override)
{
    const char *name = override + strspn(override, "+");
    const char *dot =
        text_starts_with(name, "tasks.") ? strchr(name + strlen("tasks."), '.') : NULL;

    return dot ? dot + 1 : name;
}

static int check_override(const char *override, struct error *error)
{
    const char *key = trained_plain_override(override);
    const char *name = override + strspn(override, "+");
    const int length = (int)strcspn(name, "=");

    for (size_t i = 0; i < COUNT_OF(heeded); i++) {
        if (text_starts_with(key, heeded[i]) && strchr(".=", key[strlen(heeded[i])]))
            return 0;
    }

    error_describe(error, STINT_BAD_INPUT,
                   "%.*s cannot change for a trained model; these can: ", length, name);
    for (size_t i = 0; i < COUNT_OF(heeded); i++)
        error_append(error, "%s%s", i > 0 ? ", " : "", heeded[i]);
    return -1;
}

/* The run may have been made longer since, and may have resolved keys that were "auto". */
static bool is_same_run(const struct config *own, const struct config *run)
{
    for (const struct config_key *key = NULL; (key = config_next_change(own, run, key));) {
        if (strcmp(key->name, "train.epochs") != 0 && strcmp(key->name, "train.steps") != 0 &&
            !config_is_unresolved(own, key->name) && !config_is_unresolved(run, key->name))
            return false;
    }
    return true;
}

static int find_run(struct folder *folder, const char *checkpoint, struct error *error)
{
    struct path real;

    if (!realpath(path_folder(checkpoint).text, real.text))
        return error_input(error, "%s: %m", checkpoint);
    if (folder_locate(folder, real.text, error) < 0)
        return -1;
    return folder_holds_run(folder) ? 0 : folder_locate(folder, path_folder(real.text).text, error);
}

/* Takes over the checkpoint's own config. */
static struct config *choose(struct config *own, struct folder *folder, struct error *error)
{
    const struct path path = folder_file(folder, FOLDER_CONFIG);
    const bool exists = folder_holds_run(folder) && file_exists(path.text);
    struct config *run = exists ? config_load(run_schema, path.text, 0, NULL, error) : NULL;

    if (run && inherit_values(run, own, error) < 0) {
        config_destroy(run);
        run = NULL;
    }
    if (exists && (!run || is_same_run(own, run))) {
        config_destroy(own);
        return run;
    }
    config_destroy(run);
    folder->path.text[0] = '\0';
    return own;
}

/* A GPU's large slots would leave a CPU one thread, and any slots may not divide another batch. A
 * forward pass has no batch statistics, so their size changes only its rounding. */
static int resize_slots(struct config *config, const struct trained_request *request,
                        const struct checkpoint_header *header, struct error *error)
{
    const int64_t size = MAX_OF(config_integer(config, "train.micro_batch"), 1);
    const bool leaves_gpu = backend_is_gpu(header->libraries) && !backend_takes_gpu(config);

    for (int i = 0; i < request->override_count; i++) {
        if (text_starts_with(trained_plain_override(request->overrides[i]), "train.micro_batch="))
            return 0;
    }
    if (!leaves_gpu && config_integer(config, "train.batch") % size == 0)
        return 0;
    return config_set(config, "train.micro_batch", "auto", error);
}

/* A set without a mask of its own has the training set's, which is not what taking it away means.
 */
static int drop_mask(struct config *config, const char *override, struct error *error)
{
    const char *name = override + strspn(override, "+");
    struct config_name key;

    if (!text_ends_with(name, ".mask=null"))
        return 0;
    snprintf(key.text, sizeof key.text, "%.*s", (int)strcspn(name, "="), name);
    return config_set(config, key.text, TOKENS_NO_MASK, error);
}

static int override(struct config *config, const struct trained_request *request,
                    const struct checkpoint_header *header, struct error *error)
{
    /* Each sample is read once, so there is little use in keeping it. */
    static char *const for_one_pass[] = {"data.cache=64MiB", "data.stage=null"};
    const bool has_tokens = config_has(config, "data.context");

    for (int i = 0; i < request->override_count; i++) {
        if (augment_prepare_override(config, request->overrides[i], error) < 0)
            return -1;
    }
    if (config_override(config, COUNT_OF(for_one_pass), for_one_pass, error) < 0 ||
        config_override(config, request->override_count, request->overrides, error) < 0)
        return -1;

    for (int i = 0; i < request->override_count; i++) {
        if (check_override(request->overrides[i], error) < 0 ||
            drop_mask(config, request->overrides[i], error) < 0)
            return -1;
    }
    if (config_has(config, "data.context") != has_tokens)
        return error_input(error, "a language model needs data.context, and no other model takes "
                                  "it; leave it out");
    return resize_slots(config, request, header, error);
}

struct config *trained_config(const struct trained_request *request, const char *checkpoint,
                              const struct checkpoint_summary *stored, struct folder *folder,
                              struct error *error)
{
    struct config *config = find_run(folder, checkpoint, error) < 0
                                ? NULL
                                : migration_read_config(checkpoint, stored, error);

    if (config)
        config = choose(config, folder, error);
    if (config && override(config, request, &stored->header, error) < 0) {
        config_destroy(config);
        return NULL;
    }
    return config;
}
