/* A stand-in for NVIDIA's driver, for the real cuDNN on a machine without a GPU. cuDNN compiles the
 * kernels of a fused plan, and has the driver load them. This driver accepts any, and has no
 * device.
 *
 * Only the first parameter or two matter, so the functions are not declared as cuda.h has them. */

enum {
    SUCCESS = 0,
    NO_DEVICE = 100,
    VERSION = 13000
};

#define DEFINE(name, parameters, body)                                                             \
    int name parameters;                                                                           \
    int name parameters                                                                            \
    {                                                                                              \
        body;                                                                                      \
    }

#define GIVES_HANDLE(name) DEFINE(name, (void **handle), *handle = handle; return SUCCESS)
#define SUCCEEDS(name) DEFINE(name, (void), return SUCCESS)
#define FAILS(name) DEFINE(name, (void), return NO_DEVICE)

/* clang-format off */
DEFINE(cuDriverGetVersion, (int *version), *version = VERSION; return SUCCESS)
GIVES_HANDLE(cuLibraryLoadData) GIVES_HANDLE(cuLibraryGetKernel) GIVES_HANDLE(cuKernelGetFunction)
SUCCEEDS(cuLibraryUnload) SUCCEEDS(cuKernelSetAttribute) SUCCEEDS(cuKernelGetAttribute)
SUCCEEDS(cuFuncSetAttribute) SUCCEEDS(cuGetErrorName) SUCCEEDS(cuGetErrorString)

/* cuDNN wants these to exist. */
FAILS(cuInit) FAILS(cuDeviceGet) FAILS(cuDeviceGetCount) FAILS(cuStreamGetCtx)
FAILS(cuCtxGetCurrent) FAILS(cuCtxPushCurrent) FAILS(cuCtxPopCurrent) FAILS(cuCtxGetLimit)
FAILS(cuLibraryLoadFromFile) FAILS(cuLinkCreate) FAILS(cuLinkAddData) FAILS(cuLinkComplete)
FAILS(cuLinkDestroy) FAILS(cuLaunchKernel) FAILS(cuLaunchKernelEx) FAILS(cuLaunchCooperativeKernel)
FAILS(cuOccupancyMaxActiveBlocksPerMultiprocessor) FAILS(cuOccupancyMaxPotentialClusterSize)
    /* clang-format on */
