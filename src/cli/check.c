/* stint check */
#include "cli/command.h"

#include "api/check.h"
#include "base/text.h"
#include "model/graph.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static int64_t count_of(const struct model *model, const struct layer *layer, enum tensor_kind kind)
{
    int64_t count = 0;

    for (int i = 0; i < LAYER_TENSORS; i++) {
        if (layer->tensors[i] != NONE && model->tensors[layer->tensors[i]].kind == kind)
            count += (int64_t)model->tensors[layer->tensors[i]].count;
    }
    return count;
}

static void print_layer(const struct model *model, const struct layer *layer, int width)
{
    const int64_t frozen = count_of(model, layer, TENSOR_FROZEN);
    const int64_t parameters = frozen + count_of(model, layer, TENSOR_TRAINED);

    printf("%-*s  %-18s  %14s", width, layer->name, layer_kind_name(layer->kind),
           shape_text(layer->shape).text);
    if (parameters > 0 || layer->flops > 0)
        printf("  %12s", parameters > 0 ? text_count(parameters).text : "");
    if (frozen > 0 || layer->flops > 0)
        printf("  %15s", layer->flops > 0 ? text_count((int64_t)layer->flops).text : "");
    if (frozen > 0)
        printf("  %s", frozen < parameters ? "partly frozen" : "frozen");
    putchar('\n');
}

static void print_model(const struct model *model)
{
    int width = (int)strlen("layer");
    double flops = 0;

    for (int i = 0; i < model->layer_count; i++)
        width = MAX_OF(width, (int)strlen(model->layers[i].name));

    printf("%-*s  %-18s  %14s  %12s  %15s\n", width, "layer", "kind", "output", "parameters",
           "FLOPs");
    for (int i = 0; i < model->layer_count; i++) {
        print_layer(model, &model->layers[i], width);
        flops += model->layers[i].flops;
    }
    printf("\nparameters  %s\n", text_count(model_parameters(model)).text);
    printf("trainable   %s\n", text_count(model_trained_parameters(model)).text);
    printf("FLOPs       %s in a sample's forward pass\n", text_count((int64_t)flops).text);
}

static void print_run(const struct check *check)
{
    const struct recipe *recipe = check->recipe;
    const int64_t validation = data_samples(recipe->data, SPLIT_VAL);

    printf("data        %s training samples, %s for validation; loss %s\n",
           text_count(data_samples(recipe->data, SPLIT_TRAIN)).text,
           validation > 0 ? text_count(validation).text : "none",
           config_text(recipe->config, "loss.name"));
    printf("batch       %d samples, in %d slot%s of %d; at most %d threads or GPUs can share it\n",
           recipe->plan_options.batch, recipe->slots, text_plural(recipe->slots),
           recipe->plan_options.micro_batch, recipe->slots);
    printf("steps       %" PRId64 ", %" PRId64 " to an epoch\n", recipe->steps,
           recipe->epoch_steps);
    printf("memory      %s for a rank with one worker, %s for each further one, and up to %s for "
           "data\n",
           text_bytes((double)check->rank_bytes).text, text_bytes((double)check->worker_bytes).text,
           text_bytes((double)check->data_bytes).text);

    printf("run         %s: ", config_text(recipe->config, "run.dir"));
    if (resume_is_finished(&check->resumption, recipe))
        puts("finished already");
    else if (check->resumption.found)
        printf("will continue from step %" PRId64 "\n", check->resumption.header.step);
    else
        puts("new");
}

static int run(const struct command *command, int argc, char **argv)
{
    static const struct option options[] = {{0}};
    struct request request;
    struct check check;
    struct error error;

    if (command_option(command, argc, argv, ":", options, &error) != -1 ||
        command_request(command, argc - optind, argv + optind, &request, &error) < 0 ||
        check_open(&check, &request, &error) < 0)
        return command_fail(&error);

    print_model(check.recipe->model);
    print_run(&check);
    check_close(&check);
    return STINT_OK;
}

const struct command check_command = {
    .name = "check",
    .usage = "CONFIG [key=value ...]",
    .summary = "Check a config and its data, and show the model, steps and memory.",
    .details = "It writes nothing and needs no GPU, so it suits a login node.\n",
    .run = run,
};
