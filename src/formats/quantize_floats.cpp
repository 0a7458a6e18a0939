// The formats whose codes are small floats.
#include "core/scalar.hpp"
#include "formats/codec.hpp"
#include "formats/search.hpp"

namespace cliffless::formats {
namespace {

float largest_magnitude(const float* w, int count) {
  float peak = 0;
  for (int i = 0; i < count; ++i) peak = std::max(peak, std::abs(w[i]));
  return peak;
}

/// The nearest 8-bit float that is finite, with ties to even.
int e4m3_code(float magnitude) {
  if (magnitude < 0x1p-6F) return static_cast<int>(std::nearbyint(magnitude * 512));
  const auto bits = __builtin_bit_cast(std::uint32_t, std::min(magnitude, 448.0F));
  return static_cast<int>((bits + 0x7FFFF + (bits >> 20 & 1)) >> 20) - (120 << 3);
}

/// Writes kCount weights as 4-bit floats, under the best of the scales from code `low` to `high`,
/// whose code it returns.
template <int kCount, class ScaleOf>
int quantize_fp4(const float* w, const float* importance, int low, int high, ScaleOf scale_of,
                 std::byte* nibbles) {
  const auto level = [&](int i, float scale) {
    int sum = 0;
    CLIFFLESS_UNROLL
    for (int j = 1; j < 8; ++j) {
      const float between = static_cast<float>(MXFP4::kValues[j - 1] + MXFP4::kValues[j]) / 2;
      sum += (MXFP4::kValues[j] - MXFP4::kValues[j - 1]) &
             -static_cast<int>(std::abs(w[i]) > between * scale);
    }
    return sum;
  };
  std::array<float, kCount> counts;
  for (int i = 0; i < kCount; ++i) counts[i] = importance != nullptr ? importance[i] : 1;
  // Errors are taken in units of the greatest scale, since their squares could underflow.
  const float unit = std::max(scale_of(high), 0x1p-126F);
  int best = high;
  float least = INFINITY;
  for (int code = high; code >= low; --code) {
    const float scale = scale_of(code);
    const float error = sum_of<kCount>([&](int i) {
      const float miss = (scale * static_cast<float>(level(i, scale)) - std::abs(w[i])) / unit;
      return counts[i] * miss * miss;
    });
    if (error < least) best = code;
    least = std::min(least, error);
  }
  std::array<std::uint8_t, kCount / 2> bytes{};
  for (int i = 0; i < kCount; ++i) {
    const auto code = std::ranges::find(MXFP4::kValues, level(i, scale_of(best))) - MXFP4::kValues;
    bytes[i % (kCount / 2)] |= (code | (w[i] < 0 && code != 0 ? 8 : 0)) << i / (kCount / 2) * 4;
  }
  write_as(nibbles, bytes);
  return best;
}

const float* from(const float* importance, Index first) {
  return importance != nullptr ? importance + first : nullptr;
}

}  // namespace

void quantize_mxfp4(const float* w, const float* importance, Index count, std::byte* block) {
  for (Index first = 0; first < count; first += 32, block += size_of(DType::mxfp4)) {
    // Under this exponent the peak's level is 8 to 16.
    const int usual =
        std::max(static_cast<int>(
                     __builtin_bit_cast(std::uint32_t, largest_magnitude(w + first, 32)) >> 23) -
                     2,
                 0);
    block[0] = static_cast<std::byte>(quantize_fp4<32>(
        w + first, from(importance, first), std::max(usual - 1, 0), usual + 1,
        [](int code) { return std::ldexp(1.0F, code - 128); }, block + 1));
  }
}

void quantize_nvfp4(const float* w, const float* importance, Index count, std::byte* blocks) {
  for (Index first = 0; first < count; first += 16) {
    std::byte* block = blocks + bytes_of(DType::nvfp4, first);
    const Index group = first / 16 % 4;
    const int usual = e4m3_code(largest_magnitude(w + first, 16) / 6);
    block[group] = static_cast<std::byte>(quantize_fp4<16>(
        w + first, from(importance, first), std::max(usual - 4, 0), std::min(usual + 7, 126),
        [](int code) { return static_cast<float>(e4m3_units<std::uint32_t>(code)) * 0x1p-10F; },
        block + 4 + 8 * group));
  }
}

/// Each weight is off by the same share of itself under any scale, so there is nothing to search.
void quantize_fp8(const float* w, const float* /*importance*/, Index count, std::byte* block) {
  for (; count > 0; count -= 32, w += 32, block += size_of(DType::fp8)) {
    const float scale = std::max(largest_magnitude(w, 32) / 448, 0x1p-126F);
    write_as(block, scale);
    for (int i = 0; i < 32; ++i)
      block[4 + i] =
          static_cast<std::byte>(e4m3_code(std::abs(w[i]) / scale) | (w[i] < 0 ? 128 : 0));
  }
}

}  // namespace cliffless::formats
