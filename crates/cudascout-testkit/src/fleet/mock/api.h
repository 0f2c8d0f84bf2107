/* The driver API's types and constants. With `-include cuda.h`, they are checked against it. */

#include <ctype.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ERRORS(X)                                                                              \
    X(INVALID_VALUE, 1) X(OUT_OF_MEMORY, 2) X(NOT_INITIALIZED, 3) X(DEINITIALIZED, 4)          \
    X(STUB_LIBRARY, 34) X(DEVICE_UNAVAILABLE, 46) X(NO_DEVICE, 100) X(INVALID_DEVICE, 101)     \
    X(DEVICE_NOT_LICENSED, 102) X(INVALID_IMAGE, 200) X(INVALID_CONTEXT, 201)                  \
    X(NO_BINARY_FOR_GPU, 209) X(ECC_UNCORRECTABLE, 214) X(CONTEXT_ALREADY_IN_USE, 216)         \
    X(INVALID_PTX, 218) X(NVLINK_UNCORRECTABLE, 220) X(JIT_COMPILER_NOT_FOUND, 221)            \
    X(UNSUPPORTED_PTX_VERSION, 222) X(JIT_COMPILATION_DISABLED, 223) X(FILE_NOT_FOUND, 301)    \
    X(SHARED_OBJECT_SYMBOL_NOT_FOUND, 302) X(SHARED_OBJECT_INIT_FAILED, 303)                   \
    X(OPERATING_SYSTEM, 304) X(INVALID_HANDLE, 400) X(ILLEGAL_STATE, 401) X(NOT_FOUND, 500)    \
    X(ILLEGAL_ADDRESS, 700) X(LAUNCH_OUT_OF_RESOURCES, 701) X(LAUNCH_TIMEOUT, 702)             \
    X(CONTEXT_IS_DESTROYED, 709) X(ILLEGAL_INSTRUCTION, 715) X(MISALIGNED_ADDRESS, 716)        \
    X(LAUNCH_FAILED, 719) X(NOT_PERMITTED, 800) X(NOT_SUPPORTED, 801) X(SYSTEM_NOT_READY, 802) \
    X(SYSTEM_DRIVER_MISMATCH, 803) X(COMPAT_NOT_SUPPORTED_ON_DEVICE, 804)                      \
    X(MPS_CONNECTION_FAILED, 805) X(MPS_RPC_FAILURE, 806) X(MPS_SERVER_NOT_READY, 807)         \
    X(MPS_MAX_CLIENTS_REACHED, 808) X(MPS_MAX_CONNECTIONS_REACHED, 809)                        \
    X(MPS_CLIENT_TERMINATED, 810) X(TIMEOUT, 909) X(UNKNOWN, 999)

#define ATTRIBUTES(X)                    \
    X(INTEGRATED, 18) X(COMPUTE_MODE, 20) \
    X(COMPUTE_CAPABILITY_MAJOR, 75) X(COMPUTE_CAPABILITY_MINOR, 76)

#ifdef CUDA_VERSION

#define CHECK_ERROR(name, value) _Static_assert(CUDA_ERROR_##name == value, #name);
#define CHECK_ATTRIBUTE(name, value) _Static_assert(CU_DEVICE_ATTRIBUTE_##name == value, #name);
ERRORS(CHECK_ERROR)
ATTRIBUTES(CHECK_ATTRIBUTE)

/* cuda.h renames these to `_v2`, but a driver exports both names. */
#undef cuDeviceGetUuid
#undef cuDevicePrimaryCtxRelease
__typeof__(cuDeviceGetUuid_v2) cuDeviceGetUuid;
__typeof__(cuDevicePrimaryCtxRelease_v2) cuDevicePrimaryCtxRelease;

#else

#define DECLARE_ERROR(name, value) CUDA_ERROR_##name = value,
#define DECLARE_ATTRIBUTE(name, value) CU_DEVICE_ATTRIBUTE_##name = value,
typedef enum { CUDA_SUCCESS = 0, ERRORS(DECLARE_ERROR) } CUresult;
typedef enum { ATTRIBUTES(DECLARE_ATTRIBUTE) } CUdevice_attribute;
enum { CU_COMPUTEMODE_PROHIBITED = 2 };
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct { char bytes[16]; } CUuuid;
typedef struct CUctx_st *CUcontext;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct CUstream_st *CUstream;

#endif

_Static_assert(CUDA_SUCCESS == 0 && CU_COMPUTEMODE_PROHIBITED == 2, "constants");
_Static_assert(sizeof(CUdevice) == 4 && sizeof(CUdeviceptr) == 8 && sizeof(CUuuid) == 16, "sizes");

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
