if(CMAKE_CROSSCOMPILING)
  # Debian's googletest package has the sources; its library is for the build machine only.
  set(BUILD_GMOCK OFF)
  set(INSTALL_GTEST OFF)
  add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL)
  target_compile_options(gtest PRIVATE -O0)
else()
  find_package(GTest REQUIRED)
endif()

file(GLOB sources CONFIGURE_DEPENDS cpp/*.cpp)
if(CLIFFLESS_SANITIZER STREQUAL thread)
  list(FILTER sources INCLUDE REGEX "/(main|support|(threads|determinism|random|fused|pack|softmax|differential)_test)\\.cpp$")
else()
  set(wrapping LINKER:--wrap=posix_memalign)
endif()
add_library(cliffless_test_objects OBJECT ${sources})
target_link_libraries(cliffless_test_objects PUBLIC cliffless_survey GTest::gtest)
target_compile_options(cliffless_test_objects PRIVATE -O1)
set_source_files_properties(cpp/cost_model_test.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_DEFINITIONS CLIFFLESS_TIMINGS="${PROJECT_SOURCE_DIR}/benchmarks/timings")
if(CLIFFLESS_PRECOMPILE)
  target_precompile_headers(cliffless_test_objects PRIVATE cpp/support.hpp)
endif()
target_link_options(cliffless_test_objects PUBLIC ${wrapping})

add_executable(cliffless_tests)
target_link_libraries(cliffless_tests PRIVATE cliffless_test_objects cliffless_survey cliffless_internal)

# The suite runs once on each target, and is skipped where the CPU lacks it. An extension for
# integer dot products changes only the quantized kernels, and one for bf16 only those on that type.
function(add_suite name program isa)
  if(isa MATCHES "vnni|dot|i8mm")
    set(filter --gtest_filter=*Quantized*:Admission.*)
  elseif(isa STREQUAL neonbf16)
    set(filter --gtest_filter=*neonbf16_*:Bf16*:Dispatch.*:Admission.*:*AllThatTheTableHolds)
  elseif(isa STREQUAL amx)
    set(filter --gtest_filter=*amx_*:MatrixUnit.*:Fused.*:Bf16.*:SameBits.*:Pack.*:SixteenBit*:Differential.*:Dispatch.*:*Quantized*:Limits.*:Tuner.*:StrictOrder.*)
  elseif(isa MATCHES bf16)
    set(filter --gtest_filter=*bf16_*:Bf16*:Fused.*:SameBits.From*:SameBits.ForARow*:Pack.*:Convert.*:SixteenBit*:Random*:Differential.*:Dispatch.*:*AllThatTheTableHolds)
  elseif(CLIFFLESS_SANITIZER STREQUAL thread)
    # TSan cannot follow a child of fork that starts threads.
    set(filter --gtest_filter=Pool.*:Callers.*:HostExecutor.*:*SameBits*:LargeProducts.*:Pack.*:Differential.*-*NoThreadCanBe*)
  elseif(CMAKE_CROSSCOMPILING)
    # qemu-user 7.2 aborts if the child of a threaded process starts a thread.
    set(filter --gtest_filter=-Fork.*)
  endif()
  add_test(NAME ${name} COMMAND ${program} --gtest_brief=1 ${filter})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT CLIFFLESS_MAX_ISA=${isa} SKIP_RETURN_CODE 77 TIMEOUT 900)
endfunction()

foreach(isa IN LISTS CLIFFLESS_ISAS)
  if(NOT (CMAKE_CROSSCOMPILING AND isa STREQUAL scalar))
    add_suite(${isa} cliffless_tests ${isa})
  endif()
endforeach()
if(CLIFFLESS_SANITIZER STREQUAL address AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  add_executable(cliffless_fuzz fuzz/fuzz.cpp)
  target_link_libraries(cliffless_fuzz PRIVATE cliffless_internal -fsanitize=fuzzer)
endif()
if(CLIFFLESS_SANITIZER)
  return()
endif()

foreach(source IN LISTS CLIFFLESS_KERNEL_SOURCES)
  add_test(NAME ${source}_shares_no_code COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/shares_no_code
           ${CMAKE_NM} $<TARGET_OBJECTS:cliffless_${source}>)
endforeach()

# Tests with the label `emulation` or `devices` are left to `scripts/test --all`, which builds this.
add_custom_target(emulation)

if(avx512 IN_LIST CLIFFLESS_ISAS AND NOT CLIFFLESS_TEST_GPU)
  add_executable(cliffless_tests_emulated EXCLUDE_FROM_ALL $<TARGET_OBJECTS:cliffless_portable>)
  target_link_libraries(cliffless_tests_emulated PRIVATE cliffless_test_objects)
  add_dependencies(emulation cliffless_tests_emulated)
  foreach(source IN LISTS CLIFFLESS_KERNEL_SOURCES)
    set(objects cliffless_${source})
    if(source MATCHES "avx512|amx")
      set(objects cliffless_${source}_emulated)
      cliffless_add_target(${objects} ${source} -mavx2 -mfma -mf16c -O1 -Wno-psabi -Wno-ignored-attributes)
      target_compile_definitions(${objects} PRIVATE
        CLIFFLESS_AVX512_EMULATION="${CMAKE_CURRENT_SOURCE_DIR}/emulation/avx512.hpp"
        CLIFFLESS_AMX_EMULATION="${CMAKE_CURRENT_SOURCE_DIR}/emulation/tiles.hpp")
    elseif(source MATCHES avxvnni)
      set(objects cliffless_${source}_emulated)
      cliffless_add_target(${objects} ${source} -mavx2 -mfma -mf16c -O1)
      target_compile_definitions(${objects} PRIVATE
        CLIFFLESS_AVXVNNI_EMULATION="${CMAKE_CURRENT_SOURCE_DIR}/emulation/avxvnni.hpp")
    endif()
    if(objects MATCHES _emulated)
      set_target_properties(${objects} PROPERTIES EXCLUDE_FROM_ALL ON)
    endif()
    target_sources(cliffless_tests_emulated PRIVATE $<TARGET_OBJECTS:${objects}>)
  endforeach()
  foreach(isa amx avx512bf16 avx512vnni avx512 avxvnni)
    add_suite(${isa}_emulated cliffless_tests_emulated ${isa})
    set_tests_properties(${isa}_emulated PROPERTIES LABELS emulation)
  endforeach()
  foreach(fault refused wrong)
    add_test(NAME amx_${fault} COMMAND cliffless_tests_emulated --gtest_filter=FaultyMatrixUnit.*)
    set_tests_properties(amx_${fault} PROPERTIES ENVIRONMENT "CLIFFLESS_MAX_ISA=amx;EMULATED_AMX=${fault}"
                         FAIL_REGULAR_EXPRESSION "SKIPPED;not used.*not used" LABELS emulation)
  endforeach()

  # CPUs whose model promises more than their feature bits do.
  foreach(row "Skylake-Server,-avx512f:avx2" "Haswell,-fma:scalar" "Haswell,-f16c:scalar" "qemu64:scalar")
    string(REPLACE ":" ";" row ${row})
    list(GET row 0 cpu)
    list(GET row 1 isa)
    add_test(NAME cpu_${cpu} COMMAND qemu-x86_64 -L /usr/x86_64-linux-gnu -cpu ${cpu}
             $<TARGET_FILE:cliffless_tests> --gtest_brief=1 --gtest_filter=Dispatch.*)
    set_tests_properties(cpu_${cpu} PROPERTIES ENVIRONMENT EXPECTED_ISA=${isa} LABELS emulation)
  endforeach()
endif()

if(CMAKE_CROSSCOMPILING AND neon IN_LIST CLIFFLESS_ISAS)
  # CPUs without the matrix instructions.
  foreach(row neoverse-n1:neondot cortex-a72:neon)
    string(REPLACE ":" ";" row ${row})
    list(GET row 0 cpu)
    list(GET row 1 isa)
    add_test(NAME cpu_${cpu} COMMAND ${CMAKE_CROSSCOMPILING_EMULATOR} -cpu ${cpu}
             $<TARGET_FILE:cliffless_tests> --gtest_brief=1 --gtest_filter=Dispatch.*)
    set_tests_properties(cpu_${cpu} PROPERTIES ENVIRONMENT EXPECTED_ISA=${isa} LABELS emulation)
  endforeach()
endif()

if(NOT CMAKE_CROSSCOMPILING)
  include(devices.cmake)
endif()

if(CLIFFLESS_PYTHON AND CLIFFLESS_CLI)
  # The Python tests run it.
  add_executable(cliffless_c_test c/api_test.c)
  target_link_libraries(cliffless_c_test PRIVATE cliffless_shared)
  target_compile_options(cliffless_c_test PRIVATE -Wall -Wextra -pedantic-errors)
  set_target_properties(cliffless_c_test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)

  if(CLIFFLESS_BLAS)
    add_library(cliffless_blas_on_amx SHARED $<TARGET_OBJECTS:cliffless_blas_objects> emulation/deference.cpp)
    target_link_libraries(cliffless_blas_on_amx PRIVATE cliffless_options cliffless_shared ${CMAKE_DL_LIBS})
  endif()

  # A test for each file lets them share the cores.
  function(add_python_test name marks)
    add_test(NAME ${name} COMMAND ${Python_EXECUTABLE} -m pytest -q -m "${marks} and not slow" ${ARGN}
             WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT
      "PYTHONPATH=${PROJECT_BINARY_DIR}/python;CLIFFLESS_BUILD=${PROJECT_BINARY_DIR}")
  endfunction()
  file(GLOB files CONFIGURE_DEPENDS python/test_*.py)
  foreach(file IN LISTS files)
    file(STRINGS ${file} is_all_marked REGEX "^pytestmark = pytest.mark.(slow|devices)")
    if(NOT is_all_marked)
      string(REGEX REPLACE ".*/test_(.*)\\.py" "python_\\1" name ${file})
      add_python_test(${name} "not devices" ${file})
    endif()
  endforeach()
  add_python_test(python_devices devices)
  set_tests_properties(python_devices PROPERTIES COST 100 LABELS devices)
endif()
