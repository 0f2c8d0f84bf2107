#include <library_types.h>
#include <stdio.h>

int cublasGetProperty(libraryPropertyType, int *);
int cusolverGetProperty(libraryPropertyType, int *);

int main(void) {
    int major = 0;
    cublasGetProperty(MAJOR_VERSION, &major);
    printf("cuBLAS %d\n", major);
    cusolverGetProperty(MAJOR_VERSION, &major);
    printf("cuSOLVER %d\n", major);
    return 0;
}
