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
      .prefill = {{AttentionProducts<E, float>::score_prefill},
                  Softmax::cap_prefill,
                  Softmax::mask_prefill,
                  {Softmax::template exponentiate_prefill<false>,
                   Softmax::template exponentiate_prefill<true>},
                  {AttentionProducts<E, float>::template weigh<1, Tiles::kPanel>}},
      .dequantize = {dequantize_rows<E, DType::q8_0>, dequantize_rows<E, DType::q4_0>},
      .is_finite = {},
      .merge = Softmax::merge,
      .normalize = Softmax::normalize};
  const auto add = [&]<class S>(const S* type) {
    using Products = AttentionProducts<E, S>;
    const auto index = static_cast<int>(dtype_of(type));
    routines.decode.score[index] = Products::score_decode;
    routines.decode.weigh[index] = Products::template weigh<kScoreRowStride, 1>;
    routines.is_finite[index] = Products::is_finite;
  };
  add(static_cast<float*>(nullptr));
  add(static_cast<Float16*>(nullptr));
  add(static_cast<BFloat16*>(nullptr));
  return routines;
}

}  // namespace cliffless::cpu
