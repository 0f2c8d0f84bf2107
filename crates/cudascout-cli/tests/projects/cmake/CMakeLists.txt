cmake_minimum_required(VERSION 3.24)
project(version C CXX CUDA)
find_package(CUDAToolkit REQUIRED)

add_executable(with_kernel ../version.cu)
add_executable(plain ../version.c)
target_link_libraries(plain CUDA::cudart CUDA::nvrtc CUDA::cuda_driver)
