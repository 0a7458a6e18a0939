// Instantiates attention for one layer.
#pragma once

#include "cpu/kernels/attention_softmax.hpp"

namespace cliffless::cpu {

template <class E>
consteval AttentionRoutines make_attention() {
  using Tiles = AttentionTiles<E>;
  using Softmax = AttentionSoftmax<E>;
  AttentionRoutines routines{
      .lanes = Tiles::kLanes,
      .panel = Tiles::kPanel,
      .mr = Tiles::kMr,
      .nr = Tiles::kVectors * Tiles::kLanes,
      .decode = {{},
                 Softmax::cap_decode,
                 Softmax::mask_decode,
                 {Softmax::template exponentiate_decode<false>,
                  Softmax::template exponentiate_decode<true>},
                 {}},
      .prefill = {{AttentionProducts<E, DType::f32>::score_prefill},
                  Softmax::cap_prefill,
                  Softmax::mask_prefill,
                  {Softmax::template exponentiate_prefill<false>,
                   Softmax::template exponentiate_prefill<true>},
                  {AttentionProducts<E, DType::f32>::template weigh<1, Tiles::kPanel>}},
      .dequantize = {},
      .is_finite = {},
      .merge = Softmax::merge,
      .normalize = Softmax::normalize};
  const auto add = [&]<DType kType>() {
    using Products = AttentionProducts<E, kType>;
    constexpr int kIndex = cache_type(kType);
    routines.decode.score[kIndex] = Products::score_decode;
    routines.decode.weigh[kIndex] = Products::template weigh<kScoreRowStride, 1>;
    routines.is_finite[kIndex] = Products::is_finite;
    if constexpr (is_quantized(kType)) routines.dequantize[kIndex] = Products::dequantize;
  };
  add.template operator()<DType::f32>();
  add.template operator()<DType::f16>();
  add.template operator()<DType::bf16>();
  add.template operator()<DType::q8_0>();
  add.template operator()<DType::q4_0>();
  return routines;
}

}  // namespace cliffless::cpu
