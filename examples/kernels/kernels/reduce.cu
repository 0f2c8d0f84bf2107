#include "launch.cuh"

__global__ void add_up(Floats values, float *total) {
    float sum = 0;
    for (size_t i = first_item(); i < values.len; i += stride()) sum += values.data[i];
    for (int lanes = warpSize / 2; lanes > 0; lanes /= 2) sum += __shfl_down_sync(~0u, sum, lanes);
    if (threadIdx.x % warpSize == 0) atomicAdd(total, sum);
}

// Adds the sum of `values` to the first of `total`.
extern "C" int reduce(Floats values, Floats total) {
    if (total.len == 0) return cudaErrorInvalidValue;
    add_up<<<blocks_for(values.len), THREADS>>>(values, total.data);
    return cudaGetLastError();
}
