"""Build and load an extension as PyTorch's users do, and print what it returns."""

from torch.utils.cpp_extension import load_inline

KERNEL = """
#include <ATen/cuda/CUDAContext.h>
__global__ void nothing() {}
int headers() { return CUDART_VERSION; }
"""

extension = load_inline("probe", "int headers();", KERNEL, functions=["headers"])
print("headers", extension.headers())
