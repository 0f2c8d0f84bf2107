// What each project's wheel does: it holds a kernel, links cuBLAS and NCCL, and opens NVRTC by name.

#include <cublas_v2.h>
#include <dlfcn.h>
#include <nccl.h>
#include <nvrtc.h>

__global__ void scale(float *values) { values[threadIdx.x] *= 2; }

#if CUDART_VERSION >= 13000
#define NVRTC "libnvrtc.so.13"
#else
#define NVRTC "libnvrtc.so.12"
#endif
#define FROM_NVRTC(name) reinterpret_cast<decltype(&name)>(dlsym(nvrtc, #name))

// Returns the CUDA major, or the negative number of the step that failed.
extern "C" int probe() {
    int runtime = 0, cublas = 0, nccl = 0;
    cudaRuntimeGetVersion(&runtime);
    if (cublasGetProperty(MAJOR_VERSION, &cublas) != CUBLAS_STATUS_SUCCESS) return -1;
    if (ncclGetVersion(&nccl) != ncclSuccess) return -2;
    void *nvrtc = dlopen(NVRTC, RTLD_NOW);
    if (!nvrtc) return -3;
    nvrtcProgram program;
    FROM_NVRTC(nvrtcCreateProgram)(&program, "__global__ void k() {}", "k.cu", 0, nullptr, nullptr);
    if (FROM_NVRTC(nvrtcCompileProgram)(program, 0, nullptr) != NVRTC_SUCCESS) return -4;
    return cublas;
}
