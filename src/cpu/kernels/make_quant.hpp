// Instantiates the routines for quantized weights for one vector layer.
#pragma once

#include "cpu/kernels/quant_floats.hpp"
#include "cpu/kernels/quant_rounded.hpp"

namespace cliffless::cpu {

template <class L>
consteval QuantRoutines make_quant() {
  QuantRoutines routines{};
  formats::for_each_format([&]<class F>(F) {
    using Rounded = QuantRounded<L, F::kGroup, (F::kBits > 3 ? F::kBits : 3), F::kHasMin>;
    using Floats = QuantFloats<L, F::kGroup, F::kBits == 8>;
    using Packed = typename Decode<L, F>::Packed;
    auto& own = routines.for_format[static_cast<int>(F::kType) - static_cast<int>(DType::q4_0)];
    own = {Decode<L, F>::interleave,
           Decode<L, F>::decode,
           Floats::expand,
           Floats::multiply,
           Rounded::multiply,
           Rounded::template multiply_packed<Packed>,
           Rounded::template kFusedRows<Packed>,
           round_chunk < L,
           F::kGroup,
           F::kHasMin ? 1 : -F::kZero > };
    if constexpr (Packed::kGroups == 1) own.multiply_row = Floats::template multiply_row<Packed>;
    routines.float_rows = Floats::kRows;
  });
  routines.rounded_rows = L::kRoundedRows;
  return routines;
}

}  // namespace cliffless::cpu
