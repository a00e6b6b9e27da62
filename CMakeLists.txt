# Builds the CUDA kernels (target "fatbin") and the stand-in driver that tests
# them without a GPU ("standin"). scripts/build-gpu and scripts/test-gpu run it.
cmake_minimum_required(VERSION 3.22)
project(colep LANGUAGES CXX)

set(COLEP_ARCHITECTURES "" CACHE STRING "Compute capabilities to compile for; empty for all")

find_package(CUDAToolkit 12 REQUIRED)
find_path(CUDA_INCLUDE cuda.h HINTS ${CUDAToolkit_INCLUDE_DIRS} REQUIRED)
find_path(CUDA_STUBS libcuda.so REQUIRED NO_DEFAULT_PATH
          HINTS ${CUDAToolkit_LIBRARY_DIR}/stubs ${CUDA_INCLUDE}/../lib/stubs)

set(KERNEL_MODULE ${PROJECT_SOURCE_DIR}/kernels/cuda/module.cu)
file(GLOB KERNEL_SOURCES CONFIGURE_DEPENDS kernels/cuda/*.cu kernels/cuda/*.cuh kernels/cuda/*.h)

if(NOT COLEP_ARCHITECTURES)
  set(COLEP_ARCHITECTURES 70 80 86 89 90)
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND COLEP_ARCHITECTURES 100 120)
  endif()
endif()
set(targets)
foreach(architecture IN LISTS COLEP_ARCHITECTURES)
  list(APPEND targets -gencode=arch=compute_${architecture},code=sm_${architecture})
endforeach()
# The driver compiles this PTX for any later card, if it is as new as the toolkit.
if(80 IN_LIST COLEP_ARCHITECTURES)
  list(APPEND targets -gencode=arch=compute_80,code=compute_80)
endif()

add_custom_command(
  OUTPUT kernels.fatbin
  COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -ccbin ${CMAKE_CXX_COMPILER} -std=c++17 -fatbin ${targets}
          --threads 0 -Xfatbin=-compress-all -Wno-deprecated-gpu-targets
          -o kernels.fatbin ${KERNEL_MODULE}
  DEPENDS ${KERNEL_SOURCES}
  COMMENT "Compiling the kernels"
  VERBATIM)

# go:embed reads only its own package's folder.
add_custom_target(
  fatbin ALL
  COMMAND ${CMAKE_COMMAND} -E copy_if_different kernels.fatbin
          ${PROJECT_SOURCE_DIR}/cgo/cuda/kernels.fatbin
  DEPENDS kernels.fatbin)

add_subdirectory(kernels/testdata/standin standin EXCLUDE_FROM_ALL)
