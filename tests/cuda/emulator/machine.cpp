/* The emulated machine's GPUs, and the counts that tests read. */
#include "cuda/emulator/work.h"

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <sstream>
#include <string>

namespace
{

int current;

/* The machine's numbers for the visible GPUs. The list ends at the first that it does not have. */
std::vector<int> visible()
{
    const int present = static_cast<int>(machine_setting("STINT_EMULATED_GPUS", 1));
    const char *chosen = getenv("CUDA_VISIBLE_DEVICES");
    std::istringstream list(chosen ? chosen : "");
    std::vector<int> numbers;

    for (int number = 0; !chosen && number < present; number++)
        numbers.push_back(number);
    for (int number; list >> number && number >= 0 && number < present; list.ignore())
        numbers.push_back(number);
    return numbers;
}

bool exists(int device)
{
    return device >= 0 && static_cast<size_t>(device) < visible().size();
}

std::string fault_at(const char *name, long count)
{
    return std::string(name) + ":" + std::to_string(count);
}

struct report {
    std::map<std::string, long> counts;

    ~report()
    {
        const char *path = getenv("STINT_EMULATED_REPORT");
        FILE *file = path && !counts.empty() ? fopen(path, "a") : nullptr;

        if (!file)
            return;
        fprintf(file, "{\"rank\": %g", machine_setting("OMPI_COMM_WORLD_RANK", 0));
        for (const auto &[name, count] : counts)
            fprintf(file, ", \"%s\": %ld", name.c_str(), count);
        fprintf(file, "}\n");
        fclose(file);
    }
} report;

} // namespace

double machine_setting(const char *variable, double fallback)
{
    const char *text = getenv(variable);

    return text ? strtod(text, nullptr) : fallback;
}

bool emulator_count(const char *name)
{
    const long count = ++report.counts[name];
    const char *fault = getenv("STINT_EMULATED_FAULT");

    return fault && fault == fault_at(name, count);
}

long emulator_counted(const char *name)
{
    return report.counts[name];
}

void emulator_add(const char *name, long amount)
{
    report.counts[name] += amount;
}

void emulator_fail_next(const char *name)
{
    setenv("STINT_EMULATED_FAULT", fault_at(name, report.counts[name] + 1).c_str(), 1);
}

void emulator_refuse(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    fprintf(stderr, "emulator: ");
    vfprintf(stderr, format, arguments);
    fprintf(stderr, "\n");
    va_end(arguments);
    abort();
}

cudaError_t cudaDriverGetVersion(int *driverVersion)
{
    *driverVersion = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    if (visible().empty())
        return cudaErrorNoDevice;
    *count = static_cast<int>(visible().size());
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *prop, int device)
{
    if (!exists(device))
        return cudaErrorInvalidDevice;

    *prop = {};
    snprintf(prop->name, sizeof prop->name, "Emulated GPU");
    snprintf(prop->uuid.bytes, sizeof prop->uuid.bytes, "gpu %d", visible()[device]);
    prop->major = static_cast<int>(machine_setting("STINT_EMULATED_SM", 9));
    prop->multiProcessorCount = 1;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device)
{
    if (!exists(device))
        return cudaErrorInvalidDevice;
    current = device;
    report.counts["gpu"] = visible()[device];
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int *device)
{
    *device = current;
    return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attr, const void *)
{
    *attr = {};
    return emulator_count("probes") ? cudaErrorNoKernelImageForDevice : cudaSuccess;
}

cudaError_t cudaGetLastError(void)
{
    return work_fault();
}

const char *cudaGetErrorString(cudaError_t error)
{
    static const std::map<cudaError_t, const char *> texts = {
        {cudaSuccess, "no error"},
        {cudaErrorMemoryAllocation, "out of memory"},
        {cudaErrorIllegalAddress, "an illegal memory access was encountered"},
        {cudaErrorStreamCaptureUnjoined, "capturing stream has unjoined work"},
        {cudaErrorLaunchOutOfResources, "too many resources requested for launch"},
    };

    return texts.count(error) ? texts.at(error) : "an error of the emulator";
}
