// Instantiates the int8 kernel for one vector layer, on its four-byte dot products.
#pragma once

#include "cpu/kernels/int8.hpp"
#include "cpu/kernels/make_record.hpp"

namespace cliffless::cpu {

template <class F>
inline constexpr int kCodeBits = F::kBits > 3 ? F::kBits : 3;
template <class L, class F>
using Int8For = Int8<L, F::kGroup, kCodeBits<F>, F::kHasMin>;

template <class Function>
CLIFFLESS_INLINE constexpr void for_each_integer_format(Function function) {
  formats::for_each_format([&]<class F>(F format) {
    if constexpr (kCodesOf<F> != Codes::floats) function(format);
  });
}

/// For 32 terms of a vector of columns: the loads and the dot products, and then converting and
/// scaling them.
template <class L, class F>
consteval float int8_instructions() {
  using Dot = typename L::template Dot<kCodeBits<F>>;
  int count = 16 + 32 / F::kGroup * (F::kHasMin ? 4 : 3);
  if constexpr (requires { Dot::kMoreInstructions; }) count += Dot::kMoreInstructions;
  return static_cast<float>(count);
}

template <class L>
consteval Int8Kernel make_int8() {
  Int8Kernel kernel{
      make_record<L, float>(MicroKernel::Role::int8, L::kInt8Mr, kQuantPanels, "rounded"), {}};
  kernel.a_type = kernel.b_type = DType::q8_0;
  kernel.kr = 4;
  kernel.b_layout = {Layout::Kind::blocks, kernel.lanes};
  kernel.instruction = {4 * kernel.lanes, probe_byte_products<L>};
  for_each_integer_format([&]<class F>(F) {
    using Kernel = Int8For<L, F>;
    using Packed = typename Decode<L, F>::Packed;
    constexpr int kFactor =
        F::kHasMin ? 1 : -F::kZero - kRaiseOf<typename L::template Dot<kCodeBits<F>>>;
    Int8Kernel::ForFormat& own = kernel.formats[F::kType];
    own.round = round_chunk<L, F::kGroup, kFactor>;
    own.multiply = Kernel::multiply;
    own.work = int8_instructions<L, F>() / int8_instructions<L, formats::Q4_0>();
    if constexpr (Packed::kIsCheap) {
      own.multiply_packed = Kernel::template multiply_packed<Packed>;
      own.fused_rows = Kernel::template kFusedRows<Packed>;
    }
  });
  return kernel;
}

}  // namespace cliffless::cpu
