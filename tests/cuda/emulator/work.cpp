#include "cuda/emulator/work.h"

#include <algorithm>
#include <random>
#include <unistd.h>

namespace
{

/* A program means its work to run in the order queued, so the newest first shows best where it
 * failed to say so. Running only what the host waits for shows where the host should have waited.
 */
enum order {
    NEWEST,
    NEWEST_NEEDED,
    RANDOM,
    ORDERS
};

frontier pending; /* oldest first */
std::minstd_rand dice;
cudaError_t fault = cudaSuccess;
double now;

bool is_reached(const frontier &point)
{
    return std::all_of(point.begin(), point.end(), [](const auto &item) { return item->done; });
}

void mark_needed(const frontier &point)
{
    for (const auto &item : pending)
        item->needed = false;
    for (const auto &item : point)
        item->needed = true;

    for (auto item = pending.rbegin(); item != pending.rend(); ++item) {
        for (const auto &earlier : (*item)->before)
            earlier->needed |= (*item)->needed;
    }
}

bool try_to_run(work &item)
{
    if (fault == cudaSuccess && !item.attempt())
        return false;
    if (emulator_count("work"))
        fault = cudaErrorIllegalAddress;

    item.done = true;
    item.finished_at = now;
    item.before.clear();
    item.attempt = nullptr;
    return true;
}

bool run_one(order chosen)
{
    frontier ready;

    for (auto item = pending.rbegin(); item != pending.rend(); ++item) {
        if (((*item)->needed || chosen != NEWEST_NEEDED) && is_reached((*item)->before))
            ready.push_back(*item);
    }
    if (chosen == RANDOM)
        std::shuffle(ready.begin(), ready.end(), dice);

    for (const auto &item : ready) {
        if (try_to_run(*item)) {
            pending.erase(std::find(pending.begin(), pending.end(), item));
            return true;
        }
    }
    return false;
}

} // namespace

void work_submit(const std::shared_ptr<work> &item)
{
    pending.push_back(item);
}

bool work_advance(const frontier &point)
{
    const auto chosen = static_cast<order>(dice() % ORDERS);

    if (is_reached(point))
        return true;

    mark_needed(point);
    memory_expose(true);
    while (!is_reached(point) && run_one(chosen))
        continue;
    memory_expose(false);

    if (pending.empty())
        emulator_count("idle");
    return is_reached(point);
}

void work_finish(const frontier &point)
{
    while (!work_advance(point))
        usleep(100);
}

void work_finish_all()
{
    work_finish(frontier(pending));
}

void forbid_behind_peers(const char *call)
{
    if (std::any_of(pending.begin(), pending.end(), [](auto &item) { return item->has_peers; }))
        emulator_refuse("%s may wait for other ranks, and with no deadline", call);
}

cudaError_t work_fault()
{
    return fault;
}

void emulator_serve_peers(void)
{
    frontier exchanges;

    std::copy_if(pending.begin(), pending.end(), std::back_inserter(exchanges),
                 [](const auto &item) { return item->has_peers; });
    work_advance(exchanges);
}

void emulator_spend(double milliseconds)
{
    now += milliseconds;
}

cudaError_t emulator_enqueue(cudaStream_t stream, const char *name, emulator_task *task,
                             const void *arguments, size_t size)
{
    const auto *bytes = static_cast<const char *>(arguments);
    const auto attempt = [task, copy = std::vector<char>(bytes, bytes + size)] {
        task(copy.data());
        return true;
    };

    return stream_add(stream, {name, attempt});
}

cudaError_t emulator_enqueue_attempts(cudaStream_t stream, const char *name,
                                      emulator_attempt *attempt, const void *arguments, size_t size)
{
    const auto *bytes = static_cast<const char *>(arguments);
    auto with_copy = [attempt, copy = std::vector<char>(bytes, bytes + size)]() mutable {
        return attempt(copy.data());
    };

    return stream_add(stream, {name, with_copy, true});
}
