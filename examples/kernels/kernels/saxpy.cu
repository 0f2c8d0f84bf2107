#include "launch.cuh"

__global__ void scale_and_add(float a, Floats x, Floats y) {
    size_t len = std::min(x.len, y.len);
    for (size_t i = first_item(); i < len; i += stride()) y.data[i] += a * x.data[i];
}

extern "C" int saxpy(float a, Floats x, Floats y) {
    scale_and_add<<<blocks_for(y.len), THREADS>>>(a, x, y);
    return cudaGetLastError();
}
