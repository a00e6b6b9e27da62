# Writes OUTPUT, a C++ file that includes the CUDA file SOURCE and registers its
# kernels with their launch bounds.

function(find_kernels tensor_cores result)
  execute_process(
    COMMAND ${COMPILER} -std=c++20 -E -P -x c++ -isystem ${CUDA_INCLUDE} -DSTANDIN_LISTING
            -DCOLEP_TENSOR_CORES=${tensor_cores} -include ${CMAKE_CURRENT_LIST_DIR}/ptx.h ${SOURCE}
    OUTPUT_VARIABLE code COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "__global__[^{;]*" heads "${code}")
  list(TRANSFORM heads REPLACE "[ \n]+" " ")
  set(${result} ${heads} PARENT_SCOPE)
endfunction()

find_kernels(1 all)
find_kernels(0 portable)

set(text "#include \"ptx.h\"\n#include \"${SOURCE}\"\n")
foreach(head IN LISTS all)
  if(NOT head MATCHES "void (__launch_bounds__ ?\\((.*)\\) )?([A-Za-z0-9_]+) ?\\([^()]*\\) ?$")
    message(FATAL_ERROR "cannot read the kernel ${head}")
  endif()
  set(name ${CMAKE_MATCH_3})
  set(bounds "${CMAKE_MATCH_2}")
  if(bounds)
    string(PREPEND bounds ", ")
  endif()
  list(FIND portable "${head}" place)
  set(capability 70)
  if(place EQUAL -1)
    set(capability 80)
  endif()
  string(APPEND text "const bool has_${name} = "
         "standin::register_kernel<${name}>(\"${name}\", ${capability}${bounds});\n")
endforeach()
file(WRITE ${OUTPUT} "${text}")
