/* stint check */
#include "cli/command.h"

#include "base/text.h"
#include "cluster/job.h"
#include "data/load/balance.h"
#include "jobs/train/check.h"
#include "jobs/train/shard_figures.h"
#include "model/imported/remarks.h"
#include "model/trunk.h"
#include "train/checkpointing/in_parts.h"
#include "train/exchange/tree.h"
#include "train/slots.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    USUAL_RANKS = 8, /* a node's GPUs */
    USUAL_GPU_GIGABYTES = 80,
    SMALL_RUN_BYTES = 1000000000 /* nobody would shard less */
};

/* What the flags ask about. */
struct allocation {
    int64_t workers; /* or 0 */
    int64_t gpu_gigabytes;
    bool asked; /* by either flag */
};

/* Of the first two columns. */
struct widths {
    int name;
    int kind;
};

static int64_t count_of(const struct model *model, const struct layer *layer, enum tensor_kind kind)
{
    int64_t count = 0;

    for (int i = 0; i < LAYER_TENSORS; i++) {
        if (layer->tensors[i] != NONE && model->tensors[layer->tensors[i]].kind == kind)
            count += (int64_t)model->tensors[layer->tensors[i]].count;
    }
    return count;
}

static void print_layer(const struct model *model, const struct layer *layer, struct widths width)
{
    const int64_t frozen = count_of(model, layer, TENSOR_FROZEN);
    const int64_t parameters = frozen + count_of(model, layer, TENSOR_TRAINED);

    printf("%-*s  %-*s  %14s", width.name, layer->name, width.kind, layer_type_name(layer),
           layer_output_text(layer).text);
    if (parameters > 0 || layer->flops > 0)
        printf("  %12s", parameters > 0 ? text_count(parameters).text : "");
    if (frozen > 0 || layer->flops > 0)
        printf("  %15s", layer->flops > 0 ? text_count((int64_t)layer->flops).text : "");
    if (frozen > 0)
        printf("  %s", frozen < parameters ? "partly frozen" : "frozen");
    putchar('\n');
}

static void print_layers(const struct model *model, int first, int end, struct widths width)
{
    for (int i = first; i < end; i++)
        print_layer(model, &model->layers[i], width);
}

/* Every task's model has layers of the same names. The trunk's outputs are the first task's. */
static void print_model(const struct resolved_run *resolved)
{
    const struct model *model = resolved_task(resolved, 0)->model;
    struct widths width = {(int)strlen("layer"), 18};

    for (int i = 0; i < model->layer_count; i++) {
        width.name = MAX_OF(width.name, (int)strlen(model->layers[i].name));
        width.kind = MAX_OF(width.kind, (int)strlen(layer_type_name(&model->layers[i])));
    }

    printf("%-*s  %-*s  %14s  %12s  %15s\n", width.name, "layer", width.kind, "kind", "output",
           "parameters", "FLOPs");
    print_layers(model, 0, model->trunk_layers, width);
    for (int i = 0; i < resolved->task_count; i++) {
        const struct resolved_run *task = resolved_task(resolved, i);

        if (task->task)
            printf("\nthe head of %s, under " TASK_PREFIX "%s:\n", task->task, task->task);
        print_layers(task->model, model->trunk_layers, model->layer_count, width);
    }
    printf("\nparameters  %s\n", text_count(model_parameters(resolved->model)).text);
    printf("trainable   %s\n", text_count(model_trained_parameters(resolved->model)).text);
}

static void print_remark(const char *remark)
{
    printf("note        %s\n", remark);
}

static void print_import(const struct check *check)
{
    if (check->verification.text[0])
        printf("PyTorch     %s\n", check->verification.text);
    imported_remarks(check->resolved->model, check->config, print_remark);
}

static void print_sets(const struct data *data)
{
    printf("%s training samples", text_count(data_samples(data, DATA_TRAIN)).text);
    if (data_set_count(data) == 1 || data_set_role(data, 1) != ROLE_VAL)
        printf(", none for validation");

    for (int set = 1; set < data_set_count(data); set++) {
        const char *name = data_set_name(data, set);

        printf(", %s for %s", text_count(data_samples(data, set)).text,
               strcmp(name, "val") == 0 ? "validation" : name);
    }
}

static void print_class_weights(const double *weights, int classes)
{
    const int shown = MIN_OF(classes, 12);

    fputs("class weights", stdout);
    for (int i = 0; i < shown; i++)
        printf("%s %.3g", i > 0 ? "," : "", weights[i]);
    puts(shown < classes ? ", ..." : "");
}

static void print_task(const struct resolved_run *resolved, int index)
{
    const struct resolved_run *task = resolved_task(resolved, index);
    const char *indent = task->task ? "  " : "";
    const int width = 12 - (int)strlen(indent);
    const double *weights = balance_found_weights(task->data);
    double flops = 0;

    for (int i = 0; i < task->model->layer_count; i++)
        flops += task->model->layers[i].flops;

    if (task->task)
        printf("task        %s, of weight %g, takes %" PRId64 " of an epoch's steps\n", task->task,
               task->weight, resolved->task_schedule.shares[index]);
    printf("%s%-*s%s in a sample's forward pass\n", indent, width, "FLOPs",
           text_count((int64_t)flops).text);
    printf("%s%-*s", indent, width, "data");
    print_sets(task->data);
    printf("; loss %s\n", config_text(task->config, "loss.name"));
    if (weights) {
        printf("%s%-*s", indent, width, "balanced");
        print_class_weights(weights, task->model->form.outputs);
    }
}

/* `workers` is 0 for the threads that a run would have on this machine. */
static void print_idleness(const struct check *check, int workers)
{
    const struct backend_options here = backend_options(check->config, &check->cluster);
    const int count = workers > 0 ? workers : here.threads;
    const int slot_threads = check_slot_threads(check);
    const bool of_threads = workers == 0 || here.device == DEVICE_CPU;
    const struct occupancy occupancy = check_occupancy(check, count, of_threads ? slot_threads : 1);
    const char *noun = workers == 0        ? "threads, as here"
                       : slot_threads == 1 ? "threads or GPUs"
                       : of_threads        ? "threads"
                                           : "GPUs";

    if (occupancy.idle < SLOTS_LITTLE_IDLE || (workers == 0 && here.device == DEVICE_CUDA))
        return;

    printf("idle        %.0f%% of the time of %d %s: %d would be as fast. To use them all, set ",
           100 * occupancy.idle, count, noun, occupancy.enough);
    if (occupancy.micro_batch > 0)
        printf("train.micro_batch=%d, or ", occupancy.micro_batch);
    printf("train.batch=%" PRId64 " with train.micro_batch=%d\n", occupancy.batch,
           check->resolved->plan_options.micro_batch);
}

/* On a login node, run.device=auto does not tell which of the two the job will have. */
static void print_request(struct check *check, int workers)
{
    const struct backend_options here = backend_options(check->config, &check->cluster);
    const int threads =
        workers > 0 ? workers
                    : check_occupancy(check, here.threads, check_slot_threads(check)).enough;
    const int gpu_cpus = check_gpu_cpus(check);
    const char *label = "sbatch";

    if (here.device != DEVICE_CUDA) {
        printf("%-12s--mem=%s with --cpus-per-task=%d\n", label,
               footprint_text(footprint_whole(check_footprint(check, 1, threads, false))).text,
               threads);
        label = "";
    }
    if (here.device != DEVICE_CPU)
        printf("%-12s--mem-per-gpu=%s with --cpus-per-gpu=%d, on GPUs\n", label,
               footprint_text(
                   footprint_whole(check_footprint(check, MAX_OF(workers, 1), gpu_cpus, true)))
                   .text,
               gpu_cpus);
}

static void print_sharding(const struct check *check, struct allocation allocation)
{
    const int ranks = allocation.workers > 0 ? (int)allocation.workers : USUAL_RANKS;
    const bool on_gpu = config_choice(check->config, "run.device") != DEVICE_CPU;
    struct checkpoint_cost cost;
    struct error ignored;

    printf("train.shard for each of %d rank%s\n%-12s%10s%20s", ranks, text_plural(ranks), "",
           "memory", "received in a step");
    if (on_gpu)
        printf("  fewest GPUs of %" PRId64 " GB", allocation.gpu_gigabytes);
    putchar('\n');

    for (enum shard_mode mode = SHARD_NONE; mode < SHARD_MODES; mode++) {
        const struct shard_figures figures = shard_figures(check->resolved, mode, ranks);
        const int gpus = on_gpu ? shard_figures_fewest_gpus(check->resolved, mode,
                                                            1e9 * (double)allocation.gpu_gigabytes)
                                : 0;

        printf("  %-10s%10s%20s", shard_mode_names[mode], text_bytes((double)figures.memory).text,
               text_bytes((double)figures.received).text);
        if (on_gpu)
            printf("  %s", gpus > 0 ? text_count(gpus).text : "does not fit");
        putchar('\n');
    }
    if (in_parts_cost(&cost, check->resolved, SHARD_ALL, ranks, &ignored) == 0)
        printf(
            "checkpoint  %s, of which a sharded rank copies up to %s more while training pauses\n",
            text_bytes((double)cost.bytes).text, text_bytes((double)cost.rank_bytes).text);
}

static void print_run(struct check *check, struct allocation allocation)
{
    const int workers = (int)allocation.workers;
    const struct resolved_run *resolved = check->resolved;

    for (int i = 0; i < resolved->task_count; i++)
        print_task(resolved, i);
    printf("batch       %d samples, in %d slot%s of %d; at most %d threads or GPUs can share it\n",
           resolved->plan_options.batch, resolved->slots, text_plural(resolved->slots),
           resolved->plan_options.micro_batch, resolved->slots);
    print_idleness(check, workers);
    printf("steps       %" PRId64 ", %" PRId64 " to an epoch\n", resolved->steps,
           resolved->epoch_steps);
    printf("memory      %s for a rank with one worker, %s for each further one, and up to %s for "
           "data\n",
           text_bytes((double)check->rank_bytes).text, text_bytes((double)check->worker_bytes).text,
           text_bytes((double)check->data_bytes).text);
    if (allocation.asked || check->rank_bytes > SMALL_RUN_BYTES)
        print_sharding(check, allocation);
    print_request(check, workers);

    printf("run         %s: ", config_text(resolved->config, "run.dir"));
    if (check_is_finished(check))
        puts("finished already");
    else if (check->resumption.found)
        printf("will continue from step %" PRId64 "\n", check->resumption.header.step);
    else
        puts("new");
}

static int run(const struct command *command, int argc, char **argv)
{
    static const struct option options[] = {{"workers", required_argument, NULL, 'w'},
                                            {"gpu-memory", required_argument, NULL, 'm'},
                                            {0}};
    struct allocation allocation = {.gpu_gigabytes = USUAL_GPU_GIGABYTES};
    struct request request;
    struct check check;
    struct error error;

    for (int option; (option = command_option(command, argc, argv, ":", options, &error)) != -1;) {
        int64_t *number = option == 'w' ? &allocation.workers : &allocation.gpu_gigabytes;

        if (option != 'w' && option != 'm')
            return command_fail(&error);
        allocation.asked = true;
        if (text_to_integer(optarg, number) && *number >= 1 && *number <= TREE_MAX_SLOTS)
            continue;
        error_describe(&error, STINT_BAD_INPUT, "%s takes a number from 1 to %d, not '%s'",
                       option == 'w' ? "--workers" : "--gpu-memory", TREE_MAX_SLOTS, optarg);
        return command_fail(&error);
    }

    if (command_request(command, argc - optind, argv + optind, &request, &error) < 0)
        return command_fail(&error);

    const bool sound = check_load(&check, &request, &(struct job){.command = ""}, &error) == 0 &&
                       check_complete(&check, NULL, &error) == 0;
    if (sound) {
        print_model(check.resolved);
        print_import(&check);
        print_run(&check, allocation);
    }
    check_close(&check);
    return sound ? STINT_OK : command_fail(&error);
}

const struct command check_command = {
    .name = "check",
    .usage = "CONFIG [key=value ...] [--workers N] [--gpu-memory GB]",
    .summary = "Check a config and its data, and show the model, steps and memory.",
    .details =
        "  --workers N      the threads or GPUs of the whole job, to see whether the batch's\n"
        "                   slots keep them busy, and what each mode of train.shard takes;\n"
        "                   by default, this machine's threads, and 8 ranks for a run of over 1 "
        "GB\n"
        "  --gpu-memory GB  of one GPU, to see how few would do; by default, 80\n\n"
        "It writes nothing and needs no GPU, so it suits a login node.\n",
    .run = run,
};
