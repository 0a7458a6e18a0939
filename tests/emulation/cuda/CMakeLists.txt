# Stand-ins for NVIDIA's libraries, by their names. NVRTC's has a folder of its own, so that the real
# one can be used with the others.
function(add_stand_in name major folder)
  add_library(emulated_${name} SHARED ${ARGN})
  target_link_libraries(emulated_${name} PRIVATE cliffless_options)
  target_compile_options(emulated_${name} PRIVATE -O1 -U_FORTIFY_SOURCE)
  set_target_properties(emulated_${name} PROPERTIES
    OUTPUT_NAME ${name} SOVERSION ${major} CXX_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/emulation/${folder})
  add_dependencies(cliffless_tests emulated_${name})
endfunction()

add_stand_in(cuda 1 driver driver.cpp threads.cpp)
add_stand_in(cublasLt 13 driver cublas.cpp)
target_link_libraries(emulated_cublasLt PRIVATE emulated_cuda)
add_stand_in(nvrtc 13 nvrtc nvrtc.cpp)
target_compile_definitions(emulated_nvrtc PRIVATE
  COMPILER="${CMAKE_CXX_COMPILER}" PRELUDE="${CMAKE_CURRENT_SOURCE_DIR}/prelude.hpp"
  DRIVER="$<TARGET_FILE:emulated_cuda>")
