/* A table's way from cells to features: dates, the survey of its columns, rules and encoder. */
#include "support.h"

#include "base/memory.h"
#include "data/pack/column_survey.h"
#include "data/pack/source_open.h"
#include "data/table/encoder.h"
#include "data/table/rules.h"

#include <math.h>

static int learn(struct source *source, struct column_types *rules, struct error *error)
{
    struct rule_learner *learner = rule_learner_create(&source->types, error);
    struct source_sample sample;
    int result = 1;

    fuzz_require(learner);
    source->encoding = INPUT_DOUBLES;
    while (result > 0 && (result = source_next(source, &sample, error)) > 0)
        rule_learner_add(learner, sample.input);
    if (result == 0)
        result = rule_learner_finish(learner, "it", rules, error);
    rule_learner_destroy(learner);
    return result;
}

/* The rows that the rules came from must all fit them. */
static void encode(const struct source *first, struct column_types *rules)
{
    struct error error;
    struct source *source = source_open(first->path.text, SOURCE_INPUTS, first->options, &error);
    struct column_types stored = {0};
    struct source_sample sample;

    fuzz_require(source && column_types_copy(&source->types, &first->types, &error) == 0 &&
                 column_types_copy(&stored, rules, &error) == 0);
    source->encoding = INPUT_DOUBLES;

    /* Of columns that share a name, the rules may have kept a later one alone. */
    struct encoder *encoder = encoder_create(&stored, &source->types, "it", &error);
    const size_t count = encoder_count_features(&stored);
    double *features = memory_allocate(count, sizeof *features, &error);

    fuzz_require(count > 0 && count == encoder_count_features(rules));
    while (encoder && source_next(source, &sample, &error) > 0) {
        encoder_pick_quantities(encoder, sample.input, features);
        encoder_apply(encoder, sample.input, features);
        for (size_t i = 0; i < count; i++)
            fuzz_require(isfinite(features[i]));
    }
    free(features);
    encoder_destroy(encoder);
    column_types_clear(&stored);
    source_close(source);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const char *path = fuzz_file(bytes, size);
    const struct source_options options = {0};
    struct column_types rules = {0};
    struct error error = {0};

    if (source_recognise(path, &error) != &table_source)
        return 0;

    struct source *source = source_open(path, SOURCE_INPUTS, &options, &error);
    if (source && column_survey(source, &rules, &error) == 0 && learn(source, &rules, &error) == 0)
        encode(source, &rules);
    else
        fuzz_check_refusal(&error);
    column_types_clear(&rules);
    source_close(source);
    return 0;
}
