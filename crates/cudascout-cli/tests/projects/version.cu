// Every project here builds this: a kernel, and a program that prints the runtime's version.
#include <cstdio>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

__global__ void twice(__half *values) { values[threadIdx.x] = __float2half(2.0f * threadIdx.x); }

extern "C" void print_version() {
    int version = 0;
    cudaRuntimeGetVersion(&version);
    std::printf("runtime %d, headers %d\n", version, CUDART_VERSION);
}

#ifndef NO_MAIN
int main() { print_version(); }
#endif
