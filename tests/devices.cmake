# The same suites on a device, but for what only the CPU promises or has. Nearly all of their time
# is the device's compiler.
function(add_device_suite name device)
  cmake_parse_arguments(PARSE_ARGV 2 suite "" "" "UNDER;TESTS;WITH")
  list(JOIN suite_TESTS ":" filter)
  set(cpu_only Table/EveryKernel.WithAnyValues*:*FloatingPointMode*:*SameBits*:*RelaxedEquals*)
  add_test(NAME ${name} COMMAND ${suite_UNDER} $<TARGET_FILE:cliffless_tests> --gtest_brief=1
           --gtest_filter=${filter}-${cpu_only})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 COST 100 LABELS devices ENVIRONMENT
    "CLIFFLESS_TEST_DEVICE=${device};${suite_WITH}")
endfunction()

set(products Table/EveryKernel.* Plans/Semantics.* SixteenBitTypes.* RandomProducts.*
    LargeProducts.* Pack.* Linear.* Table/ComplexKernel.* Complex.An* Complex.With* Complex.Crosses*)
set(others All/QuantizedFormat.* QuantizedKernels.* Convert.* Table/SoftmaxKernel.* Softmax.*
    OnDevice.Every*AnyValues* OnDevice.A* OnDevice.Failures* OnDevice.Offsets* OnDevice.TheTuner*)
set(layers Kernels/Attention.Averages* Kernels/Attention.TakesEmpty* Kernels/Attention.Survives*
    Kernels/Attention.OnADevice* Fused.Random* Fused.Activations*
    Fused.OnADevice* Fused.AStack*)
set(cuda_only Kernels/Attention.Ignores* CudaKernels.* CudaStreams.* CudaMemory.*)

# scripts/check-cuda reads these suites. It gives each of their tests a process, and starts them in
# the order of the patterns: first those that compile the most, and last the many small calls.
if(CLIFFLESS_TEST_GPU)
  set(cache CLIFFLESS_TEST_CACHE=${PROJECT_BINARY_DIR}/cache)
  list(REVERSE products)
  add_device_suite(gpu_cuda cuda WITH ${cache}
                   TESTS OnDevice.Every* RandomProducts.* ${cuda_only} ${layers} ${others} ${products})
  add_device_suite(gpu_opencl opencl WITH ${cache} TESTS OnDevice.Every* ${layers} ${others} ${products})
  find_program(SANITIZER compute-sanitizer PATHS /usr/local/cuda/bin ENV CUDA_HOME PATH_SUFFIXES bin)
  # It checks our kernels and not cuBLASLt's. Each copy that runs at once needs a port.
  foreach(tool memcheck racecheck synccheck)
    add_device_suite(sanitizer_${tool} cuda WITH ${cache} TESTS OnDevice.Every* CudaKernels.*
                     UNDER ${SANITIZER} --tool ${tool} --kernel-name kernel_substring=cliffless_
                           --error-exitcode 1 --report-api-errors no --max-connections 64)
  endforeach()
  return()
endif()

set(pocl POCL_WORK_GROUP_METHOD=loops)
add_device_suite(opencl_products opencl TESTS ${products} WITH ${pocl})
add_device_suite(opencl_others opencl TESTS ${others} WITH ${pocl})
add_device_suite(opencl_layers opencl TESTS ${layers} WITH ${pocl})
# It calls itself a GPU, and reports what it finds without failing.
add_device_suite(oclgrind opencl UNDER oclgrind --data-races --uniform-writes --check-api
                 TESTS OnDevice.Every* Fused.OnADevice*)
set_tests_properties(oclgrind PROPERTIES
  FAIL_REGULAR_EXPRESSION "data race;Invalid (read|write);divergence;[Uu]naligned;OCLGRIND;runtime error")

add_subdirectory(emulation/cuda)
set(driver LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/emulation/driver)
set(emulated ${driver} CLIFFLESS_CUDA_PATH=${PROJECT_BINARY_DIR}/emulation/nvrtc)
add_device_suite(cuda_products cuda TESTS ${products} WITH ${emulated})
add_device_suite(cuda_others cuda WITH ${emulated}
                 TESTS ${others} OnDevice.Every* ${cuda_only} EmulatedCuda.* CudaPlans.*)
add_device_suite(cuda_layers cuda TESTS ${layers} WITH ${emulated})
# Turing's instructions, with no pools, and grids too small for one launch.
add_device_suite(cuda_turing cuda:3 TESTS CudaKernels.Tensor* CudaKernels.Scaling* WITH ${emulated})
# NVRTC is the one that scripts/test installs, or else the system's. A cuBLASLt beside it must not
# come before the emulated one.
file(GLOB nvrtc ${PROJECT_SOURCE_DIR}/build/venv/lib/python*/site-packages/nvidia/cu13/lib)
add_device_suite(nvrtc cuda TESTS Cards/Nvrtc.*
                 WITH ${driver}:${nvrtc} CLIFFLESS_VERBOSE=1)

find_path(CUDA_INCLUDE cublasLt.h PATHS /usr/local/cuda ENV CUDA_HOME PATH_SUFFIXES include)
if(CUDA_INCLUDE)
  set_source_files_properties(cpp/cuda_api_test.cpp PROPERTIES COMPILE_OPTIONS -idirafter${CUDA_INCLUDE})
endif()
