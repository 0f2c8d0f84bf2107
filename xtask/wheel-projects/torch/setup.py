"""An extension as PyTorch's own builder makes it."""

import os

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

sources = ["module.cpp", os.path.abspath("../probe.cu")]
extension = CUDAExtension("probe._C", sources, libraries=["cublas", "nccl"])
setup(packages=["probe"], ext_modules=[extension], cmdclass={"build_ext": BuildExtension})
