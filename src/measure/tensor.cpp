#include "measure/tensor.hpp"

#include <cmath>
#include <cstring>

#include "core/dtype.hpp"
#include "core/scalar.hpp"
#include "formats/codec.hpp"
#include "platform/parallel.hpp"

namespace cliffless {
namespace {

/// Uniform in [-1, 1), and the same for the same arguments.
double random_at(std::uint64_t seed, std::uint64_t index) {
  std::uint64_t x = (index + (seed << 40) + 1) * 0x9E3779B97F4A7C15U;
  x = (x ^ x >> 32) * 0xD6E8FEB86659FD93U;
  x = (x ^ x >> 32) * 0xD6E8FEB86659FD93U;
  return static_cast<double>(static_cast<std::int64_t>(x)) * 0x1p-63;
}

/// Some formats have floats among their words. This makes those finite, and modest.
void tame_words(std::byte* block, DType format) {
  const auto set = [&](Index word, std::uint32_t kept, std::uint32_t added) {
    write_as(block + 4 * word, (read_as<std::uint32_t>(block + 4 * word) & kept) | added);
  };
  if (format == DType::nvfp4) set(0, 0x1F1F1F1F, 0);
  if (format == DType::iq1_m) set(13, 0x9FFFFFFF, 0);
  if (format == DType::int4) set(0, 0x81FFE00F, 0x3A000000);
  if (format == DType::fp8) set(0, 0x81FFFFFF, 0x38000000);
  for (Index word = 0; word < 8 && has_float_codes(format); ++word) {
    // Without one bit of its mantissa, no code is NaN.
    const std::uint32_t kept = format == DType::fp8 ? ~(0x01010101U << word % 3) : 0xBFBFBFBF;
    set(word + size_of(format) / 4 - 8, kept, 0);
  }
}

/// Any codes, under scales of either sign that keep the weights modest.
void fill_blocks(std::byte* data, DType format, Index count, std::uint64_t seed) {
  const formats::Layout layout = formats::layout_of(format);
  for (Index at = 0; at < bytes_of(format, count); at += size_of(format)) {
    for (Index word = at + layout.words_at; word < at + layout.words_at + Index{4} * layout.words;
         word += 4) {
      write_as(data + word, static_cast<std::int32_t>(random_at(seed, word) * 0x1.fffffffp30));
    }
    for (Index head = at + layout.heads_at; head < at + layout.heads_at + Index{2} * layout.heads;
         head += 2) {
      const double x = random_at(seed, head);
      layout.head_bytes == 1
          ? write_as(data + head, static_cast<std::uint8_t>(124 + 3 * x))
          : write_as(data + head,
                     convert_scalar<Float16>(x / static_cast<double>(block_size(format))));
    }
    tame_words(data + at, format);
  }
}

double float8_value(DType dtype, int code) {
  double value = float8_magnitude(dtype, code % 128);
  if (value > largest_of(dtype)) value = code % 4 == 0 ? INFINITY : NAN;
  return code > 127 ? -value : value;
}

Index alignment_of(DType dtype) {
  const Index size = size_of(dtype);
  return is_quantized(dtype) ? lesser(size & -size, 4) : size;
}

void visit_from(int axis, Index offset, const Dims& shape, const Dims& strides,
                FunctionRef<void(Index)> visit) {
  if (axis == shape.size()) return visit(offset);
  for (Index i = 0; i < shape[axis]; ++i)
    visit_from(axis + 1, offset + i * strides[axis], shape, strides, visit);
}

}  // namespace

double element_at(const void* data, DType dtype, Index offset) {
  if (!is_real(dtype)) return float8_value(dtype, static_cast<const std::uint8_t*>(data)[offset]);
  return visit_real(dtype, [&]<class T>(T) -> double {
    return widen(read_as<T>(static_cast<const T*>(data) + offset));
  });
}

void set_element(void* data, DType dtype, Index offset, double value) {
  visit_real(dtype, [&]<class T>(T) {
    write_as(static_cast<T*>(data) + offset, convert_scalar<T>(value));
  });
}

void for_each_offset(const Dims& shape, const Dims& strides, FunctionRef<void(Index)> visit) {
  visit_from(0, 0, shape, strides, visit);
}

void fill_random(void* data, DType dtype, Index count, std::uint64_t seed) {
  if (is_complex(dtype)) return fill_random(data, part_of(dtype), 2 * count, seed);
  if (is_quantized(dtype)) return fill_blocks(static_cast<std::byte*>(data), dtype, count, seed);
  if (!is_real(dtype)) {
    // Without the exponent's top bit, every code is a number under 2.
    for (Index i = 0; i < count; ++i)
      static_cast<std::uint8_t*>(data)[i] = static_cast<int>(128 * random_at(seed, i)) & 0xBF;
    return;
  }
  constexpr Index kEach = 1 << 18;
  parallel_for({}, ceil_div(count, kEach), default_threads(), [&](Index task) {
    visit_real(dtype, [&]<class T>(T) {
      using Drawn = decltype(widen(T{}));
      for (Index i = task * kEach; i < lesser(count, (task + 1) * kEach); ++i) {
        write_as(static_cast<T*>(data) + i,
                 convert_scalar<T>(static_cast<Drawn>(random_at(seed, i))));
      }
    });
  });
}

Tensor::Tensor(DType dtype, const Dims& shape, const Dims& strides, std::uint64_t seed,
               Index copies, Index offset)
    : seed_(seed), offset_(round_up(offset, alignment_of(dtype))) {
  const Extent extent = extent_of(shape, strides);
  copy_bytes_ = round_up(offset_ + bytes_of(dtype, extent.count), kCacheLine);
  buffer_ = Buffer(copy_bytes_ * copies);
  view_ =
      MutableView(buffer_.data() + offset_ - bytes_of(dtype, extent.first), dtype, shape, strides);
  refill();
  for (Index copy = 1; copy < copies; ++copy) {
    std::memcpy(buffer_.data() + copy * copy_bytes_, buffer_.data(), copy_bytes_);
  }
}

void Tensor::refill() const {
  fill_random(buffer_.data() + offset_, view_.dtype, extent_of(view_.shape, view_.strides).count,
              seed_);
}

void Tensor::poison() const { std::memset(buffer_.data(), 0xFF, copy_bytes_); }

}  // namespace cliffless
