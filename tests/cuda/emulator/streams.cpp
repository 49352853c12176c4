/* Streams, events and graphs, and the rules of stream capture in the CUDA programming guide. Where
 * CUDA would return an error for breaking one, this refuses, so that no caller can overlook it. */
#include "cuda/emulator/work.h"

#include <algorithm>
#include <map>
#include <set>

/* Its work is never run itself: each launch submits a copy. */
struct CUgraph_st {
    frontier items;
    bool has_peers = false;
};

struct CUgraphExec_st : CUgraph_st {
};

struct CUstream_st {
    frontier end;
    frontier end_before_capture;
    bool capturing = false;
};

struct CUevent_st {
    frontier point;
    bool timed = false;
    int capture = 0; /* the one in which it was last recorded; 0 for none */
    bool asked = false;
};

namespace
{

struct {
    int number = 0;
    cudaStream_t origin = nullptr; /* NULL between captures */
    std::vector<cudaStream_t> streams;
    CUgraph_st graph;
} capture;

std::set<cudaStream_t> streams;
std::set<const CUgraph_st *> graphs;

CUstream_st &checked(cudaStream_t stream)
{
    if (!streams.count(stream))
        emulator_refuse("the default stream was used, or one that was destroyed");
    return *stream;
}

void extend(frontier &point, const frontier &more)
{
    point.erase(std::remove_if(point.begin(), point.end(), [](auto &item) { return item->done; }),
                point.end());
    for (const auto &item : more) {
        if (!item->done && std::find(point.begin(), point.end(), item) == point.end())
            point.push_back(item);
    }
}

void join_capture(cudaStream_t stream)
{
    stream->capturing = true;
    stream->end_before_capture.swap(stream->end);
    stream->end.clear();
    capture.streams.push_back(stream);
}

bool is_joined()
{
    std::set<std::shared_ptr<work>> joined(capture.origin->end.begin(), capture.origin->end.end());

    for (auto item = capture.graph.items.rbegin(); item != capture.graph.items.rend(); ++item) {
        if (!joined.count(*item))
            return false;
        joined.insert((*item)->before.begin(), (*item)->before.end());
    }
    return true;
}

void require_uncaptured(cudaEvent_t event, const char *call)
{
    forbid_in_capture(call);
    if (event->capture)
        emulator_refuse("%s on an event that was last recorded in a capture", call);
}

} // namespace

void forbid_in_capture(const char *call)
{
    if (capture.origin)
        emulator_refuse("%s during a capture", call);
}

bool emulator_is_capturing(void)
{
    return capture.origin != nullptr;
}

bool emulator_holds_attempts(void)
{
    return std::any_of(graphs.begin(), graphs.end(), [](auto graph) { return graph->has_peers; });
}

cudaError_t stream_add(cudaStream_t stream, work item)
{
    const auto added = std::make_shared<work>(std::move(item));

    added->before = checked(stream).end;
    stream->end = {added};
    if (stream->capturing) {
        capture.graph.items.push_back(added);
        capture.graph.has_peers |= added->has_peers;
    } else {
        work_submit(added);
    }
    return work_fault();
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *leastPriority, int *greatestPriority)
{
    *leastPriority = 0;
    *greatestPriority = -5;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned int)
{
    *pStream = *streams.insert(new CUstream_st).first;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *pStream, unsigned int flags, int)
{
    return cudaStreamCreateWithFlags(pStream, flags);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    forbid_in_capture("cudaStreamDestroy");
    streams.erase(&checked(stream));
    delete stream;
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    forbid_in_capture("cudaStreamSynchronize");
    work_finish(checked(stream).end);
    return work_fault();
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned int)
{
    const bool event_is_inside = capture.origin && event->capture == capture.number;

    if (event->capture && !event_is_inside)
        emulator_refuse("a stream waits for an event of a capture that has ended");
    if (checked(stream).capturing && !event_is_inside)
        emulator_refuse("a captured stream waits for an event from outside the capture");

    if (event_is_inside && !stream->capturing)
        join_capture(stream);
    extend(stream->end, event->point);
    return work_fault();
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t fn, void *userData)
{
    const auto call = [=] {
        fn(userData);
        return true;
    };

    return stream_add(stream, {"a host function", call});
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned int flags)
{
    *event = new CUevent_st;
    (*event)->timed = !(flags & cudaEventDisableTiming);
    return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t *event)
{
    return cudaEventCreateWithFlags(event, cudaEventDefault);
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    delete event;
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    if (event->timed)
        stream_add(stream, {"a timed event", [] { return true; }});
    event->point = checked(stream).end;
    event->capture = stream->capturing ? capture.number : 0;
    event->asked = false;
    return work_fault();
}

cudaError_t cudaEventQuery(cudaEvent_t event)
{
    const auto is_done = [](const auto &item) { return item->done; };

    require_uncaptured(event, "cudaEventQuery");

    /* Asking does not wait, so the first answer is no. */
    const bool reached = event->asked
                             ? work_advance(event->point)
                             : std::all_of(event->point.begin(), event->point.end(), is_done);

    event->asked = true;
    return reached ? work_fault() : cudaErrorNotReady;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    require_uncaptured(event, "cudaEventSynchronize");
    work_finish(event->point);
    return work_fault();
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end)
{
    for (cudaEvent_t event : {start, end}) {
        require_uncaptured(event, "cudaEventElapsedTime");
        if (!event->timed || event->point.empty())
            return cudaErrorInvalidResourceHandle;
        if (!event->point[0]->done)
            return cudaErrorNotReady;
    }
    *ms = static_cast<float>(end->point[0]->finished_at - start->point[0]->finished_at);
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode)
{
    forbid_in_capture("cudaStreamBeginCapture");
    emulator_count("captures");
    capture.number++;
    capture.origin = &checked(stream);
    join_capture(stream);
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph)
{
    if (&checked(stream) != capture.origin)
        emulator_refuse("a capture must end on the stream where it began");

    /* Not refused, since it is how a capture ends that a failure has cut short. */
    const bool joined = is_joined();

    for (cudaStream_t member : capture.streams) {
        member->capturing = false;
        member->end.swap(member->end_before_capture);
    }
    *pGraph = joined ? new CUgraph_st(capture.graph) : nullptr;
    if (joined)
        graphs.insert(*pGraph);

    capture.origin = nullptr;
    capture.streams.clear();
    capture.graph = {};
    return joined ? cudaSuccess : cudaErrorStreamCaptureUnjoined;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *pGraphExec, cudaGraph_t graph, unsigned long long)
{
    forbid_in_capture("cudaGraphInstantiate");
    forbid_behind_peers("cudaGraphInstantiate");
    *pGraphExec = new CUgraphExec_st{*graph};
    graphs.insert(*pGraphExec);
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream)
{
    std::map<std::shared_ptr<work>, std::shared_ptr<work>> copies;
    frontier all = checked(stream).end;

    forbid_in_capture("cudaGraphLaunch");
    emulator_count("graph launches");
    for (const auto &item : graphExec->items) {
        const auto copy = std::make_shared<work>(*item);

        for (auto &earlier : copy->before)
            earlier = copies.at(earlier);
        if (copy->before.empty())
            copy->before = stream->end;
        copies[item] = copy;
        all.push_back(copy);
        work_submit(copy);
    }

    stream->end = all;
    return stream_add(stream, {"the end of a graph", [] { return true; }});
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph)
{
    graphs.erase(graph);
    delete graph;
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec)
{
    graphs.erase(graphExec);
    delete graphExec;
    return cudaSuccess;
}
