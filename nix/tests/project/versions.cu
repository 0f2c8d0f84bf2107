#include <cstdio>
#include <nvFatbin.h>

__global__ void kernel(int *value) { *value = 1; }

int main() {
    int runtime = 0;
    unsigned major = 0, minor = 0;
    cudaRuntimeGetVersion(&runtime);
    nvFatbinVersion(&major, &minor);
    std::printf("%d %u.%u\n", runtime, major, minor);
}
