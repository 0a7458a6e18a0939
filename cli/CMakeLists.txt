# `run` and `plug-in` need no other library.
add_library(cliffless_launcher OBJECT launcher/installation.cpp launcher/launcher.cpp launcher/plug_in.cpp)
target_link_libraries(cliffless_launcher PRIVATE cliffless_options)
foreach(folder LIBDIR INCLUDEDIR DATADIR)
  file(RELATIVE_PATH path ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_${folder}})
  set_property(SOURCE launcher/installation.cpp APPEND PROPERTY COMPILE_DEFINITIONS CLIFFLESS_${folder}="${path}")
endforeach()

# PyPI has neither, and the package must install without them.
if(NOT SKBUILD)
  set(required REQUIRED)
endif()
find_package(CLI11 2 ${required})
find_package(fmt 8 ${required})
if(CLI11_FOUND AND fmt_FOUND)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(cliffless_cli ${sources})
  # A wheel's command must run where fmt is not installed.
  target_link_libraries(cliffless_cli PRIVATE cliffless_survey CLI11::CLI11 cliffless_json
                        $<IF:$<BOOL:${SKBUILD}>,fmt::fmt-header-only,fmt::fmt>)
else()
  add_executable(cliffless_cli launcher/alone.cpp)
endif()
set_target_properties(cliffless_cli PROPERTIES OUTPUT_NAME cliffless)
target_link_libraries(cliffless_cli PRIVATE cliffless_launcher cliffless_internal)
add_dependencies(cliffless_cli cliffless_trials)
if(TARGET cliffless_blas)
  add_dependencies(cliffless_cli cliffless_blas)
endif()
# Nothing here is hot, and its libraries are slow to optimise.
target_compile_options(cliffless_cli PRIVATE -O1)
target_compile_options(cliffless_launcher PRIVATE -O1)
install(TARGETS cliffless_cli)

# What `plug-in` compiles.
set(sources ${CMAKE_INSTALL_DATADIR}/cliffless)
install(DIRECTORY ../integrations/ggml DESTINATION ${sources} FILES_MATCHING PATTERN *.?pp)
install(DIRECTORY ../src/api ../src/core ../src/io ../src/platform DESTINATION ${sources}
        FILES_MATCHING PATTERN *.hpp)
install(FILES ../src/gpu/device.hpp DESTINATION ${sources}/gpu)
