// The fields that the records of all micro-kernels have.
#pragma once

#include "cpu/kernels/probes.hpp"
#include "cpu/micro_kernel.hpp"

namespace cliffless::cpu {

/// What the source that includes this is compiled for, and so what its kernels need.
constexpr Features kCompiledFeatures =
#if defined(__ARM_FEATURE_DOTPROD)
    feature::kNeonDot |
#endif
#if defined(__ARM_FEATURE_MATMUL_INT8)
    feature::kNeonI8mm |
#endif
#if defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC)
    feature::kNeonBf16 |
#endif
#if defined(__AVX2__)
    feature::kAvx2 |
#endif
#if defined(__AVXVNNI__)
    feature::kAvxVnni |
#endif
#if defined(__AVX512F__)
    feature::kAvx512 |
#endif
#if defined(__AVX512VNNI__)
    feature::kAvx512Vnni |
#endif
#if defined(__AVX512BF16__)
    feature::kAvx512Bf16 |
#endif
#if defined(__AMX_BF16__) || defined(__AMXBF16__)
    feature::kAmx |
#endif
    0;

/// For a kernel on the layer's FMAs of `T`, with a tile of `mr` rows and `vectors` vectors.
template <class L, class T>
constexpr MicroKernel make_record(MicroKernel::Role role, int mr, int vectors,
                                  std::string_view order, bool complex = false) {
  constexpr int kLanes = VectorOf<L, T>::kLanes;
  const DType type = !complex                   ? dtype_of(static_cast<T*>(nullptr))
                     : std::is_same_v<T, float> ? DType::c64
                                                : DType::c128;
  return {.role = role,
          .features = kCompiledFeatures,
          .a_type = type,
          .b_type = type,
          .accumulator = type,
          .lanes = kLanes,
          .mr = mr,
          .nr = vectors * kLanes,
          .order = order,
          .instruction = {static_cast<int>(ProbedVector<L>::kLanes * sizeof(float) / sizeof(T)),
                          probe_products<L>}};
}

}  // namespace cliffless::cpu
