/* Plans of published models at their full sizes, which are inspected and never run. */
#ifndef STINT_TESTS_NAMED_PLANS_H
#define STINT_TESTS_NAMED_PLANS_H

#include "model/create.h"
#include "model/plan.h"

struct named_model {
    const char *name;
    const char *yaml;
    int micro_batch;
    int context; /* 0 for pictures of 224 pixels, in 1,000 classes */
    int vocabulary;
};

static const struct named_model named_resnet50 = {"ResNet-50", "model: {name: resnet50}", 256};
static const struct named_model named_vit_base = {"ViT-B/16", "model: {name: vit_base}", 128};
static const struct named_model named_gpt2 = {
    "GPT-2 124M", "model: {name: gpt, depth: 12, heads: 12, width: 768}", 16, 1024, 50304};

/* The caller destroys the plan, and then the model. NULL on failure. */
static inline struct plan *named_plan(const struct named_model *named, enum precision precision,
                                      bool for_gpu, struct model **model, struct error *error)
{
    static config_schema schema = {model_keys, decoder_keys, NULL};
    const struct plan_options options = {named->micro_batch, named->micro_batch, precision,
                                         .for_gpu = for_gpu};
    struct sample_shape form = sample_shape_make(224, 224, 3, ELEMENT_U8, TARGET_CLASS, 1000);
    struct config *config = config_parse(schema, named->name, named->yaml, error);

    if (named->context > 0) {
        form = (struct sample_shape){0};
        sample_set_tokens(&form, named->context, named->vocabulary);
    }
    *model = config ? model_create(config, NULL, &form, error) : NULL;
    config_destroy(config);
    return *model ? plan_create(*model, &options, error) : NULL;
}

#endif
