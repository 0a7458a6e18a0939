#pragma once

#include <algorithm>
#include <array>
#include <cliffless/dtype.hpp>
#include <cliffless/export.hpp>
#include <cstdint>
#include <initializer_list>
#include <stdexcept>
#include <type_traits>

namespace cliffless {

inline constexpr int kMaxRank = 8;

/// An output shares memory with an input. The same call on a copy of that input would work.
class CLIFFLESS_API OverlapError : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

/// A shape or a set of strides: at most kMaxRank numbers, held in place.
class Dims {
 public:
  constexpr Dims() = default;
  constexpr Dims(std::initializer_list<std::int64_t> values) {
    for (const std::int64_t value : values) push_back(value);
  }

  constexpr void push_back(std::int64_t value) {
    if (size_ == kMaxRank) throw std::invalid_argument("a tensor has at most 8 dimensions");
    values_[size_++] = value;
  }
  constexpr void pop_back() { --size_; }

  constexpr int size() const { return size_; }
  constexpr bool empty() const { return size_ == 0; }
  constexpr std::int64_t& operator[](int axis) { return values_[axis]; }
  constexpr std::int64_t operator[](int axis) const { return values_[axis]; }
  constexpr std::int64_t& back() { return values_[size_ - 1]; }
  constexpr std::int64_t back() const { return values_[size_ - 1]; }
  constexpr const std::int64_t* begin() const { return values_.data(); }
  constexpr const std::int64_t* end() const { return values_.data() + size_; }

  friend constexpr bool operator==(const Dims& a, const Dims& b) {
    if (a.size_ != b.size_) return false;
    for (int axis = 0; axis < a.size_; ++axis) {
      if (a[axis] != b[axis]) return false;
    }
    return true;
  }

 private:
  std::array<std::int64_t, kMaxRank> values_{};
  int size_ = 0;
};

/// The strides of a row-major tensor with no gaps.
constexpr Dims contiguous_strides(const Dims& shape) {
  Dims strides = shape;
  std::uint64_t stride = 1;  // Unsigned: operations refuse a shape that overflows.
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = static_cast<std::int64_t>(stride);
    stride *= static_cast<std::uint64_t>(std::max<std::int64_t>(shape[axis], 1));
  }
  return strides;
}

/// Where a tensor's memory is, or where a call runs. `index` counts the devices of one kind.
struct Device {
  enum class Kind : std::uint8_t { cpu, cuda, opencl };
  Kind kind = Kind::cpu;
  int index = 0;

  friend bool operator==(const Device&, const Device&) = default;
};

/// A tensor in memory that someone else owns. `data` points at element (0, ..., 0) and needs no
/// alignment. Strides count elements; they may be negative, and zero for inputs.
///
/// In CUDA memory, `data` is a device pointer.
/// In OpenCL memory, `data` is a cl_mem, and that element is `offset` bytes into it.
template <class Void>
struct BasicView {
  Void* data = nullptr;
  DType dtype = DType::f32;
  Dims shape;
  Dims strides;
  Device device;
  /// The tensor is the complex conjugate of what the memory holds.
  bool conjugate = false;
  std::int64_t offset = 0;

  BasicView() = default;
  BasicView(Void* first, DType type, const Dims& extents, const Dims& steps, Device where = {})
      : data(first), dtype(type), shape(extents), strides(steps), device(where) {}
  BasicView(Void* first, DType type, const Dims& extents)
      : BasicView(first, type, extents, contiguous_strides(extents)) {}

  template <class T>
  BasicView(T* first, const Dims& extents) : BasicView(first, dtype_of(first), extents) {}
  template <class T>
  BasicView(T* first, const Dims& extents, const Dims& steps)
      : BasicView(first, dtype_of(first), extents, steps) {}

  /// A view for writing serves as one for reading.
  template <class Other, class = std::enable_if_t<std::is_convertible_v<Other*, Void*>>>
  BasicView(const BasicView<Other>& other)
      : BasicView(other.data, other.dtype, other.shape, other.strides, other.device) {
    conjugate = other.conjugate;
    offset = other.offset;
  }

  int rank() const { return shape.size(); }

  /// The same memory with the last two axes exchanged.
  BasicView transposed() const {
    BasicView result = *this;
    if (const int last = rank() - 1; last >= 1) {
      std::swap(result.shape[last], result.shape[last - 1]);
      std::swap(result.strides[last], result.strides[last - 1]);
    }
    return result;
  }

  /// The same memory, standing for its complex conjugate.
  BasicView conjugated() const {
    BasicView result = *this;
    result.conjugate = !conjugate;
    return result;
  }
};

using View = BasicView<const void>;
using MutableView = BasicView<void>;

}  // namespace cliffless
