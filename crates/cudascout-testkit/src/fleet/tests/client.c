/* client DRIVER list | start | misuse PTX | run PTX ORDINAL: prints what a driver answers. */

#include <dlfcn.h>

#include "api.h"

static void *driver;

/* The arguments are passed as they are written, so each must have the right width. */
#define CALL(function, ...) ((int (*)())dlsym(driver, #function))(__VA_ARGS__)
#define SHOW(...) printf("%d ", CALL(__VA_ARGS__))
#define MUST(function, ...) \
    do { \
        int status = CALL(function, __VA_ARGS__); \
        if (status) printf(#function " %d", status), exit(0); \
    } while (0)

static int number;
static CUdevice device;
static CUcontext context;
static CUmodule module;
static CUfunction function;
static CUdeviceptr memory;
static uint32_t offset = 7, numbers[4];
static void *arguments[] = {&memory, &offset};

static void list(void) {
    int count;
    MUST(cuInit, 0);
    MUST(cuDriverGetVersion, &number);
    MUST(cuDeviceGetCount, &count);
    printf("%d", number);
    for (int ordinal = 0; ordinal < count; ordinal++) {
        char name[256];
        unsigned char uuid[16];
        int major, minor, integrated;
        MUST(cuDeviceGet, &device, ordinal);
        MUST(cuDeviceGetName, name, COUNT(name), device);
        MUST(cuDeviceGetUuid, uuid, device);
        MUST(cuDeviceGetAttribute, &major, 75, device);
        MUST(cuDeviceGetAttribute, &minor, 76, device);
        MUST(cuDeviceGetAttribute, &integrated, 18, device);
        printf("\n%s, %d%d, %d, ", name, major, minor, integrated);
        for (int index = 0; index < COUNT(uuid); index++) printf("%02x", uuid[index]);
    }
}

/* What can be asked of a real driver on a machine without a GPU. */
static void start(void) {
    const char *name;
    for (int round = 0; round < 2; round++) {
        SHOW(cuDriverGetVersion, NULL);
        SHOW(cuDriverGetVersion, &number);
        printf("%d ", number);
        SHOW(cuDeviceGetCount, &number);
        SHOW(cuDeviceGet, &device, 0);
        SHOW(cuCtxSetCurrent, NULL);
        SHOW(cuMemAlloc_v2, &memory, sizeof numbers);
        SHOW(cuInit, 1);
        SHOW(cuInit, 0);
        puts("");
    }
    SHOW(cuGetErrorName, 12345, &name);
#define NAME(error, value) MUST(cuGetErrorName, value, &name); puts(name);
    ERRORS(NAME)
}

static void run(const char *ptx, int ordinal) {
    MUST(cuInit, 0);
    MUST(cuDeviceGet, &device, ordinal);
    MUST(cuDevicePrimaryCtxRetain, &context, device);
    MUST(cuCtxSetCurrent, context);
    MUST(cuModuleLoadData, &module, ptx);
    MUST(cuModuleGetFunction, &function, module, "square");
    MUST(cuMemAlloc_v2, &memory, sizeof numbers);
    MUST(cuMemcpyHtoD_v2, memory, numbers, sizeof numbers);
    MUST(cuLaunchKernel, function, 1, 1, 1, COUNT(numbers), 1, 1, 0, NULL, arguments, NULL);
    MUST(cuCtxSynchronize);
    MUST(cuMemcpyDtoH_v2, numbers, memory, sizeof numbers);
    MUST(cuMemFree_v2, memory);
    MUST(cuModuleUnload, module);
    MUST(cuDevicePrimaryCtxRelease_v2, device);
    for (int index = 0; index < COUNT(numbers); index++) printf("%u ", numbers[index]);
}

#define MISTAKE(what, ...) printf(what ": %d\n", CALL(__VA_ARGS__))

static void misuse(const char *ptx) {
    MUST(cuInit, 0);
    MISTAKE("no such ordinal", cuDeviceGet, &device, 1);
    MISTAKE("an ordinal for a handle", cuDeviceGetAttribute, &number, 75, 0);
    MUST(cuDeviceGet, &device, 0);
    MISTAKE("released before retained", cuDevicePrimaryCtxRelease, device);
    MUST(cuDevicePrimaryCtxRetain, &context, device);
    MISTAKE("no current context", cuModuleLoadData, &module, ptx);
    MUST(cuCtxSetCurrent, context);
    MUST(cuModuleLoadData, &module, ptx);
    MISTAKE("no such kernel", cuModuleGetFunction, &function, module, "cube");
    MUST(cuModuleGetFunction, &function, module, "square");
    MUST(cuMemAlloc_v2, &memory, sizeof *numbers);
    MISTAKE("a copy past the end", cuMemcpyDtoH_v2, numbers, memory, sizeof numbers);
    MISTAKE("too many threads", cuLaunchKernel, function, 1, 1, 1, 1025, 1, 1, 0, NULL,
            arguments, NULL);
    MUST(cuLaunchKernel, function, 1, 1, 1, 2, 1, 1, 0, NULL, arguments, NULL);
    MISTAKE("a store past the end", cuCtxSynchronize);
    MISTAKE("any call after that", cuMemFree_v2, memory);
    MUST(cuDevicePrimaryCtxRelease, device);
    MISTAKE("a released context", cuCtxSynchronize);
}

int main(int count, char **words) {
    if (count < 3 || !(driver = dlopen(words[1], RTLD_NOW))) return puts(dlerror()), 1;
    if (!strcmp(words[2], "list")) list();
    if (!strcmp(words[2], "start")) start();
    if (!strcmp(words[2], "misuse")) misuse(words[3]);
    if (!strcmp(words[2], "run")) run(words[3], atoi(words[4]));
    return 0;
}
