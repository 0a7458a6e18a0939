// Every block format. format.hpp says how one is described.
#pragma once

#include "formats/checkpoint.hpp"
#include "formats/i_quants.hpp"
#include "formats/k_quants.hpp"
#include "formats/nonlinear.hpp"
#include "formats/plain.hpp"
#include "formats/ternary.hpp"

namespace cliffless::formats {

template <class... F>
struct FormatList {
  static_assert(sizeof...(F) == kQuantFormats);
  // The kernels take 256 weights at a time, as groups of 32 or their halves.
  static_assert(((256 % block_size(F::kType) == 0 && block_size(F::kType) % 32 == 0) && ...));
  static_assert(((F::kGroup == 16 || F::kGroup == 32) && ...));

  template <class Function>
  CLIFFLESS_INLINE static constexpr void for_each(Function function) {
    (function(F{}), ...);
  }
};

/// Calls `function` with a value of each format's struct.
template <class Function>
CLIFFLESS_INLINE constexpr void for_each_format(Function function) {
  FormatList<Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ4_NL, IQ4_XS, MXFP4,
             IQ1_S, IQ1_M, IQ2_XXS, IQ2_XS, IQ2_S, IQ3_XXS, IQ3_S, TQ1_0, TQ2_0, NVFP4, Q1_0, Q2_0,
             F8_E4M3, FP8, INT4>::for_each(function);
}

}  // namespace cliffless::formats
