/* Stands in for NVIDIA's libnvidia-ml.so.1, on the emulated GPUs of tests/cuda/. Where the toolkit
 * has nvml.h, compile it with -include nvml.h to check these declarations against NVIDIA's.
 *
 * GPU n is 10 (n + 1)% in use, with n + 1 GB, 100.5 (n + 1) W and 40 + n degrees.
 *   NVML_FAULT=start: it does not start.  NVML_FAULT=use: no GPU tells its use, as under MIG. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef NVML_API_VERSION
typedef enum {
    NVML_SUCCESS = 0,
    NVML_ERROR_UNINITIALIZED = 1,
    NVML_ERROR_INVALID_ARGUMENT = 2,
    NVML_ERROR_NOT_SUPPORTED = 3,
    NVML_ERROR_NOT_FOUND = 6,
    NVML_ERROR_DRIVER_NOT_LOADED = 9
} nvmlReturn_t;

typedef enum {
    NVML_TEMPERATURE_GPU = 0
} nvmlTemperatureSensors_t;

typedef struct nvmlDevice_st *nvmlDevice_t;

typedef struct {
    unsigned gpu;
    unsigned memory;
} nvmlUtilization_t;

typedef struct {
    unsigned long long total;
    unsigned long long free;
    unsigned long long used;
} nvmlMemory_t;

nvmlReturn_t nvmlInit_v2(void);
nvmlReturn_t nvmlShutdown(void);
nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device);
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *utilization);
nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory);
nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *power);
nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensorType,
                                      unsigned *temp);
#endif

enum {
    GPUS = 8
};

struct nvmlDevice_st {
    unsigned number;
};

static struct nvmlDevice_st devices[GPUS];
static int users;

static int has_fault(const char *name)
{
    const char *fault = getenv("NVML_FAULT");

    return fault && strcmp(fault, name) == 0;
}

static nvmlReturn_t outcome(void)
{
    return users > 0 ? NVML_SUCCESS : NVML_ERROR_UNINITIALIZED;
}

nvmlReturn_t nvmlInit_v2(void)
{
    if (has_fault("start"))
        return NVML_ERROR_DRIVER_NOT_LOADED;
    users++;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown(void)
{
    users--;
    return NVML_SUCCESS;
}

/* The emulator's UUIDs are the bytes of "gpu 0" and so on. */
nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device)
{
    for (unsigned number = 0; number < GPUS; number++) {
        char own[48];

        snprintf(own, sizeof own, "GPU-67707520-3%u00-0000-0000-000000000000", number);
        if (strcmp(uuid, own) != 0)
            continue;
        devices[number].number = number;
        *device = &devices[number];
        return outcome();
    }
    return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *utilization)
{
    *utilization = (nvmlUtilization_t){.gpu = 10 * (device->number + 1), .memory = 99};
    return has_fault("use") ? NVML_ERROR_NOT_SUPPORTED : outcome();
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory)
{
    memory->total = 80000000000;
    memory->used = 1000000000ULL * (device->number + 1);
    memory->free = memory->total - memory->used;
    return outcome();
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *power)
{
    *power = 100500 * (device->number + 1);
    return outcome();
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensorType,
                                      unsigned *temp)
{
    *temp = 40 + device->number;
    return sensorType == NVML_TEMPERATURE_GPU ? outcome() : NVML_ERROR_INVALID_ARGUMENT;
}
