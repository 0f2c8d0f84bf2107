#pragma once

#include <algorithm>
#include <kernel_abi.h>

constexpr unsigned THREADS = 256;

// Enough blocks for `len` items, but no more than keep a GPU busy: threads loop over the rest.
inline unsigned blocks_for(size_t len) {
    return std::clamp<size_t>((len + THREADS - 1) / THREADS, 1, 1024);
}

__device__ inline size_t first_item() { return size_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline size_t stride() { return size_t{gridDim.x} * blockDim.x; }
