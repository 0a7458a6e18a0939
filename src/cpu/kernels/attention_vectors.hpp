// Reads keys and values where they lie, as f32. Quantized blocks run along D here, and not across
// it as in packed weights.
#pragma once

#include "cpu/attention/routines.hpp"
#include "cpu/kernels/tile.hpp"

namespace cliffless::cpu {

/// One vector of each row. A step is the vectors that share a scale, or just one.
template <class E, DType kType>
class VectorAt {
  using V = typename E::Dense::F32;
  using L = Lanes<V::kLanes>;
  static constexpr Index kBytes = size_of(kType);

 public:
  static constexpr int kInStep = ceil_div(block_size(kType), V::kLanes);
  static constexpr Index kStepBytes = kInStep * V::kLanes / block_size(kType) * kBytes;

  CLIFFLESS_INLINE explicit VectorAt(Index vector) : VectorAt(vector / kInStep, vector % kInStep) {}
  CLIFFLESS_INLINE VectorAt(Index step, Index part)
      : step_(step * kStepBytes), place_(static_cast<unsigned>(part * V::kLanes)) {}

  CLIFFLESS_INLINE typename V::Reg load(const std::byte* row) const {
    const std::byte* block = row + step_;
    if constexpr (kType == DType::f32) {
      return V::load(reinterpret_cast<const float*>(block));
    } else if constexpr (kType == DType::f16) {
      return V::load(reinterpret_cast<const Float16*>(block));
    } else if constexpr (kType == DType::bf16) {
      return V::load(reinterpret_cast<const BFloat16*>(block));
    } else {
      const float scale = V::load_first(reinterpret_cast<const Float16*>(block), 1)[0];
      typename L::I32 codes = E::load_signed_bytes(block + 2 + place_ % (kBytes - 2));
      if constexpr (kType == DType::q4_0)
        codes = (codes >> static_cast<int>(place_ / 16 * 4) & 15) - 8;
      return __builtin_convertvector(codes, typename L::F32) * scale;
    }
  }

 private:
  Index step_;
  unsigned place_;
};

}  // namespace cliffless::cpu
