// Instantiates the decoders of quantized weights and the dequantizing kernel for one vector layer.
#pragma once

#include "cpu/kernels/dequantizing.hpp"
#include "cpu/kernels/make_record.hpp"

namespace cliffless::cpu {

template <class L>
consteval QuantRoutines make_quant() {
  QuantRoutines routines{{},
                         {make_record<L, float>(MicroKernel::Role::dequantizing, kDequantizingMr,
                                                kQuantPanels, "lanes"),
                          {}}};
  routines.dequantizing.b_layout = {Layout::Kind::blocks, L::F32::kLanes};
  formats::for_each_format([&]<class F>(F) {
    using Kernel = Dequantizing<L, F::kGroup, kCodesOf<F>>;
    using Packed = typename Decode<L, F>::Packed;
    routines.formats[F::kType] = {Decode<L, F>::interleave, Decode<L, F>::decode, Kernel::expand,
                                  F::kDecodeWork};
    DequantizingKernel::ForFormat& own = routines.dequantizing.formats[F::kType];
    own.multiply = Kernel::multiply;
    if constexpr (Packed::kGroups == 1) own.multiply_row = Kernel::template multiply_row<Packed>;
  });
  return routines;
}

}  // namespace cliffless::cpu
