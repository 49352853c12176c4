#include "jobs/train/reference.h"

#include "base/file.h"
#include "base/log.h"
#include "jobs/compare/compare.h"
#include "store/checkpoint/checkpoint.h"

#include <stdlib.h>
#include <string.h>

const struct config_key reference_keys[] = {
    {.name = "compare.reference",
     .type = CONFIG_PATH,
     .traits = CONFIG_FREE,
     .aliases = "regression_test_folder baseline",
     .help =
         "A run, a checkpoint or a folder of folds that this run must agree with when it ends."},
    {.name = "compare.rtol",
     .type = CONFIG_REAL,
     .traits = CONFIG_FREE,
     .fallback = "0",
     .most = 1e30,
     .aliases = "tolerance",
     .help = "The relative tolerance for compare.reference."},
    {.name = "compare.atol",
     .type = CONFIG_REAL,
     .traits = CONFIG_FREE,
     .fallback = "0",
     .most = 1e30,
     .help = "The absolute tolerance. If both are 0, the bits must be the same."},
    {0},
};

/* In a folder of runs, this run's is the one whose path ends as its own does. */
static int find_in_group(struct path *path, const char *group, const char *run, struct error *error)
{
    for (const char *ending = run; ending; ending = strchr(ending + 1, '/')) {
        const char *name = ending + strspn(ending, "/");

        if (path_format(path, error, "%s/%s", group, name) == 0 && compare_takes_as_run(path->text))
            return 0;
    }
    return error_input(error,
                       "compare.reference is %s, which is no run, and holds none that is named as "
                       "%s is",
                       group, run);
}

static int find_reference(struct path *path, const struct config *config, struct error *error)
{
    const char *given = config_text(config, "compare.reference");
    const char *run = config_text(config, "run.dir");
    struct path real[2];
    bool newer;

    if (!file_is_folder(given) && !checkpoint_is_one(given, &newer))
        return error_input(error, "compare.reference is %s, which %s", given,
                           file_exists(given) ? "is not a checkpoint" : "does not exist");

    const int found = file_is_folder(given) && !compare_takes_as_run(given)
                          ? find_in_group(path, given, run, error)
                          : path_format(path, error, "%s", given);
    if (found == 0 && realpath(path->text, real[0].text) && realpath(run, real[1].text) &&
        strcmp(real[0].text, real[1].text) == 0)
        return error_input(
            error, "compare.reference is the run itself, %s; give run.dir another folder", run);
    return found;
}

static struct compare_options options_of(const struct config *config)
{
    return (struct compare_options){.relative = config_real(config, "compare.rtol"),
                                    .absolute = config_real(config, "compare.atol")};
}

int reference_check(const struct config *config, struct error *error)
{
    const struct compare_options options = options_of(config);
    struct path path;

    if (config_has(config, "compare.reference"))
        return find_reference(&path, config, error);
    if (options.relative > 0 || options.absolute > 0)
        return error_input(error, "compare.%s has no use without compare.reference; set that too",
                           options.relative > 0 ? "rtol" : "atol");
    return 0;
}

int reference_compare(const struct config *config, struct error *error)
{
    const struct compare_options options = options_of(config);
    struct path path;
    char *report;

    if (!config_has(config, "compare.reference"))
        return 0;
    if (find_reference(&path, config, error) < 0)
        return -1;

    const int agreed = compare(config_text(config, "run.dir"), path.text, &options, &report, error);
    if (agreed > 0)
        log_note("%s", report);
    else if (agreed == 0)
        error_describe(error, STINT_DIFFERS, "the run has finished, but %s", report);
    free(report);
    return agreed > 0 ? 0 : -1;
}
