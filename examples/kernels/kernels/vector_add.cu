#include "launch.cuh"

__global__ void add(Floats a, Floats b, Floats sum) {
    // `std::min` is a host function, which --expt-relaxed-constexpr lets a kernel call.
    size_t len = std::min(sum.len, std::min(a.len, b.len));
    for (size_t i = first_item(); i < len; i += stride()) sum.data[i] = a.data[i] + b.data[i];
}

extern "C" int vector_add(Floats a, Floats b, Floats sum) {
    add<<<blocks_for(sum.len), THREADS>>>(a, b, sum);
    return cudaGetLastError();
}
