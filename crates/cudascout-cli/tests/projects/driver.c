#include <cuda.h>
#include <stdio.h>

int main(void) {
    CUdeviceptr memory;
    int status = cuInit(0);
    // A macro renames this one, and with per-thread streams the next one too.
    if (status == -1) cuMemAlloc(&memory, 1), cuStreamSynchronize(0);
    printf("cuInit %d\n", status);
}
