#include "jobs/evaluate/inference.h"

#include "base/text.h"
#include "cluster/signals.h"
#include "data/keys.h"
#include "jobs/evaluate/predict_dense.h"
#include "jobs/evaluate/trained_config.h"
#include "jobs/request/schema.h"
#include "model/own_loss.h"
#include "store/predictions/predictions.h"
#include "train/evaluation/evaluate.h"
#include "train/evaluation/forward.h"

#include <stdlib.h>
#include <string.h>

struct audience {
    set_result_taker *take;
    void *context;
    int sets; /* so far */
};

static int evaluate_sets(const struct trained *trained, struct audience *audience,
                         const struct cluster *cluster, struct error *error)
{
    const struct resolved_run *resolved = trained->resolved;

    for (int set = 1; set < data_set_count(resolved->data); set++) {
        const struct stream_name stream = evaluate_stream(resolved, set);
        struct set_result result = {stream.text, &trained->origin, set == 1,
                                    data_samples(resolved->data, set),
                                    .outputs = resolved->model->form.outputs};
        const int finished = evaluate(trained->engine, set, &result.scores, error);

        if (finished == 0)
            return forward_interrupted(cluster_any(cluster, signals_received()), error);
        if (finished < 0)
            return -1;

        if (cluster->rank == 0)
            audience->take(audience->context, &result);
        audience->sets++;
        free(result.scores.confusion);
    }
    return 0;
}

static int evaluate_request(const struct trained_request *request, struct audience *audience,
                            const struct cluster *cluster, struct error *error)
{
    struct trained trained;
    const char *const *tasks = NULL;
    int result = trained_open(&trained, request, cluster, error);
    const size_t count =
        result == 0 && !trained.engine ? config_words(trained.config, "tasks", &tasks) : 0;

    if (result == 0 && trained.engine)
        result = evaluate_sets(&trained, audience, cluster, error);

    for (size_t i = 0; i < count && result == 0; i++) {
        struct trained_request of_task = *request;

        of_task.source.task = tasks[i];
        result = evaluate_request(&of_task, audience, cluster, error);
        if (result < 0)
            error_prepend(error, "tasks.%s: ", tasks[i]);
        if (result < 0 && error->status == STINT_BAD_INPUT)
            error_append(error, " (--task NAME evaluates one task alone)");
    }
    trained_close(&trained);
    return result;
}

int inference_evaluate(const struct trained_request *request, set_result_taker *take, void *context,
                       const struct cluster *cluster, struct error *error)
{
    struct audience audience = {take, context, 0};

    if (evaluate_request(request, &audience, cluster, error) < 0)
        return -1;
    if (audience.sets == 0)
        return error_input(error,
                           "%s names no validation or test set; give one, as in "
                           "data.val.path=FOLDER",
                           request->source.path);
    return 0;
}

/* `of_data` is how the keys under data that apply begin, or NULL if none does. */
static int check_overrides(const struct trained_request *request, const char *of_data,
                           struct error *error)
{
    for (int i = 0; i < request->override_count; i++) {
        const char *override = trained_plain_override(request->overrides[i]);

        if (text_starts_with(override, "metrics") ||
            (text_starts_with(override, "data.") && !text_starts_with(override, "data.cache") &&
             !text_starts_with(override, "data.threads") &&
             !text_starts_with(override, "data.check_scale") &&
             !text_starts_with(override, "data.missing_inputs") &&
             !(of_data && (text_starts_with(override, "data.strict") ||
                           text_starts_with(override, "data.conventions"))) &&
             !(of_data && text_starts_with(override, of_data))))
            return error_input(error, "%s has no effect on these predictions; leave it out",
                               request->overrides[i]);
    }
    return 0;
}

/* HDF5 files are read as a test set that only the command line speaks of. The options point into
 * the returned config. */
static struct config *describe_files(struct set_options *options,
                                     const struct trained_request *request, const char *path,
                                     struct error *error)
{
    struct config *config = config_parse(run_schema, path, "{}", error);

    if (!config ||
        config_override(config, request->override_count, request->overrides, error) < 0 ||
        config_set(config, "data.test.path", path, error) < 0 ||
        keys_read_set(options, config, "data.test", error) < 0) {
        config_destroy(config);
        return NULL;
    }
    options->no_targets = true;
    return config;
}

static int refuse_language_model(const struct trained_request *request, struct error *error)
{
    return error_input(error,
                       "%s is a language model; sample from it with --prompt, or score a set with "
                       "'stint eval'",
                       request->source.path);
}

/* With `needs_columns`, it does nothing and returns 1 for a model whose inputs have no names. */
static int run_prediction(const struct trained_request *request,
                          const struct file_loader_request *input, bool needs_columns,
                          const char *output, struct prediction_result *outcome,
                          const struct cluster *cluster, struct error *error)
{
    struct trained trained;
    int result = trained_open(&trained, request, cluster, error);

    if (result == 0 && !trained.engine)
        result = trained_refuse_task(&trained, "choose one of the run's heads with --task", error);
    if (result == 0 && needs_columns && !data_column_names(trained.resolved->data))
        result = 1;
    if (result == 0 && sample_has_tokens(&trained.resolved->model->form))
        result = refuse_language_model(request, error);
    if (result == 0)
        result = cluster_agree(cluster,
                               own_loss_check_prediction(trained.resolved->model,
                                                         trained.resolved->plan_options.micro_batch,
                                                         request->feature_layer, error),
                               error);
    if (result == 0)
        result = sample_has_spatial_target(&trained.resolved->model->form)
                     ? predict_dense(trained.engine, input, output, &outcome->counts, error)
                     : predict(trained.engine, input, output, &outcome->counts, error);
    outcome->origin = trained.origin;
    trained_close(&trained);
    return result;
}

static const struct source_type set_type = {.name = "read as HDF5"};

/* How an input is read. A table in an HDF5 file may also be a plain array to a model without names
 * for its inputs. */
enum input_kind {
    INPUT_FILES,
    INPUT_SET,
    INPUT_TABLE_OR_SET
};

/* Collective. */
static enum input_kind find_kind(const struct trained_request *request,
                                 const struct file_loader_request *input,
                                 const struct cluster *cluster)
{
    const bool leader = cluster->rank == 0;
    struct error ignored;

    if (!input->path)
        return INPUT_SET;
    if (!cluster_any(cluster, leader && file_loader_leaves_to_set(input->path)))
        return INPUT_FILES;
    if (check_overrides(request, NULL, &ignored) < 0 ||
        !cluster_any(cluster, leader && file_loader_finds_table(input->path)))
        return INPUT_SET;
    return source_check_options(&set_type, "", &input->options, &ignored) < 0 ? INPUT_FILES
                                                                              : INPUT_TABLE_OR_SET;
}

static int predict_kind(const struct trained_request *request,
                        const struct file_loader_request *input, enum input_kind kind,
                        const char *output, struct prediction_result *result,
                        const struct cluster *cluster, struct error *error)
{
    const bool leader = cluster->rank == 0;
    const bool is_set = kind == INPUT_SET;
    const char *path = input->path;
    struct trained_request whole = *request;
    struct set_options files;
    struct config *config = NULL;
    int outcome =
        leader && predictions_is_hdf5(output) ? predictions_check_place(path, output, error) : 0;

    if (outcome == 0)
        outcome = check_overrides(request, !path ? "data." : is_set ? "data.test." : NULL, error);
    if (outcome == 0 && is_set)
        outcome = source_check_options(&set_type, path ? path : request->sets.set, &input->options,
                                       error);
    if (outcome == 0 && is_set && path && !(config = describe_files(&files, request, path, error)))
        outcome = -1;
    if (path)
        whole.sets = (struct data_choice){.set = "", .other = is_set ? &files : NULL};

    outcome = cluster_agree(cluster, outcome, error);
    if (outcome == 0)
        outcome = run_prediction(&whole, is_set ? NULL : input, kind == INPUT_TABLE_OR_SET, output,
                                 result, cluster, error);
    config_destroy(config);
    return outcome;
}

int inference_predict(const struct trained_request *request,
                      const struct file_loader_request *input, const char *output,
                      struct prediction_result *result, const struct cluster *cluster,
                      struct error *error)
{
    const enum input_kind kind = find_kind(request, input, cluster);
    const int outcome = predict_kind(request, input, kind, output, result, cluster, error);

    return outcome == 1 ? predict_kind(request, input, INPUT_SET, output, result, cluster, error)
                        : outcome;
}
