cmake_minimum_required(VERSION 3.22)
project(cliffless VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Mixed-precision kernels with no performance cliffs")

option(CLIFFLESS_CLI "Build the cliffless command" ${PROJECT_IS_TOP_LEVEL})
option(CLIFFLESS_TESTS "Build the tests" OFF)
option(CLIFFLESS_PYTHON "Build the Python extension" OFF)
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
target_link_libraries(cliffless_options INTERFACE Threads::Threads)

add_subdirectory(src)
if(CLIFFLESS_CLI)
  add_subdirectory(cli)
endif()
if(CLIFFLESS_PYTHON)
  add_subdirectory(python)
endif()
if(CLIFFLESS_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(NOT SKBUILD)
  include(cmake/install.cmake)
endif()
