#include "jobs/request/sweep.h"

#include "base/text.h"
#include "config/load.h"
#include "jobs/request/grid.h"
#include "jobs/request/pretrained.h"
#include "jobs/request/schema.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    USUAL_FOLDS = 5,
    ADDED_OVERRIDES = 3 /* the folds, the fold and the folder */
};

/* The job array that this process is a task of. All are 0 outside one. */
struct job_array {
    struct phrase id;
    int64_t task;
    int64_t tasks;
    int64_t last;
};

struct sweep {
    const char *config_path;
    bool folds;
    struct job_array array;
    struct path parent;
    json_t *runs;     /* each is a list of overrides */
    json_t *labels;   /* those that are taken */
    char **overrides; /* room for one run's */
};

static struct job_array detect_array(void)
{
    struct job_array array;
    int64_t id;

    if (text_to_integer(getenv("SLURM_ARRAY_JOB_ID"), &id) &&
        text_to_integer(getenv("SLURM_ARRAY_TASK_ID"), &array.task) &&
        text_to_integer(getenv("SLURM_ARRAY_TASK_COUNT"), &array.tasks) &&
        text_to_integer(getenv("SLURM_ARRAY_TASK_MAX"), &array.last) && array.task >= 0) {
        snprintf(array.id.text, sizeof array.id.text, "%" PRId64, id);
        return array;
    }
    return (struct job_array){0};
}

static struct request request_of(struct sweep *sweep, const json_t *overrides)
{
    for (size_t i = 0; i < json_array_size(overrides); i++)
        sweep->overrides[i] = (char *)json_string_value(json_array_get(overrides, i));
    return (struct request){sweep->config_path, (int)json_array_size(overrides), sweep->overrides};
}

static struct config *load(const struct request *request, struct error *error)
{
    struct config *config = config_load_unchecked(
        run_schema, request->config_path, request->override_count, request->overrides, error);

    if (config && !pretrained_names_model(config) &&
        config_check(config, request->config_path, error) < 0) {
        config_destroy(config);
        return NULL;
    }
    if (!config || !config_has(config, "run.array"))
        return config;

    error_describe(error, STINT_BAD_INPUT,
                   "%s: run.array goes on the command line of 'stint train' alone; remove it",
                   request->config_path);
    config_destroy(config);
    return NULL;
}

/* A folder that the config file names is that of its single run, so the sweep's lies beside it. */
static int name_parent(struct sweep *sweep, const struct request *request,
                       const struct config *config, struct error *error)
{
    const char *given = config_text(config, "run.dir");
    struct phrase suffix;

    snprintf(suffix.text, sizeof suffix.text, "%s",
             run_arrays[sweep->folds ? ARRAY_FOLDS : ARRAY_SWEEP]);
    if (!given && sweep->array.id.text[0])
        suffix = sweep->array.id;
    if (!given)
        return request_usual_folder(request, suffix.text, &sweep->parent, error);

    int length = (int)strlen(given);
    while (length > 1 && given[length - 1] == '/')
        length--;
    if (request_names_folder(request) || strcmp(path_name(given), ".") == 0 ||
        strcmp(path_name(given), "..") == 0)
        return path_format(&sweep->parent, error, "%.*s", length, given);
    return path_format(&sweep->parent, error, "%.*s-%s", length, given, suffix.text);
}

/* 0 for a run that is not one of several folds. An array that runs from 0 may tell the number. */
static int64_t count_folds(const struct sweep *sweep, const struct config *config, int64_t points)
{
    const struct job_array *array = &sweep->array;

    if (!sweep->folds && config_has(config, "data.split.fold"))
        return 0;
    if (!sweep->folds || config_has(config, "data.split.folds"))
        return config_integer(config, "data.split.folds");
    if (array->tasks == array->last + 1 && array->tasks % points == 0 && array->tasks > points)
        return array->tasks / points;
    return USUAL_FOLDS;
}

static int add_run(struct sweep *sweep, const json_t *point, int64_t fold, int64_t folds,
                   bool stated, struct error *error)
{
    const char *label = json_string_value(json_object_get(point, "label"));
    json_t *overrides = json_copy(json_object_get(point, "overrides"));
    struct phrase leaf = {""};
    int failed = json_array_append_new(sweep->runs, overrides);

    if (!failed && folds > 0) {
        snprintf(leaf.text, sizeof leaf.text, "/fold-%" PRId64, fold);
        if (!stated)
            failed |=
                json_array_append_new(overrides, json_sprintf("data.split.folds=%" PRId64, folds));
        failed |= json_array_append_new(overrides, json_sprintf("data.split.fold=%" PRId64, fold));
    }
    if (failed ||
        json_array_append_new(overrides, json_sprintf("run.dir=%s%s%s%s", sweep->parent.text,
                                                      label[0] ? "/" : "", label, leaf.text)))
        return error_input(error, "%s cannot hold a sweep; give run.dir in UTF-8",
                           sweep->parent.text);
    if (sweep_runs(sweep) > GRID_MAX_POINTS)
        return error_input(error, "the sweep has more than the limit of %d runs; give fewer values",
                           GRID_MAX_POINTS);
    return 0;
}

/* The folds of a point differ in nothing that could be wrong, so one stands for all. */
static int check_last_run(struct sweep *sweep, struct error *error)
{
    const struct request request = sweep_request(sweep, sweep_runs(sweep) - 1);
    struct config *config = load(&request, error);

    config_destroy(config);
    return config ? 0 : -1;
}

static int add_point(struct sweep *sweep, const json_t *point, int64_t points, struct error *error)
{
    const char *label = json_string_value(json_object_get(point, "label"));
    const struct request request = request_of(sweep, json_object_get(point, "overrides"));
    struct config *config = load(&request, error);

    if (!config)
        return -1;

    const int64_t folds = count_folds(sweep, config, points);
    const bool stated = config_has(config, "data.split.folds");
    int result = sweep_runs(sweep) == 0 ? name_parent(sweep, &request, config, error) : 0;
    config_destroy(config);

    if (json_object_get(sweep->labels, label))
        return error_input(
            error, "two runs of the sweep would both be called %s; give each value once", label);
    json_object_set_new(sweep->labels, label, json_null());

    for (int64_t fold = 0; result == 0 && fold < MAX_OF(folds, 1); fold++)
        result = add_run(sweep, point, fold, folds, stated, error);
    return result == 0 && folds > 0 ? check_last_run(sweep, error) : result;
}

/* The row of `run_arrays` that the argument chooses, or -1. */
static int array_named(const char *argument)
{
    static const char key[] = "run.array=";

    for (int i = 0; text_starts_with(argument, key) && i < (int)COUNT_OF(run_arrays); i++) {
        if (strcasecmp(argument + strlen(key), run_arrays[i]) == 0)
            return i;
    }
    return -1;
}

static json_t *read_points(const struct request *request, struct error *error)
{
    json_t *overrides = json_array();

    for (int i = 0; i < request->override_count; i++) {
        if (array_named(request->overrides[i]) < 0 &&
            json_array_append_new(overrides, json_string(request->overrides[i])) != 0) {
            error_describe(error, STINT_BAD_INPUT,
                           "argument '%.200s' is not UTF-8 text; rename what it names",
                           request->overrides[i]);
            json_decref(overrides);
            return NULL;
        }
    }

    json_t *points = grid_points(overrides, error);
    json_decref(overrides);
    return points;
}

static int add_points(struct sweep *sweep, const struct request *request, struct error *error)
{
    json_t *points = read_points(request, error);
    const size_t count = json_array_size(points);
    int result = points ? 0 : -1;

    for (size_t i = 0; result == 0 && i < count; i++)
        result = add_point(sweep, json_array_get(points, i), (int64_t)count, error);
    json_decref(points);
    return result;
}

static struct sweep *create(const struct request *request, bool folds, struct job_array array,
                            struct error *error)
{
    struct sweep *sweep = memory_allocate(1, sizeof *sweep, error);

    if (!sweep)
        return NULL;

    *sweep = (struct sweep){.config_path = request->config_path,
                            .folds = folds,
                            .array = array,
                            .runs = json_array(),
                            .labels = json_object()};
    sweep->overrides = memory_allocate((size_t)request->override_count + ADDED_OVERRIDES,
                                       sizeof *sweep->overrides, error);
    if (!sweep->overrides || add_points(sweep, request, error) < 0) {
        sweep_destroy(sweep);
        return NULL;
    }
    return sweep;
}

static struct sweep *create_several(const struct request *request, bool folds,
                                    struct job_array array, struct error *error)
{
    struct sweep *sweep = create(request, folds, array, error);

    if (!sweep || sweep_runs(sweep) > 1)
        return sweep;

    error_describe(error, STINT_BAD_INPUT,
                   "there is nothing to sweep over; give a key several values, as in "
                   "optimizer.lr=0.1,0.01, or set data.split.folds");
    sweep_destroy(sweep);
    return NULL;
}

struct sweep *sweep_create(const struct request *request, bool folds, struct error *error)
{
    return create_several(request, folds, (struct job_array){0}, error);
}

struct sweep *sweep_plan(const struct request *request, bool folds, int tasks, const char *name,
                         struct error *error)
{
    struct job_array array = {.tasks = tasks, .last = tasks - 1};

    snprintf(array.id.text, sizeof array.id.text, "%s", name);
    return create(request, folds, array, error);
}

struct path sweep_parent(const struct sweep *sweep)
{
    return sweep->parent;
}

void sweep_destroy(struct sweep *sweep)
{
    if (!sweep)
        return;

    json_decref(sweep->labels);
    json_decref(sweep->runs);
    free(sweep->overrides);
    free(sweep);
}

int sweep_runs(const struct sweep *sweep)
{
    return (int)json_array_size(sweep->runs);
}

struct request sweep_request(struct sweep *sweep, int run)
{
    return request_of(sweep, json_array_get(sweep->runs, (size_t)run));
}

/* A smaller array may take up some runs of a sweep that has begun. */
static int check_fit(const struct sweep *sweep, struct error *error)
{
    const struct job_array *array = &sweep->array;
    const int runs = sweep_runs(sweep);
    const char *what = sweep->folds ? "cross-validation" : "sweep";

    if (array->tasks == 0)
        return error_input(
            error, "the %s has %d runs, but this is no job array; submit it with --array=0-%d",
            what, runs, runs - 1);
    if (MAX_OF(array->last, array->task) >= runs ||
        (array->tasks < runs && !file_is_folder(sweep->parent.text)))
        return error_input(error,
                           "the %s has %d runs, but the job array has %" PRId64
                           " task%s, up to number %" PRId64 "; submit it with --array=0-%d",
                           what, runs, array->tasks, text_plural(array->tasks), array->last,
                           runs - 1);
    return 0;
}

static int array_requested(const struct request *request)
{
    int array = -1;

    for (int i = 0; i < request->override_count; i++)
        array = MAX_OF(array, array_named(request->overrides[i]));
    return array;
}

bool sweep_is_requested(const struct request *request)
{
    return array_requested(request) >= 0;
}

struct config *sweep_load(const struct request *request, struct error *error)
{
    if (!sweep_is_requested(request))
        return load(request, error);

    struct sweep *sweep =
        create_several(request, array_requested(request) == ARRAY_FOLDS, detect_array(), error);
    struct config *config = NULL;

    if (sweep && check_fit(sweep, error) == 0) {
        const struct request own = sweep_request(sweep, (int)sweep->array.task);

        config = load(&own, error);
    }
    sweep_destroy(sweep);
    return config;
}
