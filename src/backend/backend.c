#include "backend/backend.h"

#include "base/text.h"

static const char *const devices[] = {
    [DEVICE_AUTO] = "auto",
    [DEVICE_CPU] = "cpu",
    [DEVICE_CUDA] = "cuda",
};

static const char *const precisions[] = {
    [PRECISION_FP32] = "fp32",
    [PRECISION_TF32] = "tf32",
    [PRECISION_BF16] = "bf16",
    [PRECISION_FP16] = "fp16",
};

const struct config_key backend_keys[] = {
    {.name = "run.device",
     .type = CONFIG_CHOICE,
     .traits = CONFIG_FREE,
     .fallback = "auto",
     .choices = CONFIG_CHOICES(devices),
     .aliases = "accelerator gpu",
     .help = "Where to compute; auto takes a GPU if there is one."},
    {.name = "run.threads",
     .type = CONFIG_INTEGER,
     .traits = CONFIG_FREE | CONFIG_AUTO,
     .fallback = "auto",
     .least = 1,
     .most = 4096,
     .aliases = "num_threads cpus",
     .help = "Threads for each rank. auto divides the available CPUs among the ranks."},
    {.name = "run.pin_threads",
     .type = CONFIG_FLAG,
     .traits = CONFIG_FREE,
     .fallback = "false",
     .aliases = "cpu_bind affinity",
     .help =
         "Pin each computing thread to one core. Use it only on CPUs that no other job shares."},
    {.name = "train.precision",
     .type = CONFIG_CHOICE,
     .traits = CONFIG_AUTO | CONFIG_INHERITED,
     .fallback = "auto",
     .choices = CONFIG_CHOICES(precisions),
     .aliases = "amp dtype",
     .help = "The number format of activations and matrix products. Weights stay fp32. tf32 and "
             "fp16 need a GPU. auto is tf32 on a GPU and fp32 on a CPU."},
    {.name = "train.exact",
     .type = CONFIG_FLAG,
     .fallback = "true",
     .aliases = "deterministic",
     .help =
         "Give the same bits on any number of ranks and threads. false gives that up for speed: it "
         "allows the native all-reduce and any GPU algorithm."},
    {.name = "train.autotune",
     .type = CONFIG_FLAG,
     .fallback = "false",
     .aliases = "benchmark",
     .help = "Choose the GPU's algorithms by timing them, once for the whole run."},
    {0},
};

struct backend_options backend_options(const struct config *config, const struct cluster *cluster)
{
    const int threads = (int)config_integer(config, "run.threads");

    return (struct backend_options){
        .cluster = cluster,
        .device = (enum device)config_choice(config, "run.device"),
        .precision = (enum precision)config_choice(config, "train.precision"),
        .widens_tf32 = true,
        .exact = config_flag(config, "train.exact"),
        .autotune = config_flag(config, "train.autotune"),
        .threads = threads > 0 ? threads : cluster->cpus,
        .pins = config_flag(config, "run.pin_threads"),
    };
}

const char *precision_name(enum precision precision)
{
    return precisions[precision];
}

bool backend_is_gpu(const char *libraries)
{
    return text_starts_with(libraries, "cuDNN ");
}

void backend_destroy(struct backend *backend)
{
    if (backend)
        backend->type->destroy(backend);
}

int backend_finish(struct backend *backend, struct error *error)
{
    backend->type->record_event(backend, STREAM_MAIN, DEVICE_EVENT_FINISH);
    return backend->type->wait(backend, DEVICE_EVENT_FINISH, error);
}

int backend_upload(struct backend *backend, void *device, const void *host, size_t bytes,
                   struct error *error)
{
    backend->type->copy_in(backend, STREAM_MAIN, device, host, bytes);
    return backend_finish(backend, error);
}

int backend_download(struct backend *backend, void *host, const void *device, size_t bytes,
                     struct error *error)
{
    backend->type->copy_out(backend, STREAM_MAIN, host, device, bytes);
    return backend_finish(backend, error);
}
