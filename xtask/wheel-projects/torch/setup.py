"""An extension as PyTorch's own builder makes it."""

import shutil

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

sources = ["module.cpp", shutil.copy("../probe.cu", "probe.cu")]
extension = CUDAExtension("probe._C", sources, libraries=["cublas", "nccl"])
setup(packages=["probe"], ext_modules=[extension], cmdclass={"build_ext": BuildExtension})
