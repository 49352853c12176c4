/* Queued work: what it waits for, and running it in the least helpful order that this allows. */
#ifndef STINT_TESTS_EMULATOR_WORK_H
#define STINT_TESTS_EMULATOR_WORK_H

#include "cuda/emulator/emulator.h"

#include <functional>
#include <memory>
#include <vector>

struct work;

/* A point on a stream, which is reached once all of this work is done. */
using frontier = std::vector<std::shared_ptr<work>>;

struct work {
    const char *name = "";         /* for the debugger */
    std::function<bool()> attempt; /* true once it is done */
    bool has_peers = false;
    frontier before = {};
    bool done = false;
    bool needed = false; /* by the wait that is going on */
    double finished_at = 0;
};

void work_submit(const std::shared_ptr<work> &item);

/* Runs work until the point is reached, or nothing can go on without other ranks. */
bool work_advance(const frontier &point);

/* These return once the point is reached, or all work is done. */
void work_finish(const frontier &point);
void work_finish_all();

/* Refuses a call that may wait for the whole GPU, while that may be waiting for other ranks. */
void forbid_behind_peers(const char *call);

/* Kept by every later call, like the fault of a real kernel. */
cudaError_t work_fault();

/* In streams.cpp. Queues the work, or adds it to the stream's capture. */
cudaError_t stream_add(cudaStream_t stream, work item);

/* In streams.cpp. Refuses a call that is illegal during a capture. */
void forbid_in_capture(const char *call);

/* In memory.cpp. Makes device memory accessible, or not. */
void memory_expose(bool exposed);

/* In machine.cpp. */
double machine_setting(const char *variable, double fallback);

#endif
