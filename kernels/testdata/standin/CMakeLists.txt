# The stand-in for libcuda.so.1, which runs the kernels on the CPU. Only tests use it.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
include_directories(${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR})
include_directories(SYSTEM ${CUDA_INCLUDE})
add_compile_options(-O2 -Wall -Wextra -Wno-unknown-pragmas -Wno-psabi
                    -Wno-missing-field-initializers -Wno-sign-compare
                    -fno-strict-aliasing -fno-semantic-interposition -U_FORTIFY_SOURCE)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_compile_options(-fcf-protection=none) # fibers jump between stacks
endif()

execute_process(COMMAND ${CMAKE_NM} -D --defined-only ${CUDA_STUBS}/libcuda.so
                OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " T cu[A-Za-z0-9_]+" calls "${symbols}")
list(TRANSFORM calls REPLACE " T (.+)" "UNSUPPORTED(\\1)\n")
string(JOIN "" calls ${calls})
file(CONFIGURE OUTPUT driver_calls.inc CONTENT "${calls}")

add_library(driver OBJECT access.cpp devices.cpp errors.cpp faults.cpp launch.cpp matrices.cpp
                          memory.cpp streams.cpp threads.cpp unsupported.cpp)

# Compiles CUDA source for the CPU, with a call to access.cpp at every load and store.
function(add_kernels target source)
  set(wrapper ${CMAKE_CURRENT_BINARY_DIR}/${target}.cpp)
  set(lister ${CMAKE_CURRENT_SOURCE_DIR}/list-kernels.cmake)
  add_custom_command(
    OUTPUT ${wrapper}
    COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_CXX_COMPILER} -DCUDA_INCLUDE=${CUDA_INCLUDE}
            -DSOURCE=${source} -DOUTPUT=${wrapper} -P ${lister}
    DEPENDS ${source} ${lister}
    VERBATIM)
  add_library(${target} OBJECT ${wrapper})
  target_compile_options(${target} PRIVATE -fsanitize=thread,alignment -fno-sanitize-recover=all
                         --param=tsan-instrument-func-entry-exit=0 -fvisibility=hidden)
endfunction()

add_library(standin SHARED)
target_link_libraries(standin PRIVATE driver)
# Each file is compiled by itself, so that a change rebuilds little.
file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/cuda/*.cu)
list(REMOVE_ITEM sources ${KERNEL_MODULE})
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_kernels(kernels_${name} ${source})
  target_link_libraries(standin PRIVATE kernels_${name})
endforeach()
target_link_options(standin PRIVATE -Wl,-Bsymbolic,--no-undefined)
set_target_properties(standin PROPERTIES OUTPUT_NAME cuda SOVERSION 1)

add_kernels(planted ${CMAKE_CURRENT_SOURCE_DIR}/planted.cu)
add_executable(standin-test planted_test.cpp)
target_link_libraries(standin-test PRIVATE driver planted)
