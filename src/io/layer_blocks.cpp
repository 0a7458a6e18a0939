#include "io/layer_blocks.hpp"

#include <array>
#include <cliffless/quantized.hpp>
#include <cstring>

#include "core/dtype.hpp"
#include "core/scalar.hpp"

namespace cliffless {
namespace {

using Made = StoredLayers::Made;

Made room_for(DType dtype, const Dims& shape) {
  Index count = 1;
  for (const Index extent : shape) count *= extent;
  Buffer memory(bytes_of(dtype, count));
  const View view(memory.data(), dtype, shape);
  return {std::move(memory), view};
}

float scale_at(const Scales& scales, Index row, Index group) {
  const View& view = scales.view;
  const Index at = row / scales.rows * view.strides[0] + group * view.strides[1];
  return visit_real(view.dtype, [&]<class T>(T) {
    return convert_scalar<float>(read_as<T>(static_cast<const T*>(view.data) + at));
  });
}

int number_at(const Nibbles& x, std::uint64_t row, std::uint64_t column) {
  if (x.words == nullptr) return 8;
  const std::uint64_t place = (x.has_rows ? row : column) % 8;
  const std::uint64_t at = (x.has_rows ? row / 8 : row) * x.row_stride +
                           (x.has_rows ? column : column / 8) * x.column_stride;
  const auto word = read_as<std::uint32_t>(static_cast<const std::uint32_t*>(x.words) + at);
  return static_cast<int>(word >> 4 * (x.order >> 4 * place & 7) & 15) + x.added;
}

/// In an order that stays in the cache even if the codes are stored by columns.
template <class Visit>
void for_each_block(Index n, Index k, Visit visit) {
  constexpr Index kRows = 128;
  for (Index first = 0; first < n; first += kRows) {
    for (Index column = 0; column < k; column += 32) {
      for (Index row = first; row < lesser(n, first + kRows); ++row) visit(row, column);
    }
  }
}

/// 32 codes in the order of q4_0.
template <class CodeAt>
void write_nibbles(std::byte* to, CodeAt code_at) {
  std::array<std::uint8_t, 16> bytes;
  for (int i = 0; i < 16; ++i) bytes[i] = code_at(i) | code_at(i + 16) << 4;
  write_as(to, bytes);
}

}  // namespace

Made integer_blocks(const IntegerLayer& layer, std::vector<Index> order) {
  bool is_q4_0 = layer.scales.view.dtype == DType::f16;
  for (Index group = 0; group < layer.scales.view.shape[1]; ++group) {
    for (Index row = 0; is_q4_0 && row < layer.n; ++row)
      is_q4_0 = number_at(layer.zeros, row, group) == 8;
  }
  const DType format = is_q4_0 ? DType::q4_0 : DType::int4;
  Made made = room_for(format, {layer.n, layer.k});
  for_each_block(layer.n, layer.k, [&](Index row, Index column) {
    std::byte* block = made.memory.data() + (row * layer.k + column) / 32 * size_of(format);
    const Index group = column / layer.scales.columns;
    const float scale = scale_at(layer.scales, row, group);
    is_q4_0 ? write_as(block, round_to_f16(scale))
            : write_as(block, __builtin_bit_cast(std::uint32_t, scale) |
                                  number_at(layer.zeros, row, group));
    write_nibbles(block + size_of(format) - 16, [&](int i) {
      return number_at(layer.codes, row, order.empty() ? column + i : order[column + i]);
    });
  });
  made.order = std::move(order);
  return made;
}

Made integer_values(const IntegerLayer& layer, const std::vector<Index>& groups) {
  Made made = room_for(layer.scales.view.dtype, {layer.n, layer.k});
  visit_real(made.view.dtype, [&]<class T>(T) {
    for_each_block(layer.n, layer.k, [&](Index row, Index first) {
      for (Index k = first; k < lesser(layer.k, first + 32); ++k) {
        const int code = number_at(layer.codes, row, k) - number_at(layer.zeros, row, groups[k]);
        write_as(
            reinterpret_cast<T*>(made.memory.data()) + row * layer.k + k,
            convert_scalar<T>(scale_at(layer.scales, row, groups[k]) * static_cast<float>(code)));
      }
    });
  });
  return made;
}

Made fp8_blocks(const View& codes, const Scales& scales) {
  Made made = room_for(DType::fp8, codes.shape);
  std::byte* block = made.memory.data();
  const auto* from = static_cast<const std::byte*>(codes.data);
  for (Index row = 0; row < codes.shape[0]; ++row) {
    for (Index k = 0; k < codes.shape[1]; k += 32, from += 32, block += size_of(DType::fp8)) {
      write_as(block, scale_at(scales, row, k / scales.columns));
      std::memcpy(block + 4, from, 32);
    }
  }
  return made;
}

Made mxfp4_blocks(const View& codes, const View& exponents) {
  Dims shape = exponents.shape;
  shape.back() *= 32;
  Made made = room_for(DType::mxfp4, shape);
  const Index count = quantized_bytes(DType::mxfp4, shape) / size_of(DType::mxfp4);
  for (Index i = 0; i < count; ++i) {
    std::byte* block = made.memory.data() + i * size_of(DType::mxfp4);
    const auto* pairs = static_cast<const std::uint8_t*>(codes.data) + 16 * i;
    block[0] = static_cast<const std::byte*>(exponents.data)[i];
    write_nibbles(block + 1, [&](int j) { return pairs[j / 2] >> j % 2 * 4 & 15; });
  }
  return made;
}

}  // namespace cliffless
