/* What stand-ins for NVIDIA's libraries need of the emulated GPU, beside cuda_runtime_api.h.
 *
 * The emulator has one thread, the caller's. Queued work runs only while the host waits for it,
 * and only then can device memory be read or written. The environment describes the machine:
 *
 *     STINT_EMULATED_GPUS     how many it has (1); CUDA_VISIBLE_DEVICES chooses among them
 *     STINT_EMULATED_MEMORY   the bytes of each (8e9)
 *     STINT_EMULATED_SM       the major number of their compute capability (9)
 *     STINT_EMULATED_NODE     the number of the node that this rank is on (0)
 *     STINT_EMULATED_BUCKET   the back end's bucket_bytes, so that a small model has several
 *     STINT_EMULATED_FAULT    NAME:N, to fail the Nth of what is counted under that name
 *     STINT_EMULATED_REPORT   a file, to which each process adds a line of its counts in JSON */
#ifndef STINT_TESTS_EMULATOR_H
#define STINT_TESTS_EMULATOR_H

#include <cuda_runtime_api.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef void emulator_task(const void *arguments);

/* Queues task(a copy of the `size` bytes at `arguments`) as if it were a kernel. During a capture
 * it becomes a node of the graph, and runs at each launch. `name` is a literal. */
cudaError_t emulator_enqueue(cudaStream_t stream, const char *name, emulator_task *task,
                             const void *arguments, size_t size);

/* The same for work that waits for other ranks: it is called until it returns true, and may keep
 * its progress in `arguments`, which are fresh at each launch. */
typedef bool emulator_attempt(void *arguments);
cudaError_t emulator_enqueue_attempts(cudaStream_t stream, const char *name,
                                      emulator_attempt *attempt, const void *arguments,
                                      size_t size);

/* True if these bytes lie within one allocation of cudaMalloc(). */
bool emulator_is_device(const void *memory, size_t bytes);

/* True while any stream is being captured, when allocating and waiting are illegal. */
bool emulator_is_capturing(void);

/* From within queued work: adds to the clock that events read, which nothing else advances. */
void emulator_spend(double milliseconds);

/* True while a graph exists that captured work which waits for other ranks. */
bool emulator_holds_attempts(void);

/* Lets the GPU get on with what other ranks wait for, as a real one would while the host waits. */
void emulator_serve_peers(void);

/* Counts an occurrence of `name`, for the report. True if a fault is wanted at this one. */
bool emulator_count(const char *name);

/* How many there have been. */
long emulator_counted(const char *name);

/* Adds to a count of the report. */
void emulator_add(const char *name, long amount);

/* Asks for a fault at the next occurrence of `name`. */
void emulator_fail_next(const char *name);

/* Reports a breach of a documented rule, and aborts. */
__attribute__((noreturn, format(printf, 1, 2))) void emulator_refuse(const char *format, ...);

#ifdef __cplusplus
}
#endif

#endif
