// The formats with blocks of 32. Each step is one f32 operation, in the order that makes the bytes
// equal to the gguf package's.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "core/scalar.hpp"
#include "formats/codec.hpp"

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

template <class F>
void quantize_nibbles(const float* w, Index count, std::byte* block) {
  constexpr int kLargest = (1 << F::kBits) - 1;
  for (; count > 0; count -= kBlock, w += kBlock, block += size_of(F::kType)) {
    float least = 0;
    float scale = 0;
    if constexpr (F::kHasMin) {
      least = *std::min_element(w, w + kBlock);
      scale = (*std::max_element(w, w + kBlock) - least) / kLargest;
      write_as(block + 2, round_to_f16(least));
    } else {
      scale = peak_of(w) / -F::kZero;
    }
    write_as(block, round_to_f16(scale));
    const float factor = inverse(scale);
    std::array<std::uint8_t, kBlock / 2> low{};
    std::uint32_t high = 0;
    for (int i = 0; i < kBlock; ++i) {
      const int code =
          static_cast<int>(std::min<float>(kLargest, (w[i] - least) * factor + (F::kZero + 0.5F)));
      low[i % 16] |= (code & 15) << i / 16 * 4;
      high |= static_cast<std::uint32_t>(code >> 4) << i;
    }
    if constexpr (F::kBits == 5) write_as(block + F::kLayout.words_at, high);
    write_as(block + size_of(F::kType) - low.size(), low);
  }
}

void quantize_q8_0(const float* w, Index count, std::byte* block) {
  for (; count > 0; count -= kBlock, w += kBlock, block += size_of(DType::q8_0)) {
    const float scale = std::abs(peak_of(w)) / 127;
    const float factor = inverse(scale);
    write_as(block, round_to_f16(scale));
    for (int i = 0; i < kBlock; ++i) {
      // Halves go away from zero. The sum is exact in f64.
      const double x = w[i] * factor;
      write_as(block + 2 + i, static_cast<std::int8_t>(x + std::copysign(0.5, x)));
    }
  }
}

}  // namespace

QuantizeRow quantizer_for(DType format) {
  switch (format) {
    case DType::q4_0:
      return quantize_nibbles<Q4_0>;
    case DType::q4_1:
      return quantize_nibbles<Q4_1>;
    case DType::q5_0:
      return quantize_nibbles<Q5_0>;
    case DType::q5_1:
      return quantize_nibbles<Q5_1>;
    case DType::q8_0:
      return quantize_q8_0;
    case DType::q4_k:
      return quantize_q4_k;
    case DType::q5_k:
      return quantize_q5_k;
    case DType::q6_k:
      return quantize_q6_k;
    default:
      return nullptr;
  }
}

}  // namespace cliffless::formats
