// Test data: tensors that own their memory, and single elements of any real type.
#pragma once

#include <cliffless/view.hpp>
#include <span>

#include "core/extent.hpp"
#include "core/function_ref.hpp"
#include "platform/buffer.hpp"

namespace cliffless {

/// This one also reads the 8-bit types.
double element_at(const void* data, DType dtype, Index offset);
void set_element(void* data, DType dtype, Index offset, double value);

/// Calls `visit` with the offset of every element, in row-major order.
void for_each_offset(const Dims& shape, const Dims& strides, FunctionRef<void(Index)> visit);

/// Fills memory with seeded values from -1 to 1 (in 8 bits, -2 to 2), on all threads.
void fill_random(void* data, DType dtype, Index count, std::uint64_t seed);

/// A non-empty tensor of random values, in one or more equal copies.
class Tensor {
 public:
  /// Each copy starts `offset` bytes past a cache line, rounded up to a whole element. For a
  /// quantized type that is the widest number in a block.
  Tensor(DType dtype, const Dims& shape, const Dims& strides, std::uint64_t seed, Index copies = 1,
         Index offset = 0);
  Tensor(DType dtype, const Dims& shape, std::uint64_t seed)
      : Tensor(dtype, shape, contiguous_strides(shape), seed) {}

  const MutableView& view() const { return view_; }
  void* data(Index copy) const { return static_cast<std::byte*>(view_.data) + copy * copy_bytes_; }

  /// Of the first copy, and of all, from the cache line on.
  std::span<const std::byte> bytes() const { return memory().first(copy_bytes_); }
  std::span<std::byte> memory() const {
    return {buffer_.data(), static_cast<std::size_t>(buffer_.size())};
  }

  /// Gives the first copy its first values again.
  void refill() const;

  /// Makes every element of the first copy a NaN, so that one left unwritten shows.
  void poison() const;

 private:
  std::uint64_t seed_;
  Index offset_;
  Index copy_bytes_;
  Buffer buffer_;
  MutableView view_;
};

}  // namespace cliffless
