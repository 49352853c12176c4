/* What the files of the GPU back end share. Functions that take a `struct backend` are the rows of
 * its backend_type, and are described there. All are called from the thread that made it. */
#ifndef STINT_BACKEND_CUDA_GPU_H
#define STINT_BACKEND_CUDA_GPU_H

#include "backend/custom.h"

#include <cuda_runtime_api.h>

enum {
    GPU_MAX_WORKERS = 8, /* as many streams as the driver runs side by side by default */
    GPU_STREAMS = STREAM_WORKERS + GPU_MAX_WORKERS
};

struct gpu {
    struct backend backend;
    bool failed;
    struct error failure; /* the first; after it nothing more is queued */
    double patience;      /* seconds that any one wait may take */
    int capability;       /* the major number of its compute capability */
    struct custom_failure custom_failure;

    cudaStream_t streams[GPU_STREAMS];
    cudaEvent_t lending; /* for a moment at a time: to start workers, or to wait for a stream */
    cudaEvent_t *events; /* NULL until first set */
    size_t event_count;

    bool capturing;
    struct recording *recordings;
    struct exchange *exchange; /* NULL for a rank that is alone */
};

static inline struct gpu *gpu_of(struct backend *backend)
{
    return (struct gpu *)backend;
}

/* failure.c. The first failure is kept, and later ones are dropped. */
void gpu_fail(struct gpu *gpu, const char *format, ...) PRINTF_LIKE(2, 3);
void gpu_keep(struct gpu *gpu, const struct error *error);
bool gpu_check(struct gpu *gpu, const char *call, cudaError_t status);
int gpu_report(const struct gpu *gpu, struct error *error);

/* Calls a function of CUDA's unless something has failed, and is true if nothing has. */
#define GPU_CALL(gpu, function, ...)                                                               \
    gpu_check(gpu, #function, (gpu)->failed ? cudaSuccess : function(__VA_ARGS__))

/* Lets time pass in a loop that began at `start` and waits for `what`. False, with a failure, once
 * the patience has run out. */
bool gpu_pause(struct gpu *gpu, double start, const char *what);

/* placement.c. Collective. Makes this rank's GPU the current one, and describes it in `processor`
 * and `reason`. */
struct placement {
    int sharers;    /* ranks on this rank's GPU, itself included */
    int capability; /* the major number of its compute capability */
    bool whole;     /* every rank has a whole GPU to itself, as NCCL requires */
};

int gpu_place(struct gpu *gpu, struct placement *placement, struct error *error);

/* streams.c */
void gpu_open_streams(struct gpu *gpu);
void gpu_close_streams(struct gpu *gpu);
void gpu_each_worker(struct backend *backend, int workers, backend_task *task, void *context);
void gpu_record_event(struct backend *backend, int stream, int event);
void gpu_await(struct backend *backend, int stream, int event);
int gpu_wait(struct backend *backend, int event, struct error *error);

/* These wait for one stream, or for all. CUDA's own waits have no deadline, so one of these comes
 * before any call that waits. After a failure, they release work that is stuck on other ranks. */
void gpu_drain_stream(struct gpu *gpu, int stream);
void gpu_drain(struct gpu *gpu);

/* memory.c */
void *gpu_allocate(struct backend *backend, size_t bytes, struct error *error);
void gpu_release(struct backend *backend, void *memory);
void *gpu_allocate_host(struct backend *backend, size_t bytes, struct error *error);
void gpu_release_host(struct backend *backend, void *memory);
void gpu_copy_in(struct backend *backend, int stream, void *device, const void *host, size_t bytes);
void gpu_copy_out(struct backend *backend, int stream, void *host, const void *device,
                  size_t bytes);

/* program.c */
size_t gpu_program_bytes(struct backend *backend, const struct program_options *options);
struct program *gpu_compile(struct backend *backend, const struct program_options *options,
                            struct error *error);
void gpu_discard(struct program *program);
const char *gpu_plans(const struct program *program);
void gpu_refresh(struct program *program, const void *state);
void gpu_run(struct program *program, int stream, size_t first_op, size_t end_op,
             const struct bindings *bindings);

/* replay.c. Recordings hold addresses of device memory, so they are forgotten whenever some is
 * released. The only host memory in them is a program's own, which goes with its device memory. */
void gpu_replay(struct backend *backend, backend_task *task, void *context, int index);
void gpu_forget_recordings(struct gpu *gpu);

#endif
