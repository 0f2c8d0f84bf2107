/* A mock of the CUDA driver, for one thread at a time. What is not static is exported. */

#include "api.h"
#include "ptx.h"
#include "settings.h"

#ifdef _WIN32
__declspec(dllimport) void Sleep(unsigned long milliseconds);
#define pause() Sleep(1000)
#else
#include <unistd.h>
#endif

/* A device's handle is its ordinal plus this, so that code which skips cuDeviceGet fails. */
enum { FIRST_HANDLE = 100, MOST_BLOCKS = 16, MOST_MODULES = 8, LARGEST_BLOCK = 1 << 28 };

struct CUfunc_st { Kernel kernel; };
struct CUmod_st { struct CUfunc_st function; };

typedef struct {
    CUdeviceptr address;
    size_t size;
    char *bytes;
} Block;

struct CUctx_st {
    int gpu, references;
    /* A kernel's failure, which every later call gives too. */
    CUresult failure;
    Block blocks[MOST_BLOCKS];
    CUmodule modules[MOST_MODULES];
};

static int is_initialized, visible[MOST_GPUS], visible_count;
static struct CUctx_st contexts[MOST_GPUS];
static _Thread_local CUcontext current;

#define TRY(call) do { CUresult status = (call); if (status) return status; } while (0)
#define REQUIRE(condition, error) do { if (!(condition)) return CUDA_ERROR_##error; } while (0)

static CUresult enter(const char *function) {
    REQUIRE(is_initialized, NOT_INITIALIZED);
    return fault_in(function, ANY_GPU);
}

static CUresult enter_device(const char *function, CUdevice device, int *gpu) {
    TRY(enter(function));
    REQUIRE(device >= FIRST_HANDLE && device - FIRST_HANDLE < visible_count, INVALID_DEVICE);
    *gpu = visible[device - FIRST_HANDLE];
    return fault_in(function, *gpu);
}

static CUresult enter_context(const char *function) {
    REQUIRE(is_initialized, NOT_INITIALIZED);
    REQUIRE(current, INVALID_CONTEXT);
    REQUIRE(current->references, CONTEXT_IS_DESTROYED);
    TRY(current->failure);
    return fault_in(function, current->gpu);
}

CUresult cuInit(unsigned flags) {
    REQUIRE(flags == 0, INVALID_VALUE);
    if (settings.crashes) *(volatile int *)(uintptr_t)flags = 0;
    while (settings.hangs) pause();
    if (is_initialized) return CUDA_SUCCESS;
    TRY((CUresult)settings.init);
    TRY(fault_in(__func__, ANY_GPU));
    TRY(find_visible(visible, &visible_count));
    is_initialized = 1;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
    TRY(fault_in(__func__, ANY_GPU));
    REQUIRE(version, INVALID_VALUE);
    *version = settings.cuda;
    return CUDA_SUCCESS;
}

static CUresult describe(const char *function, CUresult error, int in_full, const char **text) {
    REQUIRE(text, INVALID_VALUE);
    *text = NULL;
    TRY(fault_in(function, ANY_GPU));
    if (error == CUDA_SUCCESS) *text = in_full ? "no error" : "CUDA_SUCCESS";
#define DESCRIBE(name, value) \
    if (error == value) *text = in_full ? "the mock's words for " #name : "CUDA_ERROR_" #name;
    ERRORS(DESCRIBE)
    return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult error, const char **text) {
    return describe(__func__, error, 0, text);
}

CUresult cuGetErrorString(CUresult error, const char **text) {
    return describe(__func__, error, 1, text);
}

CUresult cuDeviceGetCount(int *count) {
    TRY(enter(__func__));
    REQUIRE(count, INVALID_VALUE);
    *count = visible_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    TRY(enter(__func__));
    REQUIRE(device, INVALID_VALUE);
    REQUIRE(ordinal >= 0 && ordinal < visible_count, INVALID_DEVICE);
    TRY(fault_in(__func__, visible[ordinal]));
    *device = FIRST_HANDLE + ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    int gpu;
    TRY(enter_device(__func__, device, &gpu));
    REQUIRE(name && length > 0, INVALID_VALUE);
    snprintf(name, length, "%s", settings.gpus[gpu].name);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    int gpu;
    TRY(enter_device(__func__, device, &gpu));
    REQUIRE(uuid, INVALID_VALUE);
    const char *text = settings.gpus[gpu].uuid + strlen("GPU");
    for (int index = 0; index < COUNT(uuid->bytes); index++, text += 2) {
        text += *text == '-';
        uuid->bytes[index] = (char)strtol((char[]){text[0], text[1], 0}, NULL, 16);
    }
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
    return cuDeviceGetUuid_v2(uuid, device);
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    int index;
    TRY(enter_device(__func__, device, &index));
    REQUIRE(value, INVALID_VALUE);
    const Gpu *gpu = &settings.gpus[index];
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_INTEGRATED: *value = gpu->integrated; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE: *value = gpu->compute_mode; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = gpu->sm / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = gpu->sm % 10; break;
    default: return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    int gpu;
    TRY(enter_device(__func__, device, &gpu));
    REQUIRE(context, INVALID_VALUE);
    REQUIRE(settings.gpus[gpu].compute_mode != CU_COMPUTEMODE_PROHIBITED, UNKNOWN);
    contexts[gpu].gpu = gpu;
    contexts[gpu].references++;
    *context = &contexts[gpu];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
    int gpu;
    TRY(enter_device(__func__, device, &gpu));
    CUcontext context = &contexts[gpu];
    REQUIRE(context->references, INVALID_CONTEXT);
    if (--context->references) return CUDA_SUCCESS;
    for (int index = 0; index < MOST_BLOCKS; index++) free(context->blocks[index].bytes);
    for (int index = 0; index < MOST_MODULES; index++) free(context->modules[index]);
    *context = (struct CUctx_st){.gpu = gpu};
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    return cuDevicePrimaryCtxRelease_v2(device);
}

CUresult cuCtxSetCurrent(CUcontext context) {
    TRY(enter(__func__));
    int gpu = 0;
    while (gpu < MOST_GPUS && context != &contexts[gpu]) gpu++;
    REQUIRE(!context || gpu < MOST_GPUS, INVALID_CONTEXT);
    TRY(fault_in(__func__, gpu));
    current = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
    return enter_context(__func__);
}

/* The host's bytes behind a range of the current context's memory, or NULL. */
static char *bytes_at(CUdeviceptr address, size_t size) {
    for (Block *block = current->blocks; block < current->blocks + MOST_BLOCKS; block++) {
        CUdeviceptr offset = address - block->address;
        if (block->bytes && offset < block->size && size <= block->size - offset)
            return block->bytes + offset;
    }
    return NULL;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) {
    /* No host pointer, and too large for 32 bits. */
    static CUdeviceptr next = 0x00ff000000000000;
    TRY(enter_context(__func__));
    REQUIRE(address && size, INVALID_VALUE);
    int slot = 0;
    while (slot < MOST_BLOCKS && current->blocks[slot].bytes) slot++;
    char *bytes = slot < MOST_BLOCKS && size <= LARGEST_BLOCK ? malloc(size) : NULL;
    REQUIRE(bytes, OUT_OF_MEMORY);
    /* New memory is not cleared. */
    memset(bytes, 0xcd, size);
    *address = next += 2ull * LARGEST_BLOCK;
    current->blocks[slot] = (Block){*address, size, bytes};
    return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr address) {
    TRY(enter_context(__func__));
    int slot = 0;
    while (slot < MOST_BLOCKS && current->blocks[slot].address != address) slot++;
    REQUIRE(slot < MOST_BLOCKS, INVALID_VALUE);
    free(current->blocks[slot].bytes);
    current->blocks[slot] = (Block){0};
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size) {
    TRY(enter_context(__func__));
    const char *bytes = bytes_at(from, size);
    REQUIRE(to && bytes, INVALID_VALUE);
    memcpy(to, bytes, size);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size) {
    TRY(enter_context(__func__));
    char *bytes = bytes_at(to, size);
    REQUIRE(from && bytes, INVALID_VALUE);
    memcpy(bytes, from, size);
    return CUDA_SUCCESS;
}

/* Where the current context keeps a module, or NULL. A null module finds a free place. */
static CUmodule *place_of(CUmodule module) {
    for (int index = 0; index < MOST_MODULES; index++)
        if (current->modules[index] == module) return &current->modules[index];
    return NULL;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    TRY(enter_context(__func__));
    REQUIRE(module && image, INVALID_VALUE);
    /* The mock runs no cubin and no fat binary. */
    REQUIRE(strncmp(image, "\177ELF", 4), NO_BINARY_FOR_GPU);
    REQUIRE(strncmp(image, "\x50\xed\x55\xba", 4), NO_BINARY_FOR_GPU);
    const char *is_off = getenv("CUDA_DISABLE_PTX_JIT");
    REQUIRE(!is_off || strcmp(is_off, "1"), JIT_COMPILATION_DISABLED);
    struct CUmod_st loaded = {0};
    TRY(read_ptx(image, settings.cuda, settings.gpus[current->gpu].sm, &loaded.function.kernel));
    CUmodule *place = place_of(NULL);
    REQUIRE(place && (*place = malloc(sizeof loaded)), OUT_OF_MEMORY);
    **place = loaded;
    *module = *place;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    TRY(enter_context(__func__));
    REQUIRE(function && name, INVALID_VALUE);
    REQUIRE(module && place_of(module), INVALID_HANDLE);
    REQUIRE(!strcmp(name, module->function.kernel.name), NOT_FOUND);
    *function = &module->function;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
    TRY(enter_context(__func__));
    CUmodule *place = place_of(module);
    REQUIRE(module && place, INVALID_HANDLE);
    free(module);
    *place = NULL;
    return CUDA_SUCCESS;
}

static CUresult store(CUdeviceptr address, uint32_t value) {
    char *bytes = bytes_at(address, sizeof value);
    REQUIRE(address % sizeof value == 0, MISALIGNED_ADDRESS);
    REQUIRE(bytes, ILLEGAL_ADDRESS);
    if (fault_in("result", current->gpu)) value ^= 1;
    memcpy(bytes, &value, sizeof value);
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **arguments, void **extra) {
    TRY(enter_context(__func__));
    REQUIRE(function && place_of((CUmodule)function), INVALID_HANDLE);
    /* 0, 1 and 2 are the default streams. */
    REQUIRE((uintptr_t)stream <= 2, INVALID_HANDLE);
    double threads = (double)block_x * block_y * block_z;
    REQUIRE(grid_x && grid_y && grid_z && threads >= 1 && threads <= 1024, INVALID_VALUE);
    REQUIRE(shared_bytes <= 48 * 1024 && !extra, INVALID_VALUE);
    REQUIRE(arguments || !function->kernel.parameter_count, INVALID_VALUE);
    /* A kernel can read only %tid.x, so other blocks and rows would repeat these threads. As on a
     * GPU, the launch succeeds, and the next call gives the kernel's failure. */
    for (unsigned thread = 0; thread < block_x && !current->failure; thread++)
        current->failure = run_thread(&function->kernel, arguments, thread, store);
    return CUDA_SUCCESS;
}
