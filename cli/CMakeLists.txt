# PyPI has neither, and the package must install without them.
if(NOT SKBUILD)
  set(required REQUIRED)
endif()
find_package(CLI11 2 ${required})
find_package(fmt 8 ${required})
if(NOT CLI11_FOUND OR NOT fmt_FOUND)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(cliffless_cli ${sources})
set_target_properties(cliffless_cli PROPERTIES OUTPUT_NAME cliffless)
target_link_libraries(cliffless_cli PRIVATE
  cliffless_survey cliffless_internal CLI11::CLI11 fmt::fmt cliffless_json)
add_dependencies(cliffless_cli cliffless_trials)
# Nothing here is hot, and its libraries are slow to optimise.
target_compile_options(cliffless_cli PRIVATE -O1)
if(SKBUILD)
  install(TARGETS cliffless_cli DESTINATION cliffless COMPONENT python)
else()
  install(TARGETS cliffless_cli)
endif()
