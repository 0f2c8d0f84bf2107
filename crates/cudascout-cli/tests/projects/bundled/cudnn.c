#include <stddef.h>
#include <stdio.h>

size_t cudnnGetVersion(void);
int cudnnCreateTensorDescriptor(void **);

/* Making a descriptor needs no GPU, but opens two of cuDNN's other libraries. */
int main(void) {
    void *descriptor;
    int status = cudnnCreateTensorDescriptor(&descriptor);
    printf("cuDNN %zu, a descriptor: %d\n", cudnnGetVersion() / 10000, status);
    return 0;
}
