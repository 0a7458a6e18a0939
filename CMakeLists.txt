cmake_minimum_required(VERSION 3.22)
project(cliffless VERSION 0.2.0 LANGUAGES CXX
        DESCRIPTION "Mixed-precision kernels with no performance cliffs")

option(CLIFFLESS_CLI "Build the cliffless command" ${PROJECT_IS_TOP_LEVEL})
option(CLIFFLESS_BLAS "Build libcliffless_blas.so" ${PROJECT_IS_TOP_LEVEL})
option(CLIFFLESS_TESTS "Build the tests" OFF)
option(CLIFFLESS_TEST_GPU "Have the tests run on an NVIDIA GPU, in place of all emulation" OFF)
option(CLIFFLESS_PYTHON "Build the Python extension" OFF)
set(CLIFFLESS_LLAMA_SOURCE "" CACHE PATH "A llama.cpp source tree, to build the ggml plug-in for")
set(CLIFFLESS_SANITIZER "" CACHE STRING "address, which adds UBSan and with clang the fuzzer, or thread")
set(CLIFFLESS_WITHOUT "" CACHE STRING "Instruction sets to build no kernels for: avx512, avx2, neon")
option(CLIFFLESS_PRECOMPILE "Precompile the libraries' headers, which ccache cannot cache" OFF)
option(CLIFFLESS_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include(GNUInstallDirs)
find_package(Threads REQUIRED)
# By its header, which serves a cross build too. A wheel's build takes it from PyPI.
find_path(CLIFFLESS_JSON_INCLUDE nlohmann/json.hpp PATH_SUFFIXES nlohmann_json/include REQUIRED)
add_library(cliffless_json INTERFACE)
target_include_directories(cliffless_json SYSTEM INTERFACE ${CLIFFLESS_JSON_INCLUDE})

# What all of the project's own code is compiled with. The bits of a result must not depend on
# which products a compiler chooses to fuse, or on a host project's fast-math.
add_library(cliffless_options INTERFACE)
target_include_directories(cliffless_options INTERFACE include src)
target_compile_options(cliffless_options INTERFACE
  -fno-fast-math -ffp-contract=off -Wall -Wextra $<$<BOOL:${CLIFFLESS_WERROR}>:-Werror>)
# clang reports what libstdc++ 12's own std::stable_sort calls.
target_compile_options(cliffless_options INTERFACE $<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)
target_link_libraries(cliffless_options INTERFACE Threads::Threads ${CMAKE_DL_LIBS})

# What every shared library is linked with. Its own calls stay within it.
set(CLIFFLESS_EXPORTS LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map,-Bsymbolic-functions)

# A wheel cannot hold links, so there each library has one name.
if(NOT SKBUILD)
  set(CLIFFLESS_VERSIONED VERSION ${PROJECT_VERSION} SOVERSION 0)
endif()

if(CLIFFLESS_SANITIZER)
  set(checks -fsanitize=${CLIFFLESS_SANITIZER} $<$<STREQUAL:${CLIFFLESS_SANITIZER},address>:-fsanitize=undefined>)
  target_compile_options(cliffless_options INTERFACE ${checks} -fno-sanitize-recover=all -DCLIFFLESS_SANITIZED)
  add_link_options(${checks})
endif()

add_subdirectory(src)
if(CLIFFLESS_BLAS)
  add_subdirectory(blas)
endif()
if(CLIFFLESS_CLI)
  add_subdirectory(cli)
endif()
if(CLIFFLESS_PYTHON)
  add_subdirectory(python)
endif()
if(CLIFFLESS_LLAMA_SOURCE)
  add_subdirectory(integrations/ggml)
endif()
if(CLIFFLESS_TESTS)
  enable_language(C)
  enable_testing()
  add_subdirectory(tests)
endif()
include(cmake/install.cmake)
