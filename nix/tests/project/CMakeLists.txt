cmake_minimum_required(VERSION 3.25)
project(versions LANGUAGES CXX CUDA)

find_package(CUDAToolkit 13 REQUIRED)
add_executable(versions versions.cu)
target_link_libraries(versions CUDA::cudart CUDA::nvfatbin)
install(TARGETS versions)
