set(ggml ${CLIFFLESS_LLAMA_SOURCE}/ggml)
if(NOT EXISTS ${ggml}/src/ggml-backend-impl.h)
  message(FATAL_ERROR "CLIFFLESS_LLAMA_SOURCE is not a llama.cpp source tree: "
                      "${ggml}/src/ggml-backend-impl.h is missing")
endif()
file(STRINGS ${ggml}/include/ggml.h newest REGEX GGML_TENSOR_FLAG_COMPUTE)
if(NOT newest)
  message(FATAL_ERROR "The llama.cpp in ${CLIFFLESS_LLAMA_SOURCE} is too old for the plug-in: it needs one "
                      "as new as that of llama-cpp-python 0.3.17, whose ggml.h has GGML_TENSOR_FLAG_COMPUTE")
endif()

# It takes ggml's types but links to none of it, so that it loads in a static host too.
add_library(cliffless_ggml MODULE attention.cpp backend.cpp buffers.cpp crew.cpp graph.cpp host.cpp
                                  mapped_pages.cpp products.cpp)
target_include_directories(cliffless_ggml SYSTEM PRIVATE ${ggml}/include ${ggml}/src)
target_link_libraries(cliffless_ggml PRIVATE cliffless_internal)
target_link_options(cliffless_ggml PRIVATE LINKER:-z,defs,-z,nodelete,--exclude-libs,ALL ${CLIFFLESS_EXPORTS})
set_target_properties(cliffless_ggml PROPERTIES OUTPUT_NAME cliffless_ggml)
install(TARGETS cliffless_ggml DESTINATION ${CMAKE_INSTALL_LIBDIR})
