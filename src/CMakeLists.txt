# Compiles the kernels for one instruction set. Nothing else gets these flags.
function(cliffless_add_target name source)
  add_library(${name} OBJECT ${PROJECT_SOURCE_DIR}/src/cpu/targets/${source}.cpp)
  target_link_libraries(${name} PRIVATE cliffless_options)
  # The kernels unroll by hand; -O3 would only multiply their code.
  target_compile_options(${name} PRIVATE $<$<NOT:$<BOOL:${CLIFFLESS_SANITIZER}>>:-O2> ${ARGN})
endfunction()

set(isas scalar)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(PREPEND isas amx avx512bf16 avx512vnni avx512 avxvnni avx2)
  set(avx2_flags -mavx2 -mfma -mf16c)
  set(avxvnni_flags ${avx2_flags} -mavxvnni)
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  set(avx512vnni_flags ${avx512_flags} -mavx512vnni)
  set(avx512bf16_flags ${avx512_flags} -mavx512bf16)
  set(amx_flags ${avx512bf16_flags} -mamx-tile -mamx-bf16)
else()
  list(PREPEND isas neonbf16 neoni8mm neondot neon)
  # g++ would hoist a whole unrolled loop's loads above its FMAs, and spill the tile.
  set(neon_flags $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
  set(neondot_flags ${neon_flags} -march=armv8.2-a+dotprod)
  set(neoni8mm_flags ${neon_flags} -march=armv8.2-a+dotprod+i8mm)
  set(neonbf16_flags ${neon_flags} -march=armv8.2-a+bf16)
endif()
foreach(isa IN LISTS CLIFFLESS_WITHOUT)
  string(REPLACE avx2 "(avx2|avxvnni)" names ${isa})
  string(REPLACE avx512 "(avx512|amx)" names ${names})
  list(FILTER isas EXCLUDE REGEX ^${names})
  set_property(SOURCE cpu/targets.cpp APPEND PROPERTY COMPILE_DEFINITIONS CLIFFLESS_WITHOUT_${isa})
endforeach()
# An extension has only the kernels that use its instructions.
foreach(isa IN LISTS isas)
  foreach(source ${isa} ${isa}_quant ${isa}_elements ${isa}_attention)
    if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/cpu/targets/${source}.cpp)
      cliffless_add_target(cliffless_${source} ${source} ${${isa}_flags})
      list(APPEND kernel_sources ${source})
      list(APPEND kernel_objects $<TARGET_OBJECTS:cliffless_${source}>)
    endif()
  endforeach()
endforeach()
set(CLIFFLESS_ISAS ${isas} PARENT_SCOPE)
set(CLIFFLESS_KERNEL_SOURCES ${kernel_sources} PARENT_SCOPE)

file(GLOB sources CONFIGURE_DEPENDS
  api/*.cpp c/*.cpp core/*.cpp cpu/*.cpp cpu/*/*.cpp formats/*.cpp gpu/*.cpp gpu/*/*.cpp io/*.cpp
  measure/*.cpp plan/*.cpp platform/*.cpp tune/*.cpp)
list(FILTER sources EXCLUDE REGEX "/cpu/targets/[a-z0-9_]+\\.cpp$")
# The devices' kernels are built in as text.
file(GLOB kernel_files CONFIGURE_DEPENDS gpu/kernels/*)
add_custom_command(OUTPUT kernel_files.inc DEPENDS ${kernel_files} VERBATIM
  COMMAND ${CMAKE_COMMAND} "-DFILES=${kernel_files}" -DOUTPUT=kernel_files.inc
          -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
# Each file in cpu/models is one CpuModel.
file(GLOB models CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} cpu/models/*.inc)
list(TRANSFORM models REPLACE ".+" "#include \"\\0\"\n")
list(JOIN models "" models)
file(CONFIGURE OUTPUT cpu_models.inc CONTENT "${models}")
add_library(cliffless_portable OBJECT ${sources} kernel_files.inc)
set_source_files_properties(gpu/kernel_files.cpp cpu/model.cpp PROPERTIES
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(cliffless_portable PRIVATE cliffless_options cliffless_json)
target_compile_definitions(cliffless_portable PRIVATE CLIFFLESS_VERSION="${PROJECT_VERSION}")
if(CLIFFLESS_PRECOMPILE)
  target_precompile_headers(cliffless_portable PRIVATE <cliffless/cliffless.hpp> core/text.hpp
                            core/kernel.hpp <atomic> <cmath> <fstream> <map> <mutex>)
endif()

if(CLIFFLESS_SANITIZER STREQUAL address AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  target_compile_options(cliffless_portable PRIVATE -fsanitize=fuzzer-no-link)
endif()

# What users link. It exports the public API alone, and stays loaded since its threads do.
add_library(cliffless_shared SHARED $<TARGET_OBJECTS:cliffless_portable> ${kernel_objects})
add_library(cliffless::cliffless ALIAS cliffless_shared)
target_include_directories(cliffless_shared PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(cliffless_shared PUBLIC cxx_std_20)
target_link_libraries(cliffless_shared PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(cliffless_shared PRIVATE LINKER:-z,nodelete ${CLIFFLESS_EXPORTS})
set_target_properties(cliffless_shared PROPERTIES
  OUTPUT_NAME cliffless EXPORT_NAME cliffless ${CLIFFLESS_VERSIONED})

# The same with its internals, for the project's own front ends and tests.
add_library(cliffless_internal STATIC EXCLUDE_FROM_ALL
  $<TARGET_OBJECTS:cliffless_portable> ${kernel_objects})
target_link_libraries(cliffless_internal PUBLIC cliffless_options)

# The tuner's helper. The library finds it beside itself, or by these paths from where it and the
# command are installed.
add_executable(cliffless_trials tune/helper/main.cpp)
target_link_libraries(cliffless_trials PRIVATE cliffless_internal)
set_target_properties(cliffless_trials PROPERTIES OUTPUT_NAME cliffless-trials)
add_dependencies(cliffless_shared cliffless_trials)
foreach(folder LIBDIR BINDIR)
  file(RELATIVE_PATH from_${folder} ${CMAKE_INSTALL_FULL_${folder}} ${CMAKE_INSTALL_FULL_LIBEXECDIR})
endforeach()
set_source_files_properties(tune/tune.cpp PROPERTIES
  COMPILE_DEFINITIONS "CLIFFLESS_HELPER_FOLDERS=\"${from_LIBDIR}\",\"${from_BINDIR}\"")

# What only the command and the tests measure with.
file(GLOB sources CONFIGURE_DEPENDS survey/*.cpp)
add_library(cliffless_survey STATIC EXCLUDE_FROM_ALL ${sources})
target_link_libraries(cliffless_survey PUBLIC cliffless_options)

if(CLIFFLESS_CLI)
  add_executable(cliffless_simulate_threads EXCLUDE_FROM_ALL ../benchmarks/simulate_threads.cpp)
  target_link_libraries(cliffless_simulate_threads PRIVATE cliffless_internal)

  file(GLOB sources CONFIGURE_DEPENDS ../benchmarks/fit/*.cpp)
  add_executable(cliffless_fit EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(cliffless_fit PRIVATE cliffless_survey cliffless_internal)
endif()
