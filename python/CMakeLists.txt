find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(_core NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
target_link_libraries(_core PRIVATE cliffless_internal Python::NumPy)
add_dependencies(_core cliffless_trials)

if(SKBUILD)
  install(TARGETS _core cliffless_trials DESTINATION cliffless COMPONENT python)
else()
  # A package that can be imported from <build>/python.
  set(package ${CMAKE_CURRENT_BINARY_DIR}/cliffless)
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  file(MAKE_DIRECTORY ${package})
  file(CREATE_LINK ../../cliffless-trials ${package}/cliffless-trials SYMBOLIC)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/cliffless cliffless/*.py cliffless/*.pyi)
  foreach(file IN LISTS files)
    configure_file(cliffless/${file} ${package}/${file} COPYONLY)
  endforeach()
endif()
