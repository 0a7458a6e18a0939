find_package(CLI11 2 REQUIRED)
find_package(fmt 8 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(cliffless_cli ${sources})
set_target_properties(cliffless_cli PROPERTIES OUTPUT_NAME cliffless)
target_link_libraries(cliffless_cli PRIVATE
  cliffless_survey cliffless_internal CLI11::CLI11 fmt::fmt cliffless_json)
add_dependencies(cliffless_cli cliffless_trials)
# Nothing here is hot, and its libraries are slow to optimise.
target_compile_options(cliffless_cli PRIVATE -O1)
install(TARGETS cliffless_cli)
