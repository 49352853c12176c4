/* For a test program that has the real cuDNN build plans for a GPU that is only described. */
#ifndef STINT_TESTS_DESCRIBED_H
#define STINT_TESTS_DESCRIBED_H

#include "backend/cuda/product/descriptor.h"
#include "support/unit.h"

#include <dlfcn.h>
#include <sanitizer/lsan_interface.h>
#include <stdio.h>

/* An H100 SXM by its data sheet, in the keys that cuDNN exports. */
static const char h100[] =
    "{\"deviceName\": \"NVIDIA H100 80GB HBM3\", \"deviceVer\": 900, \"driverVer\": 13000,"
    " \"cudaDeviceId\": 0, \"pciDeviceId\": 0, \"isTccDriver\": 0, \"supportCoopLaunch\": 1,"
    " \"multiProcessorCount\": 132, \"smClockRateKHz\": 1980000, \"warpSize\": 32,"
    " \"maxCtasPerSM\": 32, \"maxThreadsPerSM\": 2048, \"maxThreadsPerBlock\": 1024,"
    " \"maxBlockSize\": [1024, 1024, 64], \"maxGridSize\": [2147483647, 65535, 65535],"
    " \"maxRegistersPerSM\": 65536, \"regsPerBlock\": 65536,"
    " \"maxSharedMemoryPerBlock\": 49152, \"maxSharedMemoryPerBlockOptin\": 232448,"
    " \"reservedSharedMemoryPerBlock\": 1024, \"l2CacheSize\": 52428800,"
    " \"totalGlobalMem\": 85000000000, \"memClockRateKHz\": 2619000}";

/* NVIDIA's libraries leak where there is no driver. test_products checks that stint does not. */
int __lsan_is_turned_off(void) /* NOLINT(bugprone-reserved-identifier) */
{
    return 1;
}

/* The group's setup. */
static inline int load_cudnn(void **state __attribute__((unused)))
{
    struct error error;
    int version[3];
    char compiler[32];

    /* Without a driver, cuDNN would load and unload this for every graph. */
    snprintf(compiler, sizeof compiler, "libnvrtc.so.%d", CUDART_VERSION / 1000);
    dlopen(compiler, RTLD_NOW);

    assert_succeeds(cudnn_load(version, &error) == 0, error);
    return 0;
}

#endif
