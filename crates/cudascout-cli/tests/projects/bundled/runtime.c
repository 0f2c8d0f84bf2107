#include <stdio.h>

int cudaRuntimeGetVersion(int *);

int main(void) {
    int version = 0;
    cudaRuntimeGetVersion(&version);
    printf("runtime %d\n", version);
    return 0;
}
