#include <cmath>

#include "core/scalar.hpp"
#include "formats/codec.hpp"

namespace cliffless::formats {
namespace {

/// One block as it lies in a file.
template <class F>
struct FileBlock {
  const std::byte* data;

  std::uint32_t word(Index i) const {
    return read_as<std::uint32_t>(data + F::kLayout.words_at + 4 * i);
  }
  std::uint32_t head(Index i) const {
    const std::byte* at = data + F::kLayout.heads_at + 2 * i;
    return F::kLayout.head_bytes == 1 ? read_as<std::uint8_t>(at) : read_as<std::uint16_t>(at);
  }
  float half(Index i) const { return from_half(head(i)); }
  static float to_float(std::uint32_t x) {
    return static_cast<float>(static_cast<std::int32_t>(x));
  }
  static float from_half(std::uint32_t x) { return widen(Float16{static_cast<std::uint16_t>(x)}); }
  static std::uint32_t gather(const std::uint32_t* book, std::uint32_t index) {
    return book[index];
  }
  static std::uint32_t look_up(const std::int8_t (&table)[16], std::uint32_t indices) {
    std::uint32_t values = 0;
    for (int bit = 0; bit < 32; bit += 8)
      values |= std::uint32_t{static_cast<std::uint8_t>(table[indices >> bit & 15])} << bit;
    return values;
  }
};

template <class F>
float value_of(std::int8_t code) {
  if constexpr (!has_float_codes(F::kType)) return static_cast<float>(code - F::kZero);
  const std::uint32_t low = code & 127;
  const float magnitude = low == 127 ? NAN : static_cast<float>(e4m3_units(low)) * 0x1p-9F;
  return code < 0 ? -magnitude : magnitude;
}

template <class F>
void dequantize_block(const FileBlock<F> block, float* weights) {
  for (int group = 0; group < block_size(F::kType) / F::kGroup; ++group) {
    std::int8_t codes[F::kGroup];
    for (int i = 0; i < F::kGroup; i += 4) {
      const int at = group * F::kGroup + i;
      write_as(codes + i, codes_of<F>(block, at / 32, at % 32 / 4));
    }
    const float scale = F::scale(block, group);
    float min = 0;
    if constexpr (F::kHasMin) min = F::min(block, group);
    for (const std::int8_t code : codes) {
      const float product = scale * value_of<F>(code);
      *weights++ = F::kHasMin ? product - min : product;
    }
  }
}

}  // namespace

Layout layout_of(DType format) {
  Layout layout{};
  for_each_format([&]<class F>(F) {
    if (F::kType == format) layout = F::kLayout;
  });
  return layout;
}

void dequantize_row(DType format, const std::byte* blocks, Index count, float* weights) {
  for_each_format([&]<class F>(F) {
    if (F::kType != format) return;
    for (Index at = 0; at < count; at += block_size(F::kType), blocks += size_of(F::kType)) {
      dequantize_block<F>({blocks}, weights + at);
    }
  });
}

}  // namespace cliffless::formats
