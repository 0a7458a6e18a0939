// The formats with blocks of 32 integers. Those that the gguf package writes take its steps, one
// f32 operation each, so that the bytes are equal; with an importance they are searched instead.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "core/scalar.hpp"
#include "formats/codec.hpp"
#include "formats/search.hpp"

namespace cliffless::formats {
namespace {

constexpr int kBlock = 32;

/// 0 where the scale is too small to have one: it is then 0 as an f16 too.
float inverse(float scale) { return std::abs(scale) < 0x1p-127F ? 0 : 1 / scale; }

/// The first of the weights of greatest magnitude.
float peak_of(const float* w) {
  return *std::max_element(w, w + kBlock,
                           [](float a, float b) { return std::abs(a) < std::abs(b); });
}

using Codes = std::array<std::uint8_t, kBlock>;

template <class F>
Line rounded_plainly(const float* w, Codes& codes) {
  constexpr int kLargest = (1 << F::kBits) - 1;
  if constexpr (F::kBits == 8) {
    const float scale = std::abs(peak_of(w)) / 127;
    const float factor = inverse(scale);
    for (int i = 0; i < kBlock; ++i) {
      // Halves go away from zero. The sum is exact in f64.
      const double x = w[i] * factor;
      codes[i] = static_cast<std::int8_t>(x + std::copysign(0.5, x));
    }
    return {scale, 0};
  } else {
    float least = 0;
    float scale = 0;
    if constexpr (F::kHasMin) {
      least = *std::min_element(w, w + kBlock);
      scale = (*std::max_element(w, w + kBlock) - least) / kLargest;
    } else {
      scale = peak_of(w) / -F::kZero;
    }
    const float factor = inverse(scale);
    for (int i = 0; i < kBlock; ++i)
      codes[i] =
          static_cast<int>(std::min<float>(kLargest, (w[i] - least) * factor + (F::kZero + 0.5F)));
    return {scale, -least};
  }
}

template <class F>
Line searched(const Group<F>& group, Codes& codes) {
  const Line best = group.best_line();
  group.write_codes({widen(round_to_f16(best.scale)), widen(round_to_f16(best.min))}, codes.data());
  return best;
}

template <class F>
void quantize_blocks(const float* w, const float* importance, Index count, std::byte* block) {
  for (Index first = 0; first < count; first += kBlock, block += size_of(F::kType)) {
    Codes codes;
    // ggml's kernels cannot take q8_0's code of -128, which a search may choose.
    const bool searches =
        F::kType == DType::iq4_nl || (importance != nullptr && F::kType != DType::q8_0);
    const Line line = searches ? searched(Group<F>(w, importance, first), codes)
                               : rounded_plainly<F>(w + first, codes);
    write_as(block, round_to_f16(line.scale));
    if constexpr (F::kHasMin) write_as(block + 2, round_to_f16(-line.min));
    if constexpr (F::kType == DType::q8_0) {
      write_as(block + 2, codes);
    } else {
      std::array<std::uint8_t, kBlock / 2> low{};
      std::uint32_t high = 0;
      for (int i = 0; i < kBlock; ++i) {
        low[i % 16] |= (codes[i] & 15) << i / 16 * 4;
        high |= static_cast<std::uint32_t>(codes[i] >> 4) << i;
      }
      if constexpr (F::kBits == 5) write_as(block + F::kLayout.words_at, high);
      write_as(block + size_of(F::kType) - low.size(), low);
    }
  }
}

}  // namespace

QuantizeRow* quantizer_for(DType format) {
  using enum DType;
  constexpr std::pair<DType, QuantizeRow*> kQuantizers[] = {{q4_0, quantize_blocks<Q4_0>},
                                                            {q4_1, quantize_blocks<Q4_1>},
                                                            {q5_0, quantize_blocks<Q5_0>},
                                                            {q5_1, quantize_blocks<Q5_1>},
                                                            {q8_0, quantize_blocks<Q8_0>},
                                                            {iq4_nl, quantize_blocks<IQ4_NL>},
                                                            {q2_k, quantize_q2_k},
                                                            {q3_k, quantize_q3_k},
                                                            {q4_k, quantize_q4_k},
                                                            {q5_k, quantize_q5_k},
                                                            {q6_k, quantize_q6_k},
                                                            {iq4_xs, quantize_iq4_xs},
                                                            {mxfp4, quantize_mxfp4},
                                                            {nvfp4, quantize_nvfp4},
                                                            {fp8, quantize_fp8}};
  for (const auto& [written, quantizer] : kQuantizers) {
    if (written == format) return quantizer;
  }
  return nullptr;
}

}  // namespace cliffless::formats
