/* Gives a run on a table its rules, from the rows that it trains on. */
#include "data/state.h"

#include "base/memory.h"
#include "data/data.h"
#include "data/read/row_set.h"
#include "data/read/table_columns.h"
#include "data/subsample.h"
#include "data/table/rules.h"

#include <stdlib.h>

/* The first two are part of every run's result. */
enum {
    SUBSAMPLE_VALUES = 1 << 24,
    MIN_ROWS = 4096,
    ROWS_AT_ONCE = 4096
};

static int take_row(void *learner, const void *row, size_t bytes, struct error *error)
{
    (void)bytes;
    (void)error;
    rule_learner_add(learner, row);
    return 0;
}

static int read_rows(const struct data *data, size_t columns, struct rule_learner *learner,
                     struct error *error)
{
    const struct subsample subsample =
        subsample_make(kept_samples(data), MAX_OF(SUBSAMPLE_VALUES / (int64_t)columns, MIN_ROWS));
    int64_t places[ROWS_AT_ONCE];
    int result = 0;

    for (int64_t first = 0; result == 0 && first < subsample.count; first += ROWS_AT_ONCE) {
        const int64_t count = MIN_OF(ROWS_AT_ONCE, subsample.count - first);

        for (int64_t i = 0; i < count; i++)
            places[i] =
                data_sample_place(data, DATA_TRAIN, subsample_sample(&subsample, first + i));
        result = set_read_exact(training_files(data), DATA_INPUTS, places, count, take_row, learner,
                                error);
    }
    return result;
}

/* As JSON, which the caller frees. */
static char *learn(const struct data *data, struct error *error)
{
    const struct set *files = training_files(data);
    struct column_types stored = {0};
    struct column_types rules = {0};
    struct rule_learner *learner = table_columns_describe(files->catalog, &stored, error) == 0
                                       ? rule_learner_create(&stored, error)
                                       : NULL;
    char *text = NULL;

    if (learner && read_rows(data, stored.count, learner, error) == 0 &&
        rule_learner_finish(learner, set_origin(files), &rules, error) == 0) {
        json_t *list = column_types_write(&rules, NULL, 0, true);

        if (!(text = json_dumps(list, 0)))
            error_describe(error, STINT_FAILED, "out of memory for the table's rules");
        json_decref(list);
    }
    rule_learner_destroy(learner);
    column_types_clear(&rules);
    column_types_clear(&stored);
    return text;
}

static int name_features(struct set_schema *schema, struct error *error)
{
    struct name_list names = {0};
    json_t *list = json_array();
    const int result = encoder_name_features(schema->rules, &names, error);

    for (size_t i = 0; i < names.count; i++)
        json_array_append_new(list, json_string(names.items[i]));
    free(schema->column_names);
    schema->column_names = json_dumps(list, 0);
    json_decref(list);
    names_clear(&names);
    return schema->column_names ? result : error_failure(error, "out of memory for the features");
}

static int adopt(struct data *data, const char *text, struct error *error)
{
    struct set_schema *schema = &data->schema;

    if (!(schema->rules = memory_allocate(1, sizeof *schema->rules, error)) ||
        column_types_parse(schema->rules, text, error) < 0 ||
        row_set_follow(training_files(data), schema->rules, error) < 0)
        return -1;

    schema->facts = *set_facts(training_files(data));
    data->is_quantity = memory_allocate(encoder_count_features(schema->rules), sizeof(bool), error);
    if (!data->is_quantity)
        return -1;
    encoder_mark_quantities(schema->rules, data->is_quantity);
    return name_features(schema, error);
}

int data_learn_rules(struct data *data, struct error *error)
{
    const struct cluster *cluster = data->cluster;
    const struct catalog *catalog = training_files(data)->catalog;
    char *text = NULL;

    if (!catalog || data->schema.facts.delivers || !table_columns_are_known(catalog))
        return 0;

    const bool is_shared =
        cluster_agree(cluster, cluster->rank != 0 || (text = learn(data, error)) ? 0 : -1, error) ==
            0 &&
        cluster_share_text(cluster, &text, error) == 0;
    const int result = is_shared ? cluster_agree(cluster, adopt(data, text, error), error) : -1;

    free(text);
    return result;
}
