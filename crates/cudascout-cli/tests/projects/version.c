#include <cuda_runtime_api.h>
#include <stdio.h>

int main(void) {
    int version = 0;
    cudaRuntimeGetVersion(&version);
    printf("runtime %d, headers %d\n", version, CUDART_VERSION);
}
