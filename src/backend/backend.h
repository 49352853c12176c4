/* A back end owns tensor memory and computes on it. Its memory may be on a device and its work
 * asynchronous, so nothing outside src/backend/ reads or writes through a device pointer, unless it
 * is `on_host`.
 *
 * Work is queued on streams. A stream does its work in order; streams are ordered among themselves
 * only by events. Queueing cannot fail: the back end keeps its first failure, and wait() reports
 * it. The CPU does each piece of work as it is queued, except in overlap(). */
#ifndef STINT_BACKEND_BACKEND_H
#define STINT_BACKEND_BACKEND_H

#include "backend/op.h"
#include "base/error.h"
#include "cluster/cluster.h"
#include "config/config.h"

/* Worker w computes on stream STREAM_WORKERS + w. */
enum {
    STREAM_MAIN,
    STREAM_UPLOAD,
    STREAM_WORKERS
};

enum {
    SUM_MAX_TERMS = 64,
    SUM_ALIGNMENT = 32 /* floats */
};

/* An element-wise sum in a fixed order, run as on a stack: push each term in turn, and after term i
 * replace the top two by (lower + upper), folds[i] times. The stack never holds more than
 * SUM_MAX_DEPTH values, and ends with one. `out` may be one of the terms. Pointers and
 * `count` keep to SUM_ALIGNMENT. */
struct sum {
    float *out;
    size_t count;
    int term_count;
    const float *terms[SUM_MAX_TERMS];
    uint8_t folds[SUM_MAX_TERMS];
};

#define SUM_MAX_DEPTH 8

/* Goes up with any change to plans or kernels that changes a run's bits, so that a run that resumes
 * across it can say so. */
#define BACKEND_ARITHMETIC 3

enum device {
    DEVICE_AUTO,
    DEVICE_CPU,
    DEVICE_CUDA
};

/* A run that began in tf32 may go on without a GPU, where it is computed in fp32. */
static inline bool precision_needs_gpu(enum precision precision, bool has_begun)
{
    return precision == PRECISION_FP16 || (precision == PRECISION_TF32 && !has_begun);
}

struct backend_options {
    const struct cluster *cluster; /* outlives the back end */
    enum device device;
    enum precision precision;
    bool widens_tf32; /* the CPU computes a model of tf32 in fp32, and does not refuse it */
    bool exact;       /* only what gives the same bits each time, on any worker */
    bool autotune;    /* choose plans by timing them */
    int threads;
    bool pins;            /* each CPU worker to a core */
    bool exchanges_alone; /* a GPU starts NCCL for a single rank too, so that it can be tested */
};

struct program_options {
    const struct op *ops; /* outlive the program */
    size_t op_count;
    int workers;       /* how many may run it at once; 0 if only the main stream will */
    const char *plans; /* from plans() of the same ops, to choose the same; NULL to choose anew */
};

/* Operations made ready to run. Each back end extends it. */
struct program {
    struct backend *backend;
    const struct op *ops;
    size_t op_count;
};

typedef void backend_task(void *context, int index);

/* Each back end extends it. */
struct backend {
    const struct backend_type *type;
    struct backend_options options;
    char processor[128]; /* what the bits depend on: "NVIDIA H100 80GB HBM3 (sm_90, 132 SMs)" */
    char libraries[128]; /* likewise: "oneDNN 2.6.3, arithmetic 2" */
    char uuid[48];       /* of the GPU, as nvidia-smi writes it; "" for a CPU */
    char reason[256];    /* why this device was taken */
    bool on_host;        /* its memory is memory_allocate_aligned()'s, which the host may use */
    int max_workers;     /* more would gain nothing */
    int lag;             /* steps to queue ahead of the device: 0, or 1 if work is asynchronous */
    size_t bucket_bytes; /* of gradients to exchange at a time */
    size_t free_bytes;   /* of device memory for this rank, when the back end was made */
};

struct backend_type {
    const char *name; /* as in run.device */
    void (*destroy)(struct backend *backend);

    /* Zeroed and aligned to OP_ALIGNMENT. Host memory from here suits copy_in() and copy_out().
     * Releasing accepts NULL, and waits for queued work. */
    void *(*allocate)(struct backend *backend, size_t bytes, struct error *error);
    void (*release)(struct backend *backend, void *memory);
    void *(*allocate_host)(struct backend *backend, size_t bytes, struct error *error);
    void (*release_host)(struct backend *backend, void *memory);

    /* The host memory, of any kind, is in use until the stream has got that far. */
    void (*copy_in)(struct backend *backend, int stream, void *device, const void *host,
                    size_t bytes);
    void (*copy_out)(struct backend *backend, int stream, void *host, const void *device,
                     size_t bytes);

    /* At most how much device memory compile() would take for these options. */
    size_t (*program_bytes)(struct backend *backend, const struct program_options *options);
    struct program *(*compile)(struct backend *backend, const struct program_options *options,
                               struct error *error);
    void (*discard)(struct program *program); /* never NULL */

    /* The choices that compile() made, as text that the program owns; NULL if it has none to make.
     */
    const char *(*plans)(const struct program *program);

    /* On the main stream, after the weights change and before run(): renews the copies of them that
     * the program keeps in other layouts or types. */
    void (*refresh)(struct program *program, const void *state);
    void (*run)(struct program *program, int stream, size_t first_op, size_t end_op,
                const struct bindings *bindings);
    void (*sum)(struct backend *backend, int stream, const struct sum *sum);

    /* Calls task(context, w) for each worker, perhaps from several threads at once. Each queues on
     * its own stream, which first waits for what is on the main stream. To join, each sets an event
     * after its last work, and the main stream awaits them. */
    void (*each_worker)(struct backend *backend, int workers, backend_task *task, void *context);

    /* As each_worker() and then meanwhile(context, 0), which queues only awaits, sums and
     * collectives on the main stream; for a back end that would else not begin those before the
     * workers end. NULL in any other. */
    void (*overlap)(struct backend *backend, int workers, backend_task *task,
                    backend_task *meanwhile, void *context);

    /* An event is a number from 0, which record_event() moves to the present end of a stream.
     * await() holds a stream, and wait() the host, until the work before it is done. An event that
     * was never set is done. One that is set within replay() is awaited only there. */
    void (*record_event)(struct backend *backend, int stream, int event);
    void (*await)(struct backend *backend, int stream, int event);
    int (*wait)(struct backend *backend, int event, struct error *error);

    /* Queues on the main stream what task(context, index) queues, which must be the same each time
     * for one task, context and index, and have no other effect. The back end may record it once
     * and replay it. The task does not call wait(), copies nothing from or to the host, and joins
     * the workers that it starts. */
    void (*replay)(struct backend *backend, backend_task *task, void *context, int index);

    /* Collective, on the main stream, in device memory; as their namesakes in cluster.h. gather()
     * takes `count` floats from each rank, and is NULL where transfers do as well. */
    void (*transfer)(struct backend *backend, const struct transfer *transfers, size_t count);
    void (*gather)(struct backend *backend, float *parts, size_t count);
    void (*all_reduce)(struct backend *backend, float *values, size_t count);

    /* Opens a range with that name for a profiler, or with NULL closes it. May itself be NULL. */
    void (*label)(const char *name);
};

static inline void backend_label(const struct backend *backend, const char *name)
{
    if (backend->type->label)
        backend->type->label(name);
}

/* The event that backend_finish() uses. Callers number theirs from DEVICE_EVENT_FIRST_FREE. */
enum {
    DEVICE_EVENT_FINISH,
    DEVICE_EVENT_FIRST_FREE
};

/* run.device, run.threads, run.pin_threads, train.precision, train.exact and train.autotune. */
extern const struct config_key backend_keys[];

struct backend_options backend_options(const struct config *config, const struct cluster *cluster);
const char *precision_name(enum precision precision);

/* Collective. All ranks get the same kind of back end, or the same error. */
struct backend *backend_create(const struct backend_options *options, struct error *error);
void backend_destroy(struct backend *backend);

/* Whether backend_create() would take a GPU, or else fail for want of one. */
bool backend_takes_gpu(const struct config *config);

/* Whether a back end's `libraries`, as a checkpoint has them, are a GPU's. */
bool backend_is_gpu(const char *libraries);

/* Gives train.precision its value for that kind of device. */
int backend_resolve_precision(struct config *config, struct error *error);

/* The files of NVIDIA's libraries that training on GPUs needs, and that this process cannot use.
 * Returns how many; none in a build without CUDA. */
#define BACKEND_MAX_LIBRARIES 3
int backend_missing_libraries(const char *files[BACKEND_MAX_LIBRARIES]);

/* How many GPUs this process sees. */
int backend_gpu_count(void);

/* Waits for everything on the main stream. */
int backend_finish(struct backend *backend, struct error *error);

/* Copy on the main stream, and wait. */
int backend_upload(struct backend *backend, void *device, const void *host, size_t bytes,
                   struct error *error);
int backend_download(struct backend *backend, void *host, const void *device, size_t bytes,
                     struct error *error);

#endif
